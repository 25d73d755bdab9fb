"""Keep a model's own joblib calls on this machine."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from joblib.parallel import get_active_backend, parallel_config


@contextmanager
def locally() -> Iterator[None]:
    """Under joblib's Dask backend, a ColumnTransformer sends each of its calls to the cluster."""
    if "distributed" in sys.modules and hasattr(get_active_backend()[0], "client"):
        with parallel_config(backend="threading", n_jobs=1):
            yield
    else:
        yield
