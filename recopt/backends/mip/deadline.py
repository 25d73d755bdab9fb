"""Building a large program, and handing it to a library, can take longer than solving it."""

import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")


class OutOfTime(Exception):
    """The work was dropped half done, so nothing follows from it."""


class Deadline:
    """The moment `seconds` from now."""

    def __init__(self, seconds: float, now: Callable[[], float] = time.perf_counter) -> None:
        self._now, self._end = now, now() + seconds

    def left(self) -> float:
        """The seconds that remain. Raises `OutOfTime` if none do."""
        seconds = self._end - self._now()
        if not seconds > 0:
            raise OutOfTime
        return seconds

    def during(self, items: Iterable[Item]) -> Iterator[Item]:
        for item in items:
            self.left()
            yield item
