"""Run work on threads while the calling thread keeps time and listens for Ctrl-C."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from contextvars import copy_context
from typing import Any, TypeVar

import numpy as np

from recopt.deadline import Deadline
from recopt.settings import Settings

Item = TypeVar("Item")
Result = TypeVar("Result")

_SECONDS_A_TICK = 0.01

# Executors of one thread, kept between calls: starting a thread takes a good part of a row's time.
_IDLE: list[ThreadPoolExecutor] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_IDLE.clear)


class ThreadPool:
    """Threads for one call of `solve`.

    Compiled kernels cannot read the time, so the waiting thread writes it to `clock`. It writes
    infinity to stop them, which puts every deadline in the past. `compiling` counts the
    seconds that went on loading or compiling them, which no row is charged for.
    `advance(n)` tells the progress bar that n more rows are finished.
    """

    def __init__(self, threads: int = 1, advance: Callable[[int], Any] = lambda rows: None) -> None:
        self.threads = threads
        self.advance = advance
        self.clock = np.array([time.perf_counter()])
        self.compiling = 0.0
        self._stoppers: set[Callable[[], Any]] = set()

    @property
    def is_stopped(self) -> bool:
        return bool(np.isinf(self.clock[0]))

    def now(self) -> float:
        return np.inf if self.is_stopped else time.perf_counter()

    def deadline(self, seconds: float) -> Deadline:
        """A deadline that also passes when the run is interrupted."""
        return Deadline(seconds, self.now)

    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """The results of `work` on each item, which runs under the calling thread's settings."""
        work = Settings.current().applied()(work)
        executor = _executor(self.threads)
        is_reusable = False
        try:
            self.clock[0] = time.perf_counter()
            futures = [executor.submit(copy_context().run, work, item) for item in items]
            pending = set(futures)
            while pending:
                done, pending = wait(pending, _SECONDS_A_TICK, FIRST_EXCEPTION)
                self.clock[0] = time.perf_counter()
                for future in done:
                    future.result()  # raises what the work raised
            is_reusable = self.threads == 1
            return [future.result() for future in futures]
        except BaseException:
            self._stop()
            raise
        finally:
            if is_reusable:
                _IDLE.append(executor)
            else:
                executor.shutdown(wait=False, cancel_futures=True)

    def _stop(self) -> None:
        self.clock[0] = np.inf
        for stop in list(self._stoppers):
            stop()

    @contextmanager
    def stoppable(self, stop: Callable[[], Any]) -> Iterator[None]:
        """Call `stop` if the run is interrupted during this block."""
        self._stoppers.add(stop)
        try:
            yield
        finally:
            self._stoppers.discard(stop)


def _executor(threads: int) -> ThreadPoolExecutor:
    if threads == 1:
        with suppress(IndexError):
            return _IDLE.pop()
    return ThreadPoolExecutor(threads, thread_name_prefix="recopt")
