"""Keep a model's own joblib calls on this machine."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from joblib.parallel import get_active_backend, parallel_config


def dask_client() -> Any:
    """The Dask client that joblib's `parallel_config` names, or None."""
    if "distributed" not in sys.modules:
        return None
    client = getattr(get_active_backend()[0], "client", None)
    return client if isinstance(client, sys.modules["distributed"].Client) else None


@contextmanager
def locally() -> Iterator[None]:
    """Under joblib's Dask backend, a ColumnTransformer sends each of its calls to the cluster."""
    if dask_client() is not None:
        with parallel_config(backend="threading", n_jobs=1):
            yield
    else:
        yield
