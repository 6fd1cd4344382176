"""Draw the latent space, and a path through it (Antorán, 2019, Figs. 2.4 and 4.3)."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from sklearn.utils.validation import check_is_fitted

from .._display import AFTER, BEFORE, new_axes
from .._typing import Array, TableLike
from ..explain import CLUEExplainer, Explanation, details_of, model_of

_N_GRID_POINTS = 45
_MAX_DOTS = 1500


def plot_uncertainty_map(
    explainer: CLUEExplainer, X: TableLike, *, ax: Axes | None = None
) -> Axes:
    """Draw the uncertainty of the rows that a plane in latent space decodes to.

    The plane is that of the first two principal components of the codes of ``X``.

    Parameters
    ----------
    explainer : CLUEExplainer
        A fitted explainer. Its kind of uncertainty is drawn.
    X : array or DataFrame of shape (n_samples, n_features)
        Rows to show as dots.
    ax : matplotlib.axes.Axes, default=None
        Where to draw; by default, in a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        What was drawn on.
    """
    check_is_fitted(explainer, "generator_")
    codes = explainer.generator_.encode(X)
    plane = _Plane.through(codes.mean(axis=0), codes)
    dots = plane.project(codes[:: 1 + len(codes) // _MAX_DOTS])
    ax = new_axes(ax, 6.4, 5)
    _draw_map(ax, explainer, explainer.uncertainty, plane, dots)
    ax.scatter(dots[:, 0], dots[:, 1], s=6, color="black", alpha=0.5, linewidths=0)
    return ax


def plot_path(
    explanation: Explanation,
    explainer: CLUEExplainer | None = None,
    *,
    ax: Sequence[Axes] | None = None,
) -> tuple[Axes, Axes]:
    """Draw one row's search: its path in latent space, and its uncertainty per step.

    The path is shown in the plane that contains its start and fits it best.

    Parameters
    ----------
    explanation : Explanation
        One row, such as ``e[0]``, explained by CLUE with ``keep_paths=True``.
    explainer : CLUEExplainer, default=None
        If given, the path is drawn over the uncertainty of what that plane decodes to.
        The sparse search's own rows differ from those, outside the changed cells.
    ax : pair of matplotlib.axes.Axes, default=None
        Where to draw; by default, in a new figure.

    Returns
    -------
    tuple of matplotlib.axes.Axes
        The two that were drawn on.
    """
    if (
        len(explanation) != 1
        or not explanation.paths
        or "latent" not in explanation.paths[0]
    ):
        raise ValueError(
            "plot_path draws one row that CLUEExplainer has explained with its path, "
            "as in explainer.explain(X, keep_paths=True)[0]."
        )
    if ax is None:
        ax = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")[1]
        ax[1].spines[["top", "right"]].set_visible(False)
    elif np.size(np.array(ax, dtype=object)) != 2:
        raise ValueError("plot_path needs a pair of axes, as from plt.subplots(1, 2).")
    (left, right), (path,) = ax, explanation.paths
    plane = _Plane.through(path.latent[0], path.latent)
    points = plane.project(path.latent)
    if explainer is not None:
        _draw_map(left, explainer, explanation.kind, plane, points)
    curve = np.column_stack([np.arange(len(points)), path.uncertainty])
    details = details_of(explanation)
    selects_cells = details.is_sparse and details.schema.image_shape is None
    end = -1 if selects_cells else path.loss.argmin()
    for axes, line in [(left, points), (right, curve)]:
        axes.plot(*line.T, ".-", color="black", linewidth=1)
        for k, label, colour in [
            (0, "the row", BEFORE),
            (end, "its counterfactual", AFTER),
        ]:
            axes.plot(*line[k], "o", color=colour, ms=10, mec="white", label=label)
    left.set(xlabel="First latent direction", ylabel="Second latent direction")
    right.set(
        xlabel="Step",
        ylabel=f"{explanation.kind.capitalize()} uncertainty",
        ylim=(0, None),
    )
    right.xaxis.set_major_locator(MaxNLocator(integer=True))
    right.legend(frameon=False)
    return left, right


class _Plane(NamedTuple):
    origin: Array
    #: (2, latents): orthonormal, or zero where there are too few dimensions.
    directions: Array

    @classmethod
    def through(cls, origin: Array, codes: Array) -> Self:
        offsets = codes - origin
        principal = np.linalg.eigh(offsets.T @ offsets).eigenvectors.T[::-1]
        return cls(origin, np.vstack([principal, 0 * origin])[:2])

    def project(self, codes: Array) -> Array:
        return (codes - self.origin) @ self.directions.T


def _draw_map(
    ax: Axes, explainer: CLUEExplainer, kind: str, plane: _Plane, points: Array
) -> None:
    """Shade the plane around some points on it."""
    low, high = points.min(axis=0) - 1, points.max(axis=0) + 1
    xs, ys = np.meshgrid(*np.linspace(low, high, _N_GRID_POINTS).T)
    codes = plane.origin + np.column_stack([xs.ravel(), ys.ravel()]) @ plane.directions
    found = model_of(explainer).predict(explainer.generator_.decode(codes))
    shades = getattr(found.uncertainty, kind).reshape(xs.shape)
    contours = ax.contourf(xs, ys, shades, 12, cmap="YlOrBr", alpha=0.75)
    ax.figure.colorbar(
        contours, ax=ax, label=f"{kind.capitalize()} uncertainty of the decoded row"
    )
    ax.set(xlabel="First latent direction", ylabel="Second latent direction")
