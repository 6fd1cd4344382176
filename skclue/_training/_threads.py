"""Keep small work on one thread, and let a forked child start threads of its own."""

import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache

import torch
from threadpoolctl import ThreadpoolController

# The weights in a network's largest layer. Below this a second thread gains little, and
# threads that spin while they wait for each other slow all other processes.
_WORTH_THREADS = 2**17
_OMP_PAUSE_HARD = 2


class _Limit:
    """Holds a thread to one, and then restores what was set before any was held.

    The settings are partly shared among threads, so a later caller would otherwise take
    an earlier one's limit for the user's own choice.
    """

    def __init__(self) -> None:
        self.lock, self.own = threading.Lock(), threading.local()
        self.n_callers, self.usual = 0, 1

    @contextmanager
    def held(self) -> Iterator[None]:
        with self.lock:
            is_first = not self.n_callers
            self.usual = torch.get_num_threads() if is_first else self.usual
            blas = _blas().limit(limits=1) if is_first else None
            _set_torch_threads(1)
            self.n_callers, self.own.is_held = self.n_callers + 1, True
        try:
            yield
        finally:
            with self.lock:
                self.n_callers, self.own.is_held = self.n_callers - 1, False
                _set_torch_threads(self.usual)
                if blas is not None:
                    blas.restore_original_limits()


_LIMIT = _Limit()


def threads_for(n_weights: int = 0) -> AbstractContextManager[None]:
    """Leave the caller's threads to a layer of many weights, and else use one."""
    is_held = getattr(_LIMIT.own, "is_held", False)
    return nullcontext() if is_held or n_weights >= _WORTH_THREADS else _LIMIT.held()


def _set_torch_threads(count: int) -> None:
    if torch.get_num_threads() != count:
        torch.set_num_threads(count)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _before_fork() -> None:
    """End GNU OpenMP's idle threads, for which a child would wait for ever."""
    _LIMIT.lock.acquire()
    for library in ThreadpoolController().select(prefix="libgomp").lib_controllers:
        if pause := getattr(library.dynlib, "omp_pause_resource_all", None):
            pause(_OMP_PAUSE_HARD)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=_LIMIT.lock.release,
        after_in_child=_LIMIT.lock.release,
    )
