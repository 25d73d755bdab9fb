"""Compile kernels with numba, and keep their machine code between runs."""

import hashlib
import inspect
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
from numba.core import event
from numba.core.dispatcher import Dispatcher

from recopt.whole_program import CalleeCompiler, EntryCompiler

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_CALLEE = {**_OPTIONS, "no_cpython_wrapper": True, "pipeline_class": CalleeCompiler}
_ENTRY = {**_OPTIONS, "pipeline_class": EntryCompiler}
_PREPARED: set[str] = set()


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that only other kernels call, which saves most of the compile time.

    Calling it from Python crashes; tests call ``numba.njit(function.py_func)`` instead.
    """
    return numba.njit(**_CALLEE)(function)


def lean_kernel(function: Callable[..., Any]) -> Any:
    """A `kernel` that neither makes nor returns arrays, and so is spared counting references."""
    return numba.njit(**_CALLEE, _nrt=False)(function)


def inner_kernel(function: Callable[..., Any]) -> Any:
    """A `lean_kernel` for inner loops, written into its callers: passing many arrays is slow."""
    return numba.njit(**_CALLEE, _nrt=False, forceinline=True)(function)


def vector_kernel(function: Callable[..., Any]) -> Any:
    """A `lean_kernel` that may add in any order, and so many at once. Not for use in a bound."""
    return numba.njit(**_CALLEE, _nrt=False, fastmath={"reassoc"})(function)


def entry_kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, and cache it on disk where that is possible."""
    # Numba watches only the function's own file, but compiles its callees and constants into it.
    function.__qualname__ += "_" + cache_key(function)
    try:
        return numba.njit(**_ENTRY, cache=True)(function)
    except RuntimeError:  # neither the package nor the home folder is writable
        return numba.njit(**_ENTRY)(function)


def prepare(entry: Any, what: str, arguments: Callable[[], Sequence[Any]]) -> None:
    """Load or compile `entry` for `what`, once, saying so if that will take a while."""
    if what not in _PREPARED and hasattr(entry, "compile"):
        with event.install_listener("numba:compile", _Announcer(entry, what)):
            entry.compile(tuple(numba.typeof(argument) for argument in arguments()))
        _PREPARED.add(what)


class _Announcer(event.Listener):
    def __init__(self, entry: Any, what: str) -> None:
        self.entry, self.what = entry, what

    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"] is self.entry:
            kept = "later runs reuse it"
            if not self.entry.stats.cache_path:
                kept = "set NUMBA_CACHE_DIR to a writable folder to keep it"
            print(f"recopt: compiling {self.what}; {kept}.", file=sys.stderr, flush=True)

    def on_end(self, ended: Any) -> None:
        pass


def cache_key(function: Callable[..., Any]) -> str:
    """A digest of all that is compiled into a kernel, wherever that is defined.

    That is the source of its module and of each module whose kernels it can reach, and the values
    of the constants, record types and named tuples that those modules import.
    """
    texts: dict[str, str] = {}
    pending = [function.__module__, __name__, EntryCompiler.__module__]
    while pending:
        name = pending.pop()
        if name in texts:
            continue
        module = sys.modules[name]
        parts = [inspect.getsource(module)]
        for key, value in vars(module).items():
            if isinstance(value, Dispatcher):
                pending.append(value.py_func.__module__)
            elif isinstance(value, int | float | np.generic | np.dtype):
                parts.append(f"{key} = {value!r}")
            elif isinstance(value, type) and hasattr(value, "_fields"):
                parts.append(f"{value.__module__}.{value.__name__}{value._fields}")
        texts[name] = "\n".join(parts)
    whole = "\n".join(texts[name] for name in sorted(texts))
    return hashlib.sha256(whole.encode()).hexdigest()[:10]
