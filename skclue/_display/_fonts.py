"""Find installed fonts for the characters that a plot's own font lacks."""

from __future__ import annotations

import os
import warnings
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# matplotlib has it from version 3.11. It draws any character as a box.
_BOXES = "Last Resort High-Efficiency"


def with_fonts(ax: Axes) -> Axes:
    """Give each text of some axes the fallback fonts that it needs, or warn."""
    from matplotlib.font_manager import FontProperties, findfont
    from matplotlib.text import Text

    is_legible = True
    for text in ax.findobj(Text):
        if text.get_text().isascii():
            continue
        families = list(text.get_fontfamily())
        missing = set(filter(str.isprintable, text.get_text()))
        for family in families:
            missing -= _characters_in(
                findfont(FontProperties(family=[family])), missing
            )
        for family, path in _installed_fonts().items() if missing else []:
            if missing and (found := _characters_in(path, missing)):
                families.append(family)
                missing -= found
        text.set_fontfamily(families)
        is_legible &= not missing and _BOXES not in families
    if not is_legible:
        warnings.warn(
            "No installed font has all the characters of this plot's names. Install "
            "one for their script, such as that of the Noto family, and start Python "
            "again.",
            UserWarning,
            stacklevel=1,  # Python shows a warning once for each place.
        )
    return ax


def _characters_in(path: str, wanted: set[str]) -> set[str]:
    """Return those of some characters that a font can draw."""
    from matplotlib.font_manager import get_font

    font = get_font(path)
    return {c for c in wanted if font.get_char_index(ord(c))}


@cache
def _installed_fonts() -> dict[str, str]:
    """Give each family's file: sans-serif ones first, and the boxes last."""
    from matplotlib.font_manager import findSystemFonts, fontManager

    # matplotlib's own list dates from its first import.
    for path in {*findSystemFonts()} - {font.fname for font in fontManager.ttflist}:
        with suppress(OSError, RuntimeError):  # It cannot read every kind.
            fontManager.addfont(path)
    fonts = [font for font in fontManager.ttflist if font.style == "normal"]
    fonts.sort(key=lambda f: (f.name == _BOXES, f.weight != 400, "Sans" not in f.name))
    files: dict[str, str] = {}
    for font in fonts:
        if os.path.exists(font.fname):  # One that is removed stays in the list.
            files.setdefault(font.name, font.fname)
    return files
