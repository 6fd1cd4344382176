"""Write the user's numbers and text for people to read."""

import math

_SIGNIFICANT_DIGITS = 3


def format_pair(old: float, new: float) -> tuple[str, str]:
    """Write two numbers alike, with enough digits to tell them apart."""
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
        look_different = format(old, style) != format(new, style)
        if look_different or math.isclose(old, new, rel_tol=1e-11):
            break
    return format(old, style), format(new, style)


def format_number(value: float) -> str:
    """Write a number with a few digits."""
    return format_pair(float(value), float(value))[0]


def format_cell(cell: object) -> str:
    """Write a cell of the user's table."""
    if isinstance(cell, float) and not math.isinf(cell):
        return "missing" if math.isnan(cell) else format_number(cell)
    return one_line(cell)


def one_line(item: object) -> str:
    """Spell out the characters that would break a table or steer a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(item))


def in_a_list(phrases: list[str], conjunction: str = "and") -> str:
    """Join phrases as in "a, b and c"."""
    return f" {conjunction} ".join(
        filter(None, [", ".join(phrases[:-1]), *phrases[-1:]])
    )
