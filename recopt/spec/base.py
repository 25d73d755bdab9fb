"""What rules, costs and targets have in common."""

from typing import Any, NoReturn

from recopt.spec.arguments import Name, checked_name


class Written:
    """A frozen value that prints as it was written and equals whatever prints the same."""

    def _set(self, **fields: Any) -> None:
        self.__dict__.update(fields)

    def _call(self, *arguments: Any, **keywords: Any) -> str:
        """The constructor call, leaving out keywords that are None."""
        parts = [repr(argument) for argument in arguments]
        parts += [f"{key}={value!r}" for key, value in keywords.items() if value is not None]
        return f"{type(self).__name__}({', '.join(parts)})"

    def __setattr__(self, name: str, value: Any) -> NoReturn:
        raise AttributeError(f"{type(self).__name__} is frozen; make a new one instead.")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"{type(self).__name__} is frozen; make a new one instead.")

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and repr(other) == repr(self)

    def __hash__(self) -> int:
        return hash(repr(self))


class Rule(Written):
    """A hard limit on actions. `names` lists the features that it mentions."""

    names: tuple[Name, ...]


class ManyFeatureRule(Rule):
    """A rule that says the same of each of its features."""

    def __init__(self, *names: Name) -> None:
        self._set(names=tuple(checked_name(name, type(self).__name__) for name in names))

    def __repr__(self) -> str:
        return self._call(*self.names)


class OneFeatureRule(Rule):
    """A rule about the single feature `name`."""

    name: Name

    def __init__(self, name: Name) -> None:
        name = checked_name(name, type(self).__name__)
        self._set(name=name, names=(name,))
