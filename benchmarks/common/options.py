"""The command line that the benchmarks of explanations share."""

import argparse
from pathlib import Path

from benchmarks.common.sources import FOLDER


def parse_options(description, names, *, seeds=(0, 1, 2), others=(), **further):
    """Read it; ``further`` maps other options to their ``add_argument`` keywords."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, default=FOLDER, help="the folder of data")
    parser.add_argument("--quick", action="store_true", help="one seed, short fits")
    parser.add_argument("--sets", nargs="+", choices=[*names, *others], default=names)
    parser.add_argument(
        "--cache", help="a folder in which to keep fitted models, and slow baselines"
    )
    parser.add_argument("--seeds", nargs="+", type=int, default=list(seeds))
    for name, keywords in further.items():
        parser.add_argument(f"--{name}", **keywords)
    options = parser.parse_args()
    options.n_steps = 200 if options.quick else "auto"
    options.seeds = options.seeds[:1] if options.quick else options.seeds
    return options
