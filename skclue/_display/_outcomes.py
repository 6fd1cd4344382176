"""Say what happened to held-out rows like a row, and like its counterfactual."""

from typing import NamedTuple

from .._details import Details
from .._wording import class_value, format_chance, format_roughly, format_threshold
from ._phrasing import ClassPhrasing, Phrasing

# In probability.
_UNLIKE = 0.15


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
