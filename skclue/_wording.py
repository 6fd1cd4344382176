"""Write the user's numbers and text for people to read."""

import math

import numpy as np

_SIGNIFICANT_DIGITS = 3
_MAX_CHARACTERS = 100


def format_pair(old: float, new: float) -> tuple[str, str]:
    """Write two numbers alike, with enough digits to show their difference."""
    size = max(abs(old), abs(new))
    if old.is_integer() and new.is_integer() and size < 1e15:
        # Years and codes read better without a separator.
        style = ",.0f" if size >= 10_000 else ".0f"
        return format(old, style), format(new, style)
    for digits in range(_SIGNIFICANT_DIGITS, 13):
        if 1e-4 <= size < 1e15:
            decimals = max(0, digits - 1 - math.floor(math.log10(size)))
            style = f"{',' if size >= 10_000 else ''}.{decimals}f"
        else:
            style = f".{digits}g"
        first, second = (float(format(x, style).replace(",", "")) for x in (old, new))
        is_faithful = math.isclose(second - first, new - old, rel_tol=0.4)
        if is_faithful or math.isclose(old, new, rel_tol=1e-11):
            break
    return format(old, style), format(new, style)


def format_number(value: float) -> str:
    """Write a number with a few digits."""
    return format_pair(float(value), float(value))[0]


def format_exactly(value: float) -> str:
    """Write a number with all its digits, as the end of a range needs."""
    return format(value, "," if abs(value) >= 10_000 else "")


def format_roughly(value: float) -> str:
    """Write an estimate to three significant digits."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if 100 <= abs(rounded) < 1e15 else format_number(rounded)


def format_range(low: float, high: float) -> str:
    """Write an interval, with no more digits than its width warrants."""
    if not 1e-4 <= (width := high - low) < 1e15:
        return " to ".join(dict.fromkeys(format_pair(float(low), float(high))))
    digits = 1 - math.floor(math.log10(width))
    ends = (round(float(end), digits) for end in (low, high))
    return " to ".join(f"{end:z,.{max(digits, 0)}f}" for end in ends)


def format_chance(share: float, *, beside: float = math.nan) -> str:
    """Write a percentage, with the decimals to tell it from 0%, 100% and ``beside``."""
    for decimals in range(4):
        rounded = round(100 * share, decimals)
        is_apart = share == beside or rounded != round(100 * beside, decimals)
        if 0 < rounded < 100 and (is_apart or decimals == 3):
            return f"{rounded:.{decimals}f}%"
    return f"{share:z.0%}"


def format_threshold(threshold: float) -> str:
    """Write a percentage with the digits that people give to a threshold."""
    digits = 3 if threshold < 0.99 else 6
    return f"{float(f'{100 * threshold:.{digits}g}'):g}%"


def class_name(label: object, target_name: str | None = None) -> str:
    """Write a class so that it can stand alone: "bad", "default = 1" or "class 1"."""
    is_word = isinstance(label, str) and not label.isdigit()
    if target_name and not is_word:
        return f"{one_line(target_name)} = {one_line(label)}"
    is_clear = is_word or isinstance(label, bool | np.bool_)
    return one_line(label) if is_clear else f"class {one_line(label)}"


def class_value(label: object, target_name: str | None) -> str:
    """Write a class for a sentence that has named the target, if it has a name."""
    return one_line(label) if target_name else class_name(label)


def format_cell(cell: object) -> str:
    """Write a cell of the user's table."""
    if isinstance(cell, float) and not math.isinf(cell):
        return "missing" if math.isnan(cell) else format_number(cell)
    return one_line(cell)


def one_line(item: object) -> str:
    """Shorten text, and spell out what would break a table or steer a terminal."""
    return shortened(
        "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(item))
    )


def shortened(text: str) -> str:
    """Cut the middle out of a very long name; its ends tell it from others."""
    half = _MAX_CHARACTERS // 2
    return text if len(text) <= _MAX_CHARACTERS else f"{text[:half]}…{text[1 - half :]}"


def first_few(phrases: list[str], most: int) -> list[str]:
    """Keep so many phrases and count the rest, unless that is only one."""
    if len(phrases) <= most + 1:
        return phrases
    return [*phrases[:most], f"{len(phrases) - most:,} more"]


def in_a_list(phrases: list[str], conjunction: str = "and") -> str:
    """Join phrases as in "a, b and c"."""
    return f" {conjunction} ".join(
        filter(None, [", ".join(phrases[:-1]), *phrases[-1:]])
    )
