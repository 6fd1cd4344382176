"""Look for a bad fit among many seeds, on the first split of Boston and of yacht."""

import argparse
import warnings
from pathlib import Path

import pandas as pd
from data import split
from joblib import Parallel, delayed
from peers import regressor


def evaluate(data, seed):
    """Fit with the defaults, and return the test scores and the number of warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return regressor(data, seed)() | {"warnings": len(caught)}


def main():
    """Print the range of the scores."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of CSVs")
    parser.add_argument("--quick", action="store_true", help="3 seeds, not 100")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()

    for name in ("boston", "yacht"):
        data, seeds = split(options.data, name, 0), range(3 if options.quick else 100)
        jobs = (delayed(evaluate)(data, seed) for seed in seeds)
        results = pd.DataFrame(Parallel(options.jobs)(jobs))
        table = results.agg(["min", "median", "max"]).round(3)
        n_warned = results["warnings"].astype(bool).sum()
        print(f"\n{name}: {n_warned} of {len(seeds)} fits warned\n{table}", flush=True)


if __name__ == "__main__":
    main()
