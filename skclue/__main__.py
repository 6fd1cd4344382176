"""Run the command as ``python -m skclue``."""

from ._command import main

__all__ = ["main"]

if __name__ == "__main__":
    main()
