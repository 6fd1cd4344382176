"""Share rows among joblib's workers, and show their progress."""

import math
import sys
from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np
from joblib import effective_n_jobs
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed
from tqdm.auto import tqdm

from .._typing import Array

_T = TypeVar("_T")


def progress_bar(total: int, description: str, unit: str, *, verbose: bool) -> tqdm:
    """Make a bar that shows if ``verbose``, and only in a terminal or a notebook."""
    # With None, tqdm asks if standard error is a terminal. A notebook's is not.
    is_quiet = False if "ipykernel" in sys.modules else None
    return tqdm(
        total=total, desc=description, unit=unit, disable=not verbose or is_quiet
    )


def map_shards(
    make_job: Callable[[Array], Callable[[], _T]],
    positions: Array,
    shard_size: int,
    description: str,
    *,
    n_jobs: int | None,
    verbose: bool,
) -> Iterator[_T]:
    """Split row positions into shards, and yield the result of each one's job in order.

    Every worker gets equally many shards, of at most ``shard_size`` rows. A job has
    its arguments bound: Dask sends a large argument to just one worker, and cannot
    recover it if that worker dies, but what is bound travels with the job.
    """
    if not (n_rows := len(positions)):
        return
    n_workers = min(effective_n_jobs(n_jobs), n_rows)
    n_shards = n_workers * math.ceil(n_rows / (n_workers * max(shard_size, 1)))
    shards = np.array_split(positions, min(n_shards, n_rows))
    # Not every backend can hand results over as they come.
    streams = verbose and get_active_backend()[0].supports_return_generator
    parallel = Parallel(n_workers, return_as="generator" if streams else "list")
    with progress_bar(n_rows, description, "row", verbose=verbose) as bar:
        results = parallel(delayed(make_job(shard))() for shard in shards)
        for shard, result in zip(shards, results, strict=True):
            bar.update(len(shard))
            yield result
