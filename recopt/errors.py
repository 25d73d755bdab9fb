"""Every error and warning that recopt raises on purpose."""

import inspect
import warnings


class RecoptError(Exception):
    """The root of recopt's errors."""


class SpecError(RecoptError, ValueError):
    """A rule, cost, target, model or argument is stated wrongly."""


class DataError(RecoptError, ValueError):
    """A table holds something that cannot be read."""


class UnsupportedError(RecoptError, TypeError):
    """A model or a backend cannot do what the problem asks."""


class RecoptWarning(UserWarning):
    """The work goes on, but the answer may mean less than expected."""


def warn(message: str) -> None:
    """Give a `RecoptWarning` that points at the line from which recopt was called."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "recopt":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, RecoptWarning, stacklevel=level)
