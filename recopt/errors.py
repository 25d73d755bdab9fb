"""Every error and warning that recopt raises on purpose."""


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
