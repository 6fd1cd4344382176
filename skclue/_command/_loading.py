"""Load the user's model: a pickle, a skops file, or a booster in its own format."""

import json
import pkgutil
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import joblib

from .._table import listing

#: Of skops files, the classes of these packages are trusted, and what they need.
_PACKAGES = "skclue.", "sklearn.", "lightgbm.", "xgboost.", "catboost."
_NEEDED = {
    "collections.OrderedDict",
    "functools.partial",
    "numpy.dtype",
    "sklearn.utils.validation.check_array",
}


def load_model(path: Path) -> Any:
    """Tell the format by the file's suffix, or else by its first bytes."""
    try:
        with path.open("rb") as file:
            start = file.read(4)
        # A pickle must not get to run by posing as a format that runs no code.
        loaders = [
            f for f, (ends, _) in _FORMATS.items() if path.suffix.lower() in ends
        ]
        loaders += [f for f, (_, magic) in _FORMATS.items() if start.startswith(magic)]
        return [*loaders, joblib.load][0](path)
    except Exception as error:  # A pickle may raise anything.
        raise ValueError(
            f"--model {path} cannot be loaded ({type(error).__name__}: {error}). It "
            "must be saved by pickle, joblib, skops or a booster's save_model, with "
            "libraries that are installed here."
        ) from None


def _load_skops(path: Path) -> Any:
    skops = import_module("skops.io")
    names = skops.get_untrusted_types(file=path)
    if refused := [name for name in names if not _is_trusted(name)]:
        raise ValueError(
            f"it would run {listing(refused)}; if you trust that, save it with joblib"
        )
    return skops.load(path, trusted=names)


def _is_trusted(name: str) -> bool:
    if name in _NEEDED or not name.startswith(_PACKAGES):
        return name in _NEEDED
    found = pkgutil.resolve_name(name)  # It may be something that a module imports.
    return isinstance(found, type) and found.__module__.startswith(_PACKAGES)


def _load_lightgbm(path: Path) -> Any:
    # As text, since LightGBM cannot read Windows' line ends.
    return import_module("lightgbm").Booster(model_str=path.read_text("utf-8"))


def _load_xgboost(path: Path) -> Any:
    xgboost, content = import_module("xgboost"), bytearray(path.read_bytes())
    booster = xgboost.Booster(model_file=content)
    # Unlike a Booster, the estimator that saved it would stop at its best round.
    kind = json.loads(booster.attr("scikit_learn") or "{}").get("_estimator_type")
    if kind not in {"classifier", "regressor"}:
        return booster
    model = getattr(xgboost, f"XGB{kind.title()}")(enable_categorical=True)
    model.load_model(content)
    return model


def _load_catboost(path: Path) -> Any:
    return import_module("catboost").CatBoost().load_model(str(path))


_FORMATS: dict[Callable[[Path], Any], tuple[set[str], bytes]] = {
    _load_skops: ({".skops"}, b"PK"),
    _load_lightgbm: ({".txt"}, b"tree"),
    _load_xgboost: ({".json", ".ubj"}, b"{"),
    _load_catboost: ({".cbm"}, b"CBM1"),
}
