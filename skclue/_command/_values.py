"""Turn the text of a CSV file into numbers, truth values, categories and gaps."""

import re
import warnings
from argparse import Namespace
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from ._sheet import Sheet, tidy

GAPS = ["NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"]
_TRUTHS = {"true": True, "false": False}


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
