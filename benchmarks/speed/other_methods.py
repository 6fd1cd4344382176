"""Time the sparse search on Credit, beside other methods and its matrix products."""

import contextlib
import io

import dice_ml
import numpy as np
import pandas as pd
from joblib import Memory
from torch.profiler import ProfilerActivity, profile

from benchmarks.common.options import parse_options
from benchmarks.common.real_tables import make_setting, most_uncertain
from benchmarks.common.timing import seconds
from skclue import CLUEExplainer, UFIDOExplainer, VAEACImputer

PRODUCTS = {"aten::mm", "aten::addmm", "aten::bmm", "aten::baddbmm"}


def per_row(function, rows):
    """Return the milliseconds per row of one call."""
    return 1000 * seconds(function, rows) / len(rows)


def in_batch_and_alone(function, rows):
    """Return the milliseconds per row of one call for all, and of a call for each."""
    function(rows[:10])  # Libraries load on first use.
    calls = [rows, *(rows[i : i + 1] for i in range(30))]
    # Other work on the machine only ever adds time, so each call's least is kept.
    batch, *alone = np.min([[per_row(function, r) for r in calls] for _ in range(7)], 0)
    return batch, np.median(alone)


def products_per_row(function, rows):
    """Return the milliseconds per row that a call spends within matrix products."""
    with profile(activities=[ProfilerActivity.CPU]) as profiler:
        function(rows)
    events = [event for event in profiler.key_averages() if event.key in PRODUCTS]
    return sum(event.self_cpu_time_total for event in events) / 1000 / len(rows)


def make_dice(setting):
    """Return a function that asks DiCE's random method for a confident "no default"."""
    numbers = setting.X.select_dtypes("number").columns.tolist()
    # DiCE writes text into categories, and fractions into numbers.
    dtypes = {name: float if name in numbers else str for name in setting.X}
    table = setting.X.astype(dtypes).assign(y=setting.network.predict(setting.X))
    dice = dice_ml.Dice(
        dice_ml.Data(dataframe=table, continuous_features=numbers, outcome_name="y"),
        dice_ml.Model(model=setting.network.estimator, backend="sklearn"),
        method="random",
    )

    def explain(rows):
        with contextlib.redirect_stderr(io.StringIO()):
            dice.generate_counterfactuals(
                rows.astype(dtypes),
                1,
                desired_class=0,
                stopping_threshold=0.15,
                random_seed=0,
            )

    return explain


def main():
    """Print the times, and their ratios to that of the sparse search."""
    options = parse_options(__doc__, ["credit"])
    make = Memory(options.cache, verbose=0).cache(make_setting)
    setting = make(options.data, "credit", 0, options.n_steps)
    rows = most_uncertain(
        setting.network, setting.held_out, "total", 50 if options.quick else 1000
    )
    sparse, dense = (
        CLUEExplainer(setting.network, generator, method=method).fit(setting.X).explain
        for method, generator in setting.generators.items()
    )
    vaeac = VAEACImputer(n_steps=options.n_steps)
    ufido = UFIDOExplainer(setting.network, vaeac, random_state=0).fit(setting.X)
    batch, alone = in_batch_and_alone(sparse, rows)
    times = {
        "sparse": batch,
        "sparse, a row at a time": alone,
        "its matrix products": products_per_row(sparse, rows),
        "dense": per_row(dense, rows),
        # Neither gains from a larger batch.
        "U-FIDO": per_row(ufido.explain, rows[::10]),
        "DiCE": per_row(make_dice(setting), rows[::25]),
    }
    table = pd.Series(times).to_frame("ms per row")
    print(table.assign(ratio=table / times["sparse"]).round(2))
