"""Pickles that do not depend on where a class is defined, or on what it is called inside.

A pickle names one class, `recopt.Stored`, and holds each object as a lasting name and a versioned
state. To change a stored class's fields, raise `VERSION` and add the step to `migration`.
"""

from collections.abc import Callable
from enum import Enum
from typing import Any, TypeVar

from recopt.errors import DataError
from recopt.storage.migration import upgraded
from recopt.storage.names import lasting_name, stored_class

Class = TypeVar("Class", bound=type)

VERSION = 1  # 0 stands for the pickles of 0.1.0 and 0.2.0, which have none


class Stored:
    """The class that recopt's pickles name. Programs have no use for it.

    ``Stored(name, version, *values)`` gives an empty object of the class that is stored as `name`,
    for pickle to fill. An enum or a named tuple is made from its `values` instead.
    """

    __module__ = "recopt"

    def __new__(cls, name: str, version: int, *values: Any) -> Any:
        if version > VERSION:
            raise DataError("This pickle was written by a later recopt. Upgrade to open it.")
        kind = stored_class(name)
        return kind(*values) if issubclass(kind, Enum | tuple) else kind.__new__(kind)


def stored(kind: Class) -> Class:
    """Pickle the objects of a class, and of its subclasses in recopt, through `Stored`."""
    usual_reduce: Callable[..., Any] = kind.__reduce_ex__
    usual_setstate = getattr(kind, "__setstate__", _set_fields)

    def reduce(self: Any, protocol: int) -> Any:
        own_class: type = type(self)
        name = lasting_name(own_class)
        if isinstance(self, Enum):
            return Stored, (name, VERSION, self.value)
        if isinstance(self, tuple):
            return Stored, (name, VERSION, *self)
        state = VERSION, self.__getstate__() or {}
        if name is None:  # a user's subclass is found by its own module, as usual
            return *usual_reduce(self, protocol)[:2], state
        return Stored, (name, VERSION), state

    def setstate(self: Any, state: Any) -> None:
        version, fields = state if isinstance(state, tuple) else (0, state)
        if version < VERSION:
            fields = upgraded(type(self), version, fields)
        usual_setstate(self, fields)

    kind.__reduce_ex__ = reduce  # type: ignore[assignment]
    kind.__setstate__ = setstate  # type: ignore[attr-defined]
    return kind


def _set_fields(self: Any, fields: dict[str, Any]) -> None:
    self.__dict__.update(fields)
