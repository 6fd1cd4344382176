"""Share work among joblib's workers."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed

from ._progress import progress_bar

T = TypeVar("T")


def run_tasks(
    tasks: Iterable[Callable[[], T]],
    sizes: Sequence[int],
    description: str,
    n_workers: int,
    *,
    verbose: bool,
) -> Iterator[T]:
    """Yield the results, in order, of tasks that have so many rows each.

    A task has its arguments bound. Dask sends a large argument to just one worker, and
    cannot recover it if that worker dies; what is bound travels with the task.
    """
    # Not every backend can hand results over as they come.
    streams = verbose and get_active_backend()[0].supports_return_generator
    parallel = Parallel(n_workers, return_as="generator" if streams else "list")
    with progress_bar(sum(sizes), description, "row", verbose=verbose) as bar:
        results = parallel(delayed(task)() for task in tasks)
        for size, result in zip(sizes, results, strict=True):
            bar.update(size)
            yield result
