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
    """The default bounds of each number that can move, and that wider bounds would help."""
    found = []
    for domain, seen, can_move in zip(space.domains, space.seen, space.movable, strict=True):
        if not (can_move and domain.widens and seen.size):
            continue
        is_flag = seen.values[:3].tolist() == [0, 1]  # it has no other value to move to
        if is_flag or domain.is_listed:
            continue
        feature = domain.feature
        found.append(DefaultBounds(feature.name, feature.label(seen.low), feature.label(seen.high)))
    return found
