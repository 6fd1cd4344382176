"""Read the user's table and model, and write tables for a spreadsheet."""

import warnings
from argparse import Namespace
from functools import partial
from pathlib import Path
from typing import Any

import joblib
import pandas as pd

from .._table import listing

PARQUET = {".parquet", ".pq"}
_LAYOUT = (
    "For another separator pass --sep (and perhaps --decimal), for lines above the "
    "header --skiprows, and for row labels without a header --index-col 0."
)


def read_data(
    options: Namespace,
) -> tuple[pd.DataFrame, pd.Series | None, pd.DataFrame]:
    """Return the inputs, the target and the ``--by`` columns."""
    if options.path.suffix.lower() not in PARQUET:
        table = _read_csv(options)
    else:
        table = pd.read_parquet(options.path).rename(columns=str)
        if options.index_col is not False:
            table = table.set_index(table.columns[options.index_col])
    target = [options.target]
    if options.model and options.target not in table:
        message = f"There is no column {options.target!r}, so the model is not judged."
        warnings.warn(message, stacklevel=1)
        target = []
    for name in [*target, *options.drop, *options.categorical, *options.by]:
        if name not in table:
            names = listing(table.columns, limit=50)
            raise ValueError(f"There is no column {name!r} among {names}. {_LAYOUT}")
    if table.empty:
        raise ValueError(f"{options.path} has no rows below its header.")
    X, y = table.drop(columns=[*target, *options.drop]), table.get(options.target)
    for name in X.columns[X.columns.str.fullmatch(r"Unnamed: \d+")]:
        if X.pop(name).notna().any():
            raise ValueError(
                f"Column {name!r} has no header. If it holds the rows' labels, pass "
                f"--index-col {name.split()[1]}; or else name it, or pass it to --drop."
            )
    y = y.astype("category") if options.target in options.categorical else y
    return X, y, table[options.by]


def _read_csv(options: Namespace) -> pd.DataFrame:
    names = "decimal", "thousands", "encoding", "skiprows"
    read = partial(
        pd.read_csv,
        options.path,
        **{name: getattr(options, name) for name in names},
        sep=options.sep.replace(r"\t", "\t"),
        na_values=["", " ", *options.na_values],
        keep_default_na=False,
        skipinitialspace=True,  # So a cell of spaces is missing.
    )
    try:
        # pandas only warns when it cuts off the cells that have no header.
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            # The Python engine takes any separator, and a footer. But it reads "1.200"
            # as 1.2 whatever the decimal mark, so it is left to count the rows.
            text = partial(read, dtype=str, engine="python")
            header = text(header=None, nrows=1).iloc[0].fillna("")
            index_col, n_rows = options.index_col, None
            if options.skipfooter:
                n_rows = len(text(skipfooter=options.skipfooter, index_col=index_col))
            # A saved model knows its codes as it was given them, most often as numbers.
            labels = [] if options.model else options.categorical
            texts = [name for name in header if name.strip() in labels]
            if index_col is not False:
                if not 0 <= index_col < len(header):
                    raise ValueError(
                        f"--index-col {index_col} is no column's position."
                    )
                texts.append(index_col)
            is_plain = len(read.keywords["sep"]) == 1
            engine = {"low_memory": False} if is_plain else {"engine": "python"}
            dtypes = dict.fromkeys(texts, str)
            table = read(index_col=index_col, nrows=n_rows, dtype=dtypes, **engine)
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"The file cannot be read as {options.encoding} ({error}). Pass "
            "--encoding: Excel writes cp1252 or utf-16."
        ) from None
    except pd.errors.ParserWarning:
        raise ValueError(f"Lines have more cells than the header. {_LAYOUT}") from None
    except pd.errors.ParserError as error:
        raise ValueError(f"{error}. {_LAYOUT}") from None
    header = header.str.strip()
    if len(repeated := header[header.duplicated() & (header != "")]):
        raise ValueError(
            f"The header has {listing(repeated)} twice. Rename one. {_LAYOUT}"
        )
    return table.dropna(how="all").rename(columns=str.strip)


def load_model(path: Path) -> Any:
    """Unpickle the user's model."""
    try:
        return joblib.load(path)
    except Exception as error:  # A pickle may raise anything.
        raise ValueError(
            f"--model {path} cannot be loaded ({type(error).__name__}: {error}). It "
            "must be saved by pickle or joblib, with libraries that are installed here."
        ) from None


def write_table(path: Path, frame: pd.DataFrame, *, index: bool) -> None:
    """Write Parquet or CSV. The index is a column in either."""
    frame = frame.reset_index(allow_duplicates=True) if index else frame
    if index and path.suffix.lower() in PARQUET:
        frame.to_parquet(path, index=False)
    else:
        # Excel takes a file for UTF-8 only if it starts with the byte order mark.
        safe = frame.map(as_text).rename(columns=as_text)
        safe.to_csv(path, index=False, encoding="utf-8-sig" if index else "utf-8")


def as_text(cell: Any) -> Any:
    """Keep a spreadsheet from taking text for a formula."""
    is_formula = isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r"))
    return f"'{cell}" if is_formula else cell
