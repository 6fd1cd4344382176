"""Write a file whole or not at all."""

import os
import stat
import uuid
from pathlib import Path


def replace_file(path: str | os.PathLike[str], content: str | bytes) -> None:
    """Replace a regular file once the new one is complete, and keep its permissions."""
    target, shown = Path(path).expanduser().resolve(), os.fspath(path)
    if not target.parent.is_dir():
        raise FileNotFoundError(f"The folder of {shown!r} does not exist.")
    if target.exists() and not target.is_file():
        error = IsADirectoryError if target.is_dir() else OSError
        raise error(f"{shown!r} is not a regular file, so it is not replaced.")
    old = target.stat() if target.exists() else None
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        draft.touch(0o666 if old is None else 0o600, exist_ok=False)
        if isinstance(content, str):
            draft.write_text(content, encoding="utf-8")
        else:
            draft.write_bytes(content)
        if old is not None:
            _share_as(draft, old)
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), shown) from None
    finally:
        if draft.exists():
            draft.unlink()


def _share_as(draft: Path, old: os.stat_result) -> None:
    mode = stat.S_IMODE(old.st_mode)
    if draft.stat().st_gid != old.st_gid:
        try:
            os.chown(draft, -1, old.st_gid)
        except PermissionError:  # Then another group must not gain its rights.
            mode &= ~stat.S_IRWXG
    draft.chmod(mode)
