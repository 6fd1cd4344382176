"""Say in words what a `Dependence` allows."""

from functools import partial

import numpy as np

from ..._typing import Array
from ..._wording import in_a_list
from .._columns import Column
from .._names import listing
from .._schema import Schema
from ._interface import Rule

_MAX_NAMED = 3


def describe(
    kind: str, columns: list[int], scales: list[Array], examples: Array, schema: Schema
) -> Rule:
    """Return its line in ``ties_``, given its fields."""
    if kind == "exclusion":
        rules = (
            _exclusion(columns[::way], scales[::way], examples.T[::way], schema)
            for way in (1, -1)
        )
        return min(rules, key=lambda r: (r.kind != "lookup", r.sentence.count(";")))
    if kind == "dummies":
        names = listing([schema.names[j] for j in sorted(columns)], limit=8)
        amount = "Exactly" if examples.any(axis=1).all() else "At most"
        return Rule(kind, sorted(columns), f"{amount} one of {names} is 1.")
    target, *inputs = (
        ("{}" if scale[1].any() else "whether {} is missing").format(schema.names[j])
        for j, scale in zip(columns, scales, strict=True)
    )
    return Rule(kind, columns, f"{target} is nearly fixed by {in_a_list(inputs)}.")


def _exclusion(
    at: list[int], scales: list[Array], cells: Array, schema: Schema
) -> Rule:
    """State a pair's rule from the side of its first column."""
    (own, rows), (other, places) = (np.unique(c, return_inverse=True) for c in cells)
    meets = np.zeros((len(own), len(other)), dtype=bool)
    meets[rows, places] = True
    a, b = (schema.columns[j] for j in at)
    known = meets[np.ix_(~np.isnan(own), ~np.isnan(other))]
    is_lookup = np.all(known.sum(axis=1) == 1) and known.any(axis=0).all()
    if is_lookup and np.all(np.diff(scales[1][1]) > 0):
        return Rule("lookup", at, f"{a.name} determines {b.name}.")
    clauses, either = [], partial(_either, b, scales[1])
    for barred in np.unique(~meets[~meets.all(axis=1)], axis=0):
        where = _either(a, scales[0], own[np.all(meets != barred, axis=1)])
        is_shorter = np.sum(~barred) <= barred.sum()
        then = (
            either(other[~barred]) if is_shorter else f"never {either(other[barred])}"
        )
        clauses.append(f"here {a.name} is {where}, {b.name} is {then}")
    return Rule("exclusion", at, f"W{'; w'.join(clauses)}.")


def _either(column: Column, scale: Array, values: Array) -> str:
    words = []
    for value in values[: _MAX_NAMED + (len(values) == _MAX_NAMED + 1)]:
        if np.isnan(value) or not scale[1].any():
            words.append("missing" if np.isnan(value) else "known")
        elif value and scale[1, 0]:
            words.append("other than 0")
        else:
            (cell,) = column.cells(np.array([value]))
            words.append(f"{cell:g}" if isinstance(cell, float) else repr(cell))
    if len(values) > len(words):
        words.append(f"{len(values) - len(words)} more")
    return in_a_list(words, "or")
