"""Run a benchmark by its name, or list them all."""

import ast
import sys
from importlib import import_module
from pathlib import Path

ROOT = Path(__file__).parent
SCRIPTS = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): path
    for path in sorted(ROOT.rglob("[a-z]*.py"))
    if path.parent.name != "common"
}

if __name__ == "__main__":
    if (name := "".join(sys.argv[1:2])) in SCRIPTS:
        sys.argv[:2] = [f"benchmarks {name}"]
        import_module(f"benchmarks.{name}").main()
    else:
        print("usage: python -m benchmarks NAME [--help]\n")
        for each, path in SCRIPTS.items():
            summary = ast.get_docstring(ast.parse(path.read_text("utf-8")))
            print(f"{each:28}{summary.splitlines()[0]}")
        sys.exit(0 if name in {"", "-h", "--help"} else f"\nThere is no {name!r}.")
