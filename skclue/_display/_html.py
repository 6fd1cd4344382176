"""Fill in the templates, with all of the user's text escaped."""

import base64
import io

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from PIL import Image

from .._typing import Array
from ._cards import Card
from ._pictures import PANELS

# Pictures are shown at about this size, and a page must stay small.
_MAX_SIDE = 128


def _data_url(pixels: Array) -> str:
    image, file = Image.fromarray(pixels), io.BytesIO()
    image.thumbnail((_MAX_SIDE, _MAX_SIDE))
    image.save(file, "PNG")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"


def template_environment(package: str) -> Environment:
    """Load a package's templates, which may use the cards' macros and filters."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(p, ".") for p in (package, __package__)]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "data_url": _data_url,
        "thousands": "{:,}".format,
        "percent": "{:z.0%}".format,
    }
    environment.globals["panels"] = PANELS
    return environment


TEMPLATES = template_environment(__package__)


def render_cards(cards: list[Card], n_omitted: int, heading: str = "") -> str:
    """Write a table for each card, for a notebook."""
    template = TEMPLATES.get_template("cards.html")
    return template.render(cards=cards, n_omitted=n_omitted, heading=heading)
