"""The card of one explained row."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._details import Details, Snapshot
from .._table import CategoricalColumn
from .._wording import (
    class_value,
    first_few,
    format_chance,
    format_pair,
    format_roughly,
    format_threshold,
    in_a_list,
    one_line,
)
from ._cards import Card, Line, describe_effect, triptych
from ._causes import doubts
from ._phrasing import ClassPhrasing, Phrasing, phrasing_for

# Percentiles are ratios of counts, so a shift of just the limit must not be lost.
_SLACK = 1e-9
_MOST_NAMED, _MOST_FOLLOWERS = 4, 2
_LEVEL_NOTE = "Most of the gain is what usually comes with a lower prediction."
#: By `Details.is_confirmed`.
_NO_CHANGE_FOUND = {
    True: "No plausible change was found that holds up across samples of the data.",
    False: "No plausible change was found that makes the model surer.",
}

# In probability.
_UNLIKE = 0.15


def row_cards(
    details: Details,
    sides: list[Details],
    min_shift: float | None,
    target_name: str | None,
) -> list[Card]:
    """Describe each row, showing the changes of at least ``min_shift`` points."""
    min_shift = details.min_shift if min_shift is None else min_shift
    name = target_name or details.training_facts["target"]["name"]
    words = phrasing_for(details.task, name, details.interval_level)
    cards = [_card(details, i, words, min_shift) for i in range(len(details.labels))]
    if not (sides and isinstance(words, ClassPhrasing)):
        return cards
    pairs = words.task.sides(details.before.predictions).tolist()
    return [
        replace(
            card,
            figures=[],
            changes=[],
            note="",
            picture=None,
            remedy="",
            sides=tuple(
                _side(side, i, k, words, min_shift)
                for k, side in zip(pairs[i], sides, strict=True)
            ),
        )
        for i, card in enumerate(cards)
    ]


def _card(details: Details, i: int, words: Phrasing, min_shift: float) -> Card:
    before, after, kind = details.before[i], details.after[i], details.kind
    call, verdict = words.closeness(before), words.forecast(before)
    if call and isinstance(words, ClassPhrasing) and len(words.task.classes) > 2:
        verdict += f"; it is {words.likelihood(before, details.leading_classes[i][1])}"
    card = Card(
        subject := f"Row {one_line(details.labels[i])}",
        f"{subject}{call and ' is '}{call}: {verdict}.",
        doubts(details, i, words),
        _figures(before, after, kind, words),
        [],
        "",
    )
    if details.outcomes is not None:
        card = replace(
            card,
            outcome=outcome_sentence(details, i, words),
            is_contradicted=bool(details.outcomes["contradicts"][i]),
        )
    result = words.new_forecast(before, after)
    # The forecast shows no other kind than the total, and no slight change.
    if (
        kind != "total"
        or details.status[i] != "explained"
        or words.looks_alike(before, after)
    ):
        effect = describe_effect(before.uncertainty(kind), after.uncertainty(kind))
        result += f", and its {words.noun(kind)} {effect}"
    return _with_changes(card, details, i, min_shift, result)


def _side(
    side: Details, i: int, k: int, words: ClassPhrasing, min_shift: float
) -> Card:
    """Describe the changes that make the model surer of the class at position k."""
    name = words.class_name(k)
    card = Card(name, f"Towards {name}:", "", [], [], "")
    if side.status[i] != "explained":
        return replace(
            card, remedy=f"No plausible way to be surer of {name} was found."
        )
    return _with_changes(card, side, i, min_shift, words.side(side.after[i], k))


def _with_changes(
    card: Card, details: Details, i: int, min_shift: float, result: str
) -> Card:
    """Add a row's changes to a card, and a sentence that ends in their ``result``."""
    before, after, kind = details.before, details.after, details.kind
    if details.schema.image_shape is not None:
        old, new = before.values[i], after.values[i]
        card = replace(card, picture=triptych(details.schema, old, new))
        moves = f"{np.sum(new > old):,} pixels raised and {np.sum(new < old):,} lowered"
        remedy = f"With {moves}, {result}."
    else:
        changes = sorted(_changes(details, i), key=lambda line: -line.shift)
        if after.uncertainty(kind)[i] < before.uncertainty(kind)[i]:
            changes.sort(key=lambda line: (line.follows, -np.nan_to_num(line.share)))
        shown = [line for line in changes if line.shift >= min_shift - _SLACK]
        card = replace(card, changes=shown)
        if n_hidden := len(changes) - len(shown):
            subject = "change is" if n_hidden == 1 else "changes are"
            limit = f"under {min_shift:g} percentile points"
            card = replace(card, note=f"{n_hidden} smaller {subject} hidden ({limit}).")
        remedy = _remedy(shown, len(changes), result)
    if not details.changed[i].any():
        remedy = _NO_CHANGE_FOUND[details.is_confirmed]
        if details.status[i] == "no_alternative":
            remedy = "No further alternative was found."
        elif not details.is_sparse:
            remedy = "Nothing was changed."
        return replace(
            card,
            figures=card.figures if card.picture is not None else [],
            remedy=remedy,
        )
    if details.level_shares[i] > 0.5:
        remedy += f" {_LEVEL_NOTE}"
    return replace(card, remedy=remedy)


def _remedy(shown: list[Line], n_changes: int, result: str) -> str:
    """Name the main changes and what follows them, and count any others."""
    leads = [line for line in shown if not line.follows][:_MOST_NAMED]
    followers = [f"{line.label} = {line.new}" for line in shown if line.follows]
    moves = [f"{line.label} = {line.new} (now {line.old})" for line in leads]
    if n_more := n_changes - len(leads) - len(followers):
        more = "more" if moves else "small"
        moves.append(f"{n_more:,} {more} change{'s' * (n_more > 1)}")
    sentence = f"With {in_a_list(moves)}, {result}."
    if followers:
        sentence += f" {in_a_list(first_few(followers, _MOST_FOLLOWERS))} would follow."
    return sentence


def _figures(
    before: Snapshot, after: Snapshot, kind: str, words: Phrasing
) -> list[Line]:
    line = words.uncertainty_line(
        kind, before.uncertainty(kind), after.uncertainty(kind)
    )
    ranks = before.percentiles[kind].item(), after.percentiles[kind].item()
    return [*words.row_lines(before, after), replace(line, percentiles=ranks)]


def _changes(details: Details, i: int) -> Iterator[Line]:
    sides = details.before, details.after
    for j in np.flatnonzero(details.changed[i]):
        column, follows = details.schema.columns[j], details.follows[i, j]
        name = one_line(column.name)
        share = np.nan if details.shares is None else float(details.shares[i, j])
        old, new = column.cells(np.array([side.values[i, j] for side in sides]))
        if isinstance(column, CategoricalColumn):
            yield Line(name, one_line(old), one_line(new), None, share, follows)
        else:
            low, high = (float(side.percentiles["value"][i, j]) for side in sides)
            yield Line(name, *format_pair(old, new), (low, high), share, follows)


class _Group(NamedTuple):
    """One side of a row's `Details.outcomes`."""

    words: str
    n: float
    observed: float
    expected: float
    covered: float
    is_far: bool


def outcome_sentence(details: Details, i: int, words: Phrasing) -> str:
    """Return the sentence of a row's card, or nothing.

    One that contradicts the model says so first, and needs no other line.
    """
    if (found := details.outcomes) is None or not found["rule_before"][i]:
        return ""
    groups = [
        _Group(*(found[f"{name}_{side}"][i].item() for name in _Group._fields))
        for side in ("before", "after")
    ]
    contradicts, lacks_gain = found["contradicts"][i], found["lacks_gain"][i]
    if isinstance(words, ClassPhrasing):
        (k,) = details.task.to_decisions(details.after.prediction[[i]])
        # Or a group that is only unlike the row would seem to belie the card.
        before, after = (side.output[i, k] for side in (details.before, details.after))
        gap = max(abs(before - groups[0].expected), abs(after - groups[1].expected))
        first, second = _rates(
            groups, k, words, with_expected=contradicts or gap > _UNLIKE
        )
    else:
        first, second = _errors(groups, found["level"][i], with_promise=lacks_gain)
    old, new = groups
    how = f", which overrates the effect of {found['main'][i]}" if lacks_gain else ""
    verdict = f"Real outcomes disagree with the model{how}. " if contradicts else ""
    return (
        f"{verdict}Of {old.n:,.0f} held-out rows with {old.words}, {first}; "
        f"of {new.n:,.0f} with {new.words} instead, {second}."
    )


def _rates(
    groups: list[_Group], k: int, words: ClassPhrasing, *, with_expected: bool
) -> tuple[str, str]:
    """Speak of the class at position ``k``, or as a card does, of the positive one."""
    task, target = words.task, words.target_name
    shown = task.rule.positive if len(task.classes) == 2 else k

    def chance(share: float) -> str:
        return format_chance(share if shown == k else 1 - share)

    old, new = (chance(group.observed) for group in groups)
    first, second = (
        f", where the model expected {chance(group.expected)}" * int(with_expected)
        for group in groups
    )
    label = class_value(task.classes[shown], target)
    if target:
        return f"{target} was {label} in {old}{first}", f"in {new}{second}"
    return f"{old} were {label}{first}", f"{new}{second}"


def _errors(
    groups: list[_Group], level: float, *, with_promise: bool
) -> tuple[str, str]:
    old, new = (format_roughly(group.observed) for group in groups)
    first, second = (
        f", and only {format_chance(group.covered)} fell in its "
        f"{format_threshold(level)} intervals" * group.is_far
        for group in groups
    )
    if with_promise:
        fall = format_chance(1 - groups[1].expected / groups[0].expected)
        second = f", where it expected errors {fall} smaller{second}"
    return f"the model was off by {old} on average{first}", f"by {new}{second}"
