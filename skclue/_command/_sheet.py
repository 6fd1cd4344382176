"""Read a file's cells as they are written, and then as the values that they mean."""

import csv
import io
import math
import re
import sys
import unicodedata
import warnings
from argparse import Namespace
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import charset_normalizer
import numpy as np
import pandas as pd
from pandas.io.common import get_handle

from .._table import listing

PARQUET = {".parquet", ".pq"}
_LAYOUT = (
    "For another separator pass --sep, for lines above the header --skiprows, and for "
    "row labels without a header --index-col 0."
)
# Both in order of preference. Nearly any bytes are valid cp1252, and a header more
# often has a comma within a name than a semicolon.
_ENCODINGS, _SEPARATORS = ["utf_8", "utf_16", "cp1252"], ["\t", ";", ",", "|"]

GAPS = ["NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"]
_TRUTHS = {"true": True, "false": False}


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
            raise ValueError(f"There is no column {name!r} among {names}. {_LAYOUT}")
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
            raise ValueError(f"Line {line} has more cells than the header. {_LAYOUT}")
        row[len(header) :] = [""] * (len(header) - len(row))
    names = pd.Index([name or f"Unnamed: {j}" for j, name in enumerate(header)])
    if len(repeated := names[names.duplicated()]):
        raise ValueError(
            f"The header has {listing(repeated)} twice. Rename one. {_LAYOUT}"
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
            f"The header {listing([header.strip()])} has no separator. {_LAYOUT}"
        ) from None


def gap_words(options: Namespace) -> set[str]:
    """Return what is missing where it cannot be a category, as among numbers."""
    return {"", "None", *GAPS, *(options.na_values or [])}


def read_values(
    sheet: Sheet, names: list[str], options: Namespace, *, as_text: Collection[str]
) -> pd.DataFrame:
    """Read columns together, since one may show how another writes numbers or gaps."""
    if sheet.separator is None:
        return sheet.cells[names].copy()
    gaps = gap_words(options)
    texts = {name: {c: tidy(c) for c in sheet.cells[name].unique()} for name in names}
    words = {name: set(texts[name].values()) for name in names}
    readings = {
        name: {} if name in as_text else _as_numbers(words[name] - gaps, options)
        for name in names
    }
    marks = {mark for found in readings.values() if len(found) == 1 for mark in found}
    marks = marks or ({"."} if sheet.separator == "," else set())
    na_is_a_gap = any("NA" in words[name] for name in names if readings[name])

    def place(name: str, word: str) -> str:
        position = np.argmax(sheet.cells[name].map(texts[name]) == word)
        return f"Column {name!r} has {word!r} on {sheet.place(int(position))}"

    def values_of(name: str) -> dict[str, Any]:
        if found := readings[name]:
            likely = [found[mark] for mark in marks if mark in found]
            first, *others = likely or found.values()
            for word in sorted(first):
                if others and others[0][word] != first[word]:
                    raise ValueError(
                        f"{place(name, word)}, which may be {first[word]} or "
                        f"{others[0][word]}. Pass --decimal . or --decimal , to say "
                        "which is the decimal mark."
                    )
            return first
        known = words[name] - gaps
        if name not in as_text and {word.lower() for word in known} <= {*_TRUTHS}:
            return {word: _TRUTHS[word.lower()] for word in known}
        if options.na_values is not None:
            return {word: word for word in words[name] - {"", *options.na_values}}
        levels = {word: word for word in words[name] - {"", *GAPS}}
        # Beside EU and APAC, NA is a region. Beside numbers that use it, it is a gap.
        is_a_code = all(word.isupper() and len(word) > 1 for word in known)
        if "NA" in words[name] and is_a_code == na_is_a_gap:
            if name == options.target:
                return levels
            warnings.warn(
                f"{place(name, 'NA')}, which may be a category or a missing cell. It "
                "is kept as a category. If it is missing, pass --na-values NA.",
                stacklevel=1,
            )
        return levels | ({"NA": "NA"} if is_a_code or not na_is_a_gap else {})

    columns = {}
    for name in names:
        values = values_of(name)
        own = {cell: values.get(word, np.nan) for cell, word in texts[name].items()}
        columns[name] = narrowed(sheet.cells[name].map(own))
    return pd.DataFrame(columns, sheet.cells.index)


def narrowed(column: pd.Series) -> pd.Series:
    """Give objects the dtype of their values, even if some are missing."""
    is_truths = pd.api.types.infer_dtype(column) == "boolean" and column.hasnans
    return column.astype("boolean") if is_truths else column.infer_objects()


def _as_numbers(words: set[str], options: Namespace) -> dict[str, dict[str, float]]:
    """Return the numbers by each decimal mark with which all the words are numbers."""
    found = {}
    for mark in options.decimal or ".,":
        if mark == options.thousands:
            continue
        groupers = tidy(options.thousands) or " " if options.thousands else ".,' \u2019"
        groupers = groupers.replace(mark, "")
        point, size = re.escape(mark), "2,3" if options.thousands else "3"
        grouped = rf"[1-9]\d{{0,2}}([{re.escape(groupers)}]\d{{{size}}})+(?<=\d{{3}})"
        number = re.compile(
            rf"[-+\u2212]?(({grouped}|\d+|(?={point}\d))({point}\d*)?(e[-+]?\d+)?"
            r"|inf(inity)?)",
            re.IGNORECASE,
        )
        if all(map(number.fullmatch, words)):
            plain = str.maketrans(f"{mark}\u2212", ".-", groupers)
            found[mark] = {word: _number(word.translate(plain)) for word in words}
    return found


def _number(word: str) -> float:
    return int(word) if word.lstrip("+-").isdecimal() else float(word)
