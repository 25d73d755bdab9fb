"""Run batches on the Dask cluster that joblib's `parallel_config` names.

joblib itself scatters large arguments, and scattered data dies with the worker that holds it. Here
the problem is the result of a task, which the scheduler can run again for as long as it is needed.
"""

import sys
import threading
import uuid
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable
from typing import Any

from recopt.errors import UnsupportedError
from recopt.models.calling.locally import dask_client

_QUEUED_A_CORE = 4

SetUp = Callable[[], Callable[..., Any]]  # returns the function that does the work


def active_client() -> Any:
    """The Dask client in force, or None. A task that is already on a worker stays there."""
    return None if is_worker() else dask_client()


def is_worker() -> bool:
    if "distributed" not in sys.modules:
        return False
    try:
        sys.modules["distributed"].get_worker()
    except ValueError:
        return False
    return True


def cores(client: Any) -> int:
    return max(1, sum(client.nthreads().values()))


def run_in_order(
    client: Any, set_up: SetUp, calls: Iterable[tuple[Any, ...]]
) -> Generator[Any, None, None]:
    """The results of ``set_up()(*arguments)`` for the arguments of each call, in order.

    `set_up` is sent to each worker, and run there, only once.
    """
    import cloudpickle

    try:
        packed = cloudpickle.dumps(set_up)
    except Exception as error:
        raise UnsupportedError(
            f"The problem cannot be sent to the cluster ({error}). Make its model picklable, or "
            "pass n_jobs=1 to solve it here."
        ) from error
    name = uuid.uuid4().hex
    waiting: deque[Any] = deque()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")  # the advice there is to scatter
        sent = client.submit(_PickledSetUp, packed, key=f"recopt-problem-{name}")
    try:
        for number, arguments in enumerate(calls):
            key = f"recopt-batch-{name}-{number}"
            waiting.append(client.submit(_run, sent, arguments, key=key))
            if len(waiting) >= _QUEUED_A_CORE * cores(client):
                yield waiting[0].result()
                waiting.popleft()  # only now, so that an interruption cancels this call too
        while waiting:
            yield waiting[0].result()
            waiting.popleft()
    finally:
        client.cancel([*waiting, sent])


class _PickledSetUp:
    """A `SetUp` that is sent between workers as bytes, and is loaded and run once on each."""

    def __init__(self, packed: bytes) -> None:
        self._packed = packed
        self._lock = threading.Lock()
        self._work: Callable[..., Any] | None = None

    def work(self) -> Callable[..., Any]:
        import cloudpickle

        with self._lock:
            if self._work is None:
                self._work = cloudpickle.loads(self._packed)()
            return self._work

    def __reduce__(self) -> tuple[Any, ...]:
        return _PickledSetUp, (self._packed,)


def _run(set_up: _PickledSetUp, arguments: tuple[Any, ...]) -> Any:
    return set_up.work()(*arguments)
