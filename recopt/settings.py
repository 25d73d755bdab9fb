"""The caller's settings that change what a model does, and that other threads do not inherit."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Settings:
    """scikit-learn's configuration and NumPy's handling of floating-point errors."""

    sklearn: tuple[tuple[str, Any], ...]
    numpy: tuple[tuple[str, Any], ...]

    @classmethod
    def current(cls) -> Settings:
        from sklearn import get_config

        return cls(tuple(get_config().items()), tuple(np.geterr().items()))

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Put these settings in force in the current thread, for the length of the block."""
        from sklearn import config_context

        with config_context(**dict(self.sklearn)), np.errstate(**dict(self.numpy)):
            yield
