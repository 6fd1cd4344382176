"""Read a file's cells as they are written, with the line of each row."""

import csv
import io
import math
import re
import sys
import unicodedata
from argparse import Namespace
from dataclasses import dataclass
from typing import Any

import charset_normalizer
import pandas as pd
from pandas.io.common import get_handle

from .._table import listing

PARQUET = {".parquet", ".pq"}
LAYOUT = (
    "For another separator pass --sep, for lines above the header --skiprows, and for "
    "row labels without a header --index-col 0."
)
# Both in order of preference. Nearly any bytes are valid cp1252, and a header more
# often has a comma within a name than a semicolon.
_ENCODINGS, _SEPARATORS = ["utf_8", "utf_16", "cp1252"], ["\t", ";", ",", "|"]


@dataclass(frozen=True)
class Sheet:
    """A file's cells. Those of a CSV file are all text."""

    cells: pd.DataFrame
    #: Of a CSV file. Parquet has neither.
    separator: str | None = None
    lines: list[int] | None = None

    def place(self, position: int) -> str:
        """Say where a row is, as the user's editor counts."""
        return f"line {self.lines[position]}" if self.lines else f"row {position + 1}"

    def match(self, name: str) -> str | None:
        """Return the column of this name, or the only one spelt otherwise."""
        if name in self.cells:
            return name
        alike = [own for own in self.cells if _folded(own) == _folded(name)]
        return alike[0] if len(alike) == 1 else None

    def find(self, name: str) -> str:
        """As `match`, for a column that must be there."""
        if (found := self.match(name)) is None:
            names = listing(self.cells.columns, limit=50)
            raise ValueError(f"There is no column {name!r} among {names}. {LAYOUT}")
        return found


def tidy(cell: Any) -> Any:
    """Even out what cannot be seen in text: spacing, and how accents are composed."""
    if not isinstance(cell, str):
        return cell
    return " ".join(unicodedata.normalize("NFC", cell).split())


def read_sheet(options: Namespace) -> Sheet:
    """Read CSV or Parquet. The ``--index-col`` is both a column and the index."""
    if options.path.suffix.lower() in PARQUET:
        sheet = Sheet(pd.read_parquet(options.path).rename(columns=str))
    else:
        sheet = _read_csv(options)
    cells = sheet.cells
    if cells.empty:
        raise ValueError(f"{options.path} has no rows below its header.")
    if (position := options.index_col) is not None:
        if not 0 <= position < cells.shape[1]:
            raise ValueError(f"--index-col {position} is no column's position.")
        labels = cells.iloc[:, position].map(tidy)
        name = None if is_unnamed(labels.name) else labels.name
        cells.index = pd.Index(labels).rename(name)
    return sheet


def is_unnamed(name: str) -> bool:
    """Tell whether a column has no header, and so the name that pandas would give."""
    return bool(re.fullmatch(r"Unnamed: \d+", name))


def _folded(name: str) -> str:
    # LightGBM writes the spaces in a name as underscores.
    return re.sub(r"[ _]", "", tidy(name)).casefold()


def _read_csv(options: Namespace) -> Sheet:
    lines = io.StringIO(_read_text(options), newline=None).readlines()
    lines = lines[options.skiprows : len(lines) - options.skipfooter]
    first = next(filter(str.strip, lines), "")
    if not first:
        raise ValueError(f"No columns to read: {options.path} is empty.")
    separator = options.sep.replace(r"\t", "\t") if options.sep else _sniff(first)
    has_spaces = separator == " " or f"{separator} " in first
    if len(delimiter := separator) > 1:  # A regular expression, as in pandas.
        delimiter = "\x1f"
        lines = [re.sub(separator, delimiter, line.strip()) for line in lines]
    reader = csv.reader(
        lines, delimiter=delimiter, skipinitialspace=has_spaces, strict=True
    )
    rows, line = {}, options.skiprows + 1
    try:
        for row in reader:
            if "".join(row).strip():
                rows[line] = list(map(sys.intern, row))  # Most cells repeat.
            line = options.skiprows + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"Check the quotes on line {line}: {error}.") from None
    header = list(map(tidy, rows.pop(min(rows, default=0), [])))
    if options.index_col == 0 and any(_overflows(r, header) for r in rows.values()):
        header.insert(0, "")  # R writes no header above its row labels.
    for line, row in rows.items():
        if _overflows(row, header):
            raise ValueError(f"Line {line} has more cells than the header. {LAYOUT}")
        row[len(header) :] = [""] * (len(header) - len(row))
    names = pd.Index([name or f"Unnamed: {j}" for j, name in enumerate(header)])
    if len(repeated := names[names.duplicated()]):
        raise ValueError(
            f"The header has {listing(repeated)} twice. Rename one. {LAYOUT}"
        )
    cells = pd.DataFrame(list(rows.values()), columns=names, dtype=object)
    return Sheet(cells, separator, list(rows))


def _overflows(row: list[str], header: list[str]) -> bool:
    return bool("".join(row[len(header) :]).strip())


def _read_text(options: Namespace) -> str:
    with get_handle(options.path, "rb", compression="infer", is_text=False) as file:
        content = file.handle.read()
    encoding = options.encoding or _detect_encoding(content)
    try:
        return content.decode(encoding).removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"The file cannot be read as {encoding} ({error}). Pass another --encoding."
        ) from None


def _detect_encoding(content: bytes) -> str:
    # A table looks like noise to the library, so it only says which encodings fit.
    matches = charset_normalizer.from_bytes(
        content, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    if not matches:
        raise ValueError(
            "The file is not text in UTF-8, UTF-16 or Windows-1252. Pass --encoding, "
            "or save it as CSV."
        )
    encoding = min((match.encoding for match in matches), key=_ENCODINGS.index)
    if encoding == "cp1252":
        print("note: read as Windows-1252; see --encoding.", file=sys.stderr)
    return encoding


def _sniff(header: str) -> str:
    sniffer = csv.Sniffer()
    sniffer.preferred = _SEPARATORS
    try:
        return sniffer.sniff(header, "".join(_SEPARATORS)).delimiter
    except csv.Error:
        raise ValueError(
            f"The header {listing([header.strip()])} has no separator. {LAYOUT}"
        ) from None
