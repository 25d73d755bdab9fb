"""Default bounds as rules, so that they can be named as what blocks a row."""

from recopt.space.space import Space
from recopt.spec.rules import Bounds

ALL_DEFAULT_BOUNDS = "all default bounds together (state Bounds to widen them)"


class DefaultBounds(Bounds):
    """A number's range in `data`, which holds until `Bounds` are stated for it."""

    def __repr__(self) -> str:
        return (
            f"the default bounds of {self.name!r}, {self.low:.10g} to {self.high:.10g} "
            "(state Bounds to widen them)"
        )


def default_bounds(space: Space) -> list[DefaultBounds]:
    """Those of the numbers that can move. A column of 0 and 1 is a flag, and has no other value."""
    found = []
    for domain, seen, moves in zip(space.domains, space.seen, space.movable, strict=True):
        feature, is_flag = domain.feature, seen.values[:3].tolist() == [0, 1]
        if moves and domain.widens and seen.size and not (is_flag or domain.is_listed):
            found.append(DefaultBounds(feature.name, *map(feature.label, (seen.low, seen.high))))
    return found
