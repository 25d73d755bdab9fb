"""Compile kernels with numba, and keep their machine code between runs."""

import hashlib
import inspect
import sys
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import event

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_PREPARED: set[str] = set()


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that only other kernels call, which saves most of the compile time.

    Calling it from Python crashes; tests call ``numba.njit(function.py_func)`` instead.
    """
    return numba.njit(**_OPTIONS, no_cpython_wrapper=True)(function)


def lean_kernel(function: Callable[..., Any]) -> Any:
    """A `kernel` that neither makes nor returns arrays, and so is spared counting references."""
    return numba.njit(**_OPTIONS, no_cpython_wrapper=True, _nrt=False)(function)


def inner_kernel(function: Callable[..., Any]) -> Any:
    """A `lean_kernel` for inner loops, written into its callers: passing many arrays is slow."""
    return numba.njit(**_OPTIONS, no_cpython_wrapper=True, _nrt=False, forceinline=True)(function)


def vector_kernel(function: Callable[..., Any]) -> Any:
    """A `lean_kernel` that may add in any order, and so many at once. Not for use in a bound."""
    return numba.njit(**_OPTIONS, no_cpython_wrapper=True, _nrt=False, fastmath={"reassoc"})(
        function
    )


def entry_kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, and cache it on disk where that is possible."""
    # Numba watches only the function's own file; the digest makes it notice the whole folder.
    function.__qualname__ += "_" + _digest(Path(inspect.getfile(function)).parent)
    try:
        return numba.njit(**_OPTIONS, cache=True)(function)
    except RuntimeError:  # neither the package nor the home folder is writable
        return numba.njit(**_OPTIONS)(function)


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


@cache
def _digest(folder: Path) -> str:
    sources = b"".join(path.read_bytes() for path in sorted(folder.glob("*.py")))
    return hashlib.sha256(sources).hexdigest()[:10]
