"""Time the dense search, with all its defaults, against that of another commit."""

import pandas as pd

from benchmarks.common.data import split
from benchmarks.common.options import parse_options
from benchmarks.common.release import run_at_release

PROGRAM = """
import pickle, sys, time, warnings
from threadpoolctl import threadpool_limits
from skclue import CLUEExplainer
warnings.simplefilter("ignore")
threadpool_limits(1)
X, y, rows = pickle.load(sys.stdin.buffer)
explainer = CLUEExplainer(method="dense", device="cpu", random_state=0).fit(X, y)
explainer.explain(rows[:1])  # Loads modules.
for kind, some in [("total", rows), ("epistemic", rows), ("total", rows[:1])]:
    start = time.process_time()
    explainer.set_params(uncertainty=kind).explain(some)
    print(1000 * (time.process_time() - start) / len(some))
"""


def main():
    """Print the milliseconds per row, each side in a process of its own."""
    options = parse_options(
        __doc__, ["credit", "california"], commit={"default": "5d61843"}
    )
    n_rows = 100 if options.quick else 8000
    for name in options.sets:
        data = split(options.data, name, 0)
        given = data.X_train[:n_rows], data.y_train[:n_rows], data.X_test[: n_rows // 8]
        times = pd.DataFrame(
            {
                side: map(float, run_at_release(commit, PROGRAM, *given).split())
                for side, commit in {"then": options.commit, "now": None}.items()
            },
            ["batch", "batch, epistemic", "one row"],
        )
        print(f"\n{name}\n{times.assign(ratio=times.now / times.then).round(2)}")
