"""DEAR's arguments, checked, and the direct sets that they name."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from recopt.errors import SpecError
from recopt.space.space import Space
from recopt.spec.arguments import Name, checked_count, checked_name, checked_values
from recopt.storage.pickling import stored

MOST_SETS = 200
_COLLECTIONS = (list, tuple, set, frozenset)


@stored
@dataclass(frozen=True)
class Training:
    """The arguments of `DEAR` that shape its autoencoders."""

    loss: str
    encoder: tuple[int, ...]
    decoder: tuple[int, ...]
    latent: int | None
    steps: int
    learning_rate: float


def checked_direct(direct: Any) -> tuple[tuple[Name, ...], ...] | None:
    """The sets that `direct` names: one for a name or a list, and several for a list of lists."""
    if direct is None:
        return None
    if isinstance(direct, str) or not isinstance(direct, Iterable):
        direct = [direct]
    entries = checked_values(direct, "direct")
    if not any(isinstance(entry, _COLLECTIONS) for entry in entries):
        entries = (entries,)
    sets = []
    for entry in entries:
        names = checked_values(entry if isinstance(entry, _COLLECTIONS) else [entry], "direct")
        sets.append(tuple(checked_name(name, "direct") for name in names))
    if not all(sets):
        raise SpecError("direct has an empty set. Name features, or pass None to have them chosen.")
    return tuple(sets)


def checked_sizes(sizes: Any, what: str) -> tuple[int, ...]:
    values = checked_values(sizes, what)
    if not values:
        raise SpecError(f"{what} needs at least one hidden layer, such as (32, 32).")
    return tuple(checked_count(size, f"Each size in {what}", least=1) for size in values)


def direct_sets(
    direct: tuple[tuple[Name, ...], ...] | None, space: Space
) -> tuple[tuple[int, ...], ...]:
    """The features of each set. By default, each feature or joint action that can act is one."""
    if direct is None:
        actions: dict[int, list[int]] = {}
        for i, domain in enumerate(space.domains):
            if domain.acts:
                actions.setdefault(space.leaders[i], []).append(i)
        return tuple(map(tuple, actions.values()))
    sets = [sorted({space.schema.position(name, "direct") for name in names}) for names in direct]
    fixed = [i for each in sets for i in each if not space.domains[i].acts]
    if fixed:
        name = space.schema.features[fixed[0]].name
        raise SpecError(
            f"direct names {name!r}, on which the rules allow no action. "
            "Name another feature, or lift the rule."
        )
    return tuple(dict.fromkeys(map(tuple, sets)))
