"""Check where the results are to go, and write tables for a spreadsheet."""

import io
from argparse import Namespace
from pathlib import Path
from typing import Any

import pandas as pd
from pandas.io.common import infer_compression

from .._report import replace_file
from ._sheet import PARQUET

_EXCEL = {".xls", ".xlsx"}


def prepare_outputs(options: Namespace) -> None:
    """Fail before the fit, and never write over an input or another output."""
    for path, refused in [(options.queue, _EXCEL), (options.output, _EXCEL | PARQUET)]:
        if path and path.suffix.lower() in refused:
            raise ValueError(f"{path} would be written as CSV. End it in .csv.")
    taken = [_identity(path) for path in (options.path, options.model) if path]
    for path in filter(None, [options.output, options.queue, options.report]):
        if _identity(path) in taken or (path.exists() and not path.is_file()):
            raise ValueError(
                f"{path} is not a regular file, or is in use here. Choose another."
            )
        taken.append(_identity(path))
        path.parent.mkdir(parents=True, exist_ok=True)


def write_table(path: Path, frame: pd.DataFrame) -> None:
    """Write Parquet or CSV, without the index."""
    buffer = io.BytesIO()
    if path.suffix.lower() in PARQUET:
        frame.to_parquet(buffer, index=False)
    else:
        safe = frame.map(_as_text).rename(columns=_as_text)
        compression = infer_compression(path, "infer")
        # Excel takes a file for UTF-8 only if it starts with the byte order mark.
        safe.to_csv(buffer, index=False, encoding="utf-8-sig", compression=compression)
    replace_file(path, buffer.getvalue())


def _identity(path: Path) -> object:
    """Return what all the names of a file share, hard links included."""
    return (path.stat().st_dev, path.stat().st_ino) if path.exists() else path.resolve()


def _as_text(cell: Any) -> Any:
    """Keep a spreadsheet from taking text for a formula."""
    is_formula = isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r"))
    return f"'{cell}" if is_formula else cell
