"""A moment by which some work must end."""

import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")


class OutOfTime(Exception):
    """The work was dropped half done, so nothing follows from it."""


class Deadline:
    """The moment `seconds` from now, on the clock `now`.

    Work that has a usable result at any time asks `has_passed`. Work that is useless when half
    done, such as building a program, calls `left` or `during`, which raise.
    """

    def __init__(self, seconds: float, now: Callable[[], float] = time.perf_counter) -> None:
        self._now = now
        self._end = now() + seconds

    @property
    def has_passed(self) -> bool:
        return self._now() >= self._end

    @property
    def remaining(self) -> float:
        """The seconds until the deadline; negative after it."""
        return self._end - self._now()

    def left(self) -> float:
        """The seconds that remain. Raises `OutOfTime` if none do."""
        seconds = self.remaining
        if not seconds > 0:  # NaN too: a stopped clock reads infinity, and so may the deadline
            raise OutOfTime
        return seconds

    def during(self, items: Iterable[Item]) -> Iterator[Item]:
        """Yield the items, and raise `OutOfTime` as soon as the deadline has passed."""
        for item in items:
            self.left()
            yield item
