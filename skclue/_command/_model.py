"""Load the user's model, and ask it for its columns and the levels that it knows."""

import json
import pkgutil
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib import import_module
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import joblib
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import _safe_indexing

from .._base import TableEstimator, fitted_schema
from .._models import flatten, parts_within, unadapted
from .._table import CategoricalColumn, listing
from ._sheet import tidy

#: Of skops files, the classes of these packages are trusted, and what they need.
_PACKAGES = "skclue.", "sklearn.", "lightgbm.", "xgboost.", "catboost."
_NEEDED = {
    "collections.OrderedDict",
    "functools.partial",
    "numpy.dtype",
    "sklearn.utils.validation.check_array",
}

#: For each input of a step, the file's column that it comes from, if that is known.
Sources = list[str | None]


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


@dataclass(frozen=True)
class Levels:
    """What a model knows of a categorical column."""

    #: None for CatBoost, which keeps only hashes.
    values: Sequence[Any] | None
    needs_category_dtype: bool = False
    #: Whether the cells reach it as they are, and so have to be among the values.
    is_binding: bool = True


def input_names(model: Any) -> list[str] | None:
    """Return the names of the model's columns, unless it was trained without any."""
    first = next(flatten(model)).estimator
    if parts := _parts(first):
        # LightGBM writes the spaces in a name as underscores, where the others do not.
        return max(
            map(input_names, parts), key=lambda own: "".join(own or []).count(" ")
        )
    own = unadapted(first)
    names = getattr(first, "feature_names_in_", getattr(own, "feature_names_", []))
    # LightGBM and CatBoost make names up.
    is_made_up = all(re.fullmatch(rf"(Column_)?{j}", n) for j, n in enumerate(names))
    return None if is_made_up else list(map(str, names))


def takes_spaces(model: Any) -> bool:
    """Tell whether it reads the spaces in names as underscores, as LightGBM does."""
    return hasattr(_booster(next(flatten(model)).estimator), "pandas_categorical")


def known_levels(model: Any, cells: pd.DataFrame) -> dict[str, Levels]:
    """Follow each of the file's columns to the first step that knows its levels."""
    search = _Search(cells)
    search.follow(model, list(cells))
    return search.found


@dataclass
class _Search:
    cells: pd.DataFrame
    found: dict[str, Levels] = field(default_factory=dict)
    #: The columns that a transformer may have changed so far.
    altered: set[str | None] = field(default_factory=set)

    def follow(self, model: Any, sources: Sources) -> Sources:
        """Note the levels that the steps know, and return the sources of the output."""
        for step in flatten(model):
            sources = self._through(step.estimator, sources)
        return sources

    def _through(self, step: Any, sources: Sources) -> Sources:
        names = getattr(step, "feature_names_in_", None)
        width = getattr(step, "n_features_in_", 0) if names is None else len(names)
        if width and width != len(sources):
            given = [None] * width if names is None else names
            sources = [name if name in self.cells else None for name in given]
        if isinstance(step, ColumnTransformer):
            return self._through_branches(step, pd.DataFrame([sources], columns=names))
        for part in _parts(step):
            self.follow(part, sources)
        for j, levels in self._levels(step, sources).items():
            if (name := sources[j]) is not None:
                if name in self.altered:
                    self.found.setdefault(name, replace(levels, is_binding=False))
                else:
                    self.found[name] = levels
        is_identity = isinstance(step, FunctionTransformer) and step.func is None
        if not (is_identity or isinstance(step, SimpleImputer | TableEstimator)):
            self.altered.update(sources)
        with suppress(Exception):  # Not every transformer can name its output.
            given = [f"x{j}" for j in range(len(sources))] if names is None else names
            by_name = dict(zip(given, sources, strict=True))
            return list(map(by_name.get, step.get_feature_names_out(given)))
        return sources

    def _through_branches(self, step: Any, sources: pd.DataFrame) -> Sources:
        output: Sources = []
        for name, branch, columns in step.transformers_:
            place = step.output_indices_[name]
            if width := place.stop - place.start:
                given = _safe_indexing(sources, columns, axis=1).to_numpy().ravel()
                own = self.follow(branch, given.tolist())
                output += own if len(own) == width else [None] * width
        return output

    def _levels(self, step: Any, sources: Sources) -> dict[int, Levels]:
        booster = _booster(step)
        if isinstance(step, TableEstimator):
            return {
                j: Levels(column.levels)
                for j, column in enumerate(fitted_schema(step).columns)
                if isinstance(column, CategoricalColumn)
            }
        if hasattr(booster, "get_cat_feature_indices"):
            # A column that it hardly uses may show no sign of the levels it knows.
            used = booster.get_feature_importance() > 1
            indices = booster.get_cat_feature_indices()
            return {j: Levels(None, is_binding=used[j]) for j in indices}
        cells = [set(self.cells[name]) if name else set() for name in sources]
        if hasattr(booster, "pandas_categorical"):
            found = _of_lightgbm(booster, cells)
        elif hasattr(booster, "inplace_predict"):
            found = _of_xgboost(booster, cells, sources)
        else:
            encoded = getattr(step, "categories_", [])[: len(sources)]
            return {j: Levels(list(levels)) for j, levels in enumerate(encoded)}
        return {j: Levels(own, needs_category_dtype=True) for j, own in found.items()}


def _booster(step: Any) -> Any:
    if hasattr(own := unadapted(step), "get_booster"):
        return own.get_booster()
    return getattr(own, "booster_", own)


def _parts(step: Any) -> list[Any]:
    """List the fitted estimators that get a step's columns as they are."""
    own = getattr(step, "__dict__", {})
    parts = [
        *parts_within(step),
        *(part for _, part in own.get("transformer_list", [])),
        own.get("_preprocessor"),  # Histogram gradient boosting's has no public name.
    ]
    return [part for part in parts if not isinstance(part, str | None)]


def _of_lightgbm(booster: Any, cells: list[set[Any]]) -> dict[int, list[Any]]:
    """LightGBM lists the levels of each column of category dtype, but not which."""
    if not (lists := booster.pandas_categorical):
        return {}
    declared = re.search(r"\[categorical_feature: ([\d,]*)", booster.model_to_string(1))
    positions = [int(j) for j in re.findall(r"\d+", declared[1] if declared else "")]
    if len(positions) == len(lists):
        return dict(zip(positions, lists, strict=True))

    # It takes ordered categories for numbers, so their cells have to tell.
    def fits(j: int, levels: list[Any]) -> bool:
        given = pd.Series([c for c in cells[j] if tidy(c) != ""], dtype=object).dropna()
        codes, _ = CategoricalColumn(j, levels).read(given.to_numpy())
        return bool(2 * pd.notna(codes).sum() >= len(codes))

    def in_turn(order: int) -> list[int | None]:
        rest = iter(range(len(cells))[::order])
        return [next((j for j in rest if fits(j, own)), None) for own in lists[::order]]

    found = {}
    for j, other, levels in zip(in_turn(1), in_turn(-1)[::-1], lists, strict=True):
        if j is None or j != other:
            raise ValueError(
                f"The model has a column with the levels {listing(levels)}, and the "
                "file does not show which. Explain it from Python, with its dtypes."
            )
        found[j] = levels
    return found


def _of_xgboost(
    booster: Any, cells: list[set[Any]], sources: Sources
) -> dict[int, list[Any]]:
    found = {}
    for j, kind in enumerate(booster.feature_types or []):
        if kind == "c" and sources[j] is not None:
            try:
                array = booster.get_categories(export_to_arrow=True).to_arrow()[j][1]
                is_text = str(array.type) == "string"
                found[j] = _whole(array, cells[j]) if is_text else array.to_pylist()
            except (AttributeError, ImportError, TypeError, ValueError):
                raise ValueError(
                    f"The model does not know the levels of column {sources[j]!r}. "
                    "XGBoost keeps them from version 3.1, if it is trained on the "
                    "category dtype, and needs pyarrow to tell them. It may lose those "
                    "that are not ASCII."
                ) from None
    return found


def _whole(array: Any, cells: set[Any]) -> list[str]:
    """Mend levels with accents, of which XGBoost 3.2 keeps a byte for each character.

    Then they are cut in the wrong places, and the end of the last ones is lost.
    """
    pieces = array.cast("binary").to_pylist()
    with suppress(UnicodeError):
        if {piece.decode() for piece in pieces} <= cells:
            return [piece.decode() for piece in pieces]
    text, levels = b"".join(pieces).decode(errors="ignore"), list[str]()
    for start, stop in pairwise(accumulate(map(len, pieces), initial=0)):
        level, size = text[start:stop], stop - start
        if len(level) < size:
            spellings = {s for c in cells if isinstance(c, str) for s in (c, tidy(c))}
            fitting = [s for s in spellings if len(s) == size and s.startswith(level)]
            stand_in = [level.ljust(size, "?")] if level else []
            [level] = {*fitting} - {*levels} or stand_in  # Or else it is not known.
        levels.append(level)
    return levels
