"""Explain the same rows at each of a method's settings, and judge them by the truth."""

import time

import numpy as np
import pandas as pd

from skclue.metrics import ground_truth_report

KINDS = ["aleatoric", "epistemic"]


def in_standard_units(report, truth, X, y):
    """Express a report as the thesis does, for standardised columns and target."""
    report = report.copy()
    if truth.task_ == "regression":
        report[report.index.str.contains("uncertainty|error|drop|merit")] /= y.std()
    if isinstance(X, pd.DataFrame):
        log_scales = np.log(X.select_dtypes("number").std()).sum()
        report[report.index.str.contains("likelihood")] += log_scales
    return report


def sweep(world, explainer, rows, grid):
    """Return a line for each setting of a fitted explainer.

    A number for ``lambda_0`` is a multiple of the rows' mean uncertainty, but for the
    default search, whose own is relative already.
    """
    params, kind = explainer.get_params(deep=False), explainer.uncertainty
    name, unit = "delta_0" if "delta_0" in params else "lambda_0", 1
    if name == "lambda_0" and params.get("method") != "sparse":
        unit = getattr(world.network.predict_uncertainty(rows), kind).mean()
        unit /= world.y.std() if world.truth.task_ == "regression" else 1
    lines = []
    for setting in grid:
        explainer.set_params(**{name: setting if setting == "auto" else setting * unit})
        start = time.perf_counter()
        explanation = explainer.explain(rows)
        milliseconds = 1000 * (time.perf_counter() - start) / len(rows)
        report = ground_truth_report(world.truth, explanation)
        report = in_standard_units(report, world.truth, world.X, world.y)
        lines.append(
            {"kind": kind, "setting": str(setting), "ms": milliseconds, **report}
        )
    return lines
