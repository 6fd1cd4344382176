"""Plots, drawn from results. They need matplotlib, from the ``plot`` extra."""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError("Plots need matplotlib: pip install matplotlib") from error

from ._trade_off import plot_trade_off

__all__ = ["plot_trade_off"]
