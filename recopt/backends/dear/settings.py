"""DEAR's arguments, checked, and the direct sets that they name."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from recopt.errors import SpecError
from recopt.space.space import Space
from recopt.spec.arguments import Name, checked_count, checked_name, checked_values
from recopt.storage.pickling import stored

MOST_SETS = 200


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
    """A name or a list of names is one set; a list of lists is several."""
    if direct is None:
        return None
    if isinstance(direct, str) or not isinstance(direct, Iterable):
        direct = [direct]
    entries = checked_values(direct, "direct")
    if not any(isinstance(entry, list | tuple | set | frozenset) for entry in entries):
        entries = (entries,)
    listed = (e if isinstance(e, list | tuple | set | frozenset) else [e] for e in entries)
    sets = [[checked_name(name, "direct") for name in checked_values(e, "direct")] for e in listed]
    if not all(sets):
        raise SpecError("direct has an empty set. Name features, or pass None to have them chosen.")
    return tuple(map(tuple, sets))


def checked_sizes(sizes: Any, what: str) -> tuple[int, ...]:
    values = checked_values(sizes, what)
    if not values:
        raise SpecError(f"{what} needs at least one hidden layer, such as (32, 32).")
    return tuple(checked_count(size, f"Each size in {what}", least=1) for size in values)


def direct_sets(
    direct: tuple[tuple[Name, ...], ...] | None, space: Space
) -> tuple[tuple[int, ...], ...]:
    """The features of each set. By default, each own action is a set: a feature, or a bundle."""
    if direct is None:
        actions: dict[int, list[int]] = {}
        for i in (i for i, domain in enumerate(space.domains) if domain.acts):
            actions.setdefault(space.leaders[i], []).append(i)
        return tuple(map(tuple, actions.values()))
    sets = [sorted({space.schema.position(name, "direct") for name in names}) for names in direct]
    for i in (i for each in sets for i in each if not space.domains[i].acts):
        raise SpecError(
            f"direct names {space.schema.features[i].name!r}, on which the rules allow no action. "
            "Name another feature, or lift the rule."
        )
    return tuple(dict.fromkeys(map(tuple, sets)))
