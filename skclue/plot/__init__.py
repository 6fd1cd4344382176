"""Plots, drawn from results. They need matplotlib, from the ``plot`` extra."""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError("Plots need matplotlib: pip install matplotlib") from error

from ._inspection import (
    plot_attribution,
    plot_comparison,
    plot_review_curve,
    plot_segments,
    plot_selection,
    plot_value_of_measuring,
)
from ._latent import plot_path, plot_uncertainty_map
from ._models import (
    plot_calibration,
    plot_diagnostics,
    plot_sensitivity,
    plot_trade_off,
)

__all__ = [
    "plot_attribution",
    "plot_calibration",
    "plot_comparison",
    "plot_diagnostics",
    "plot_path",
    "plot_review_curve",
    "plot_segments",
    "plot_selection",
    "plot_sensitivity",
    "plot_trade_off",
    "plot_uncertainty_map",
    "plot_value_of_measuring",
]
