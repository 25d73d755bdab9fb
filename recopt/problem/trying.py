"""Write someone's own changes into their row, with all that follows from them."""

from typing import Any

import numpy as np
import pandas as pd

from recopt.data.features import Feature
from recopt.data.schema import Schema
from recopt.errors import FieldError, SpecError
from recopt.numerics import LARGEST_INTEGER, Bools, Floats, differs
from recopt.problem.narrowing import about_field, position_of
from recopt.space.joint_action import JointAction, Shift
from recopt.space.space import Space
from recopt.spec.arguments import Name, checked_count, checked_number

Changes = list[tuple[Name, Any]]

_LONGEST_WAIT = 10**9  # far beyond any rule, and still exact in a sum of doubles


def changed_row(space: Space, old: Floats, changes: Changes, wait: Any) -> tuple[Floats, Bools]:
    """The encoded row `old` after `changes` and `wait`, and which features `changes` names.

    A named feature has the given value, whatever the rules say. Any other follows, or stays.
    One that nothing reads stays too, and does not count as named.
    """
    new, is_given = _written(space.schema, old, changes)
    length = _checked_wait(space, wait)
    for action in space.joint_actions:
        features = list(action.features)
        if isinstance(action, Shift):
            values = _after_waiting(space, action, old, new, length)
        else:
            values = _nearest_combination(space, action, old, new, is_given)
        new[features] = np.where(is_given[features], new[features], values)
    if space.followers or space.derived:
        new = space.follow(old[None], new[None], np.zeros((1, len(new))), is_given[None])[0]
    _require_derived_to_follow(space.schema, old, new, changes)
    return new, is_given


def _require_derived_to_follow(schema: Schema, old: Floats, new: Floats, changes: Changes) -> None:
    """`changes` may be a whole row, with each derived value as it was or as it becomes."""
    for name, value in changes:
        i = schema.positions[name]
        feature = schema.features[i]
        if feature.formula is None:
            continue
        with about_field("changes", name):
            given = _encoded(feature, value)
            if not np.isclose(given, [old[i], new[i]], atol=0, equal_nan=True).any():
                operands = ", ".join(map(repr, feature.formula.operands))
                raise SpecError(f"{name!r} is Derived, so it only follows. Change {operands}.")


def _written(schema: Schema, old: Floats, changes: Changes) -> tuple[Floats, Bools]:
    new, is_given = old.copy(), np.zeros(len(old), dtype=bool)
    cells_of_groups: dict[int, dict[Name, Any]] = {}
    for name, value in changes:
        i = position_of(schema, name, "changes")
        feature = schema.features[i]
        if feature.is_ignored or feature.formula:
            continue
        is_given[i] = True
        if feature.is_cell_of_group(name, value):
            cells_of_groups.setdefault(i, {})[name] = value
            continue
        with about_field("changes", name):
            new[i] = _encoded(feature, value)
    for i, cells in cells_of_groups.items():
        with about_field("changes", next(iter(cells))):
            new[i] = _level_with_cells(schema.features[i], new[i], cells)
    return new, is_given


def _encoded(feature: Feature, value: Any) -> float:
    name = feature.name
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return np.nan
    if not feature.is_numeric:
        return feature.value_of(value, "changes")
    if abs(checked_number(value, f"The new value of {name!r}")) >= LARGEST_INTEGER:
        raise SpecError(f"The new value of {name!r} is beyond the limit of {LARGEST_INTEGER:.3g}.")
    return float(value)


def _level_with_cells(group: Feature, level: float, cells: dict[Name, Any]) -> float:
    """The level nearest to `level` in which some columns of a group have the given 0 or 1."""
    fits = np.ones(len(group.levels), dtype=bool)
    for column, value in cells.items():
        if checked_number(value, f"The new value of {column!r}") not in (0, 1):
            raise SpecError(f"The new value of {column!r} must be 0 or 1, not {value!r}.")
        fits &= group.patterns[:, group.columns.index(column)] == value
    levels = np.flatnonzero(fits)
    if level in levels:
        return level
    if len(levels) == 1 or (len(levels) > 1 and group.is_ordered and not np.isnan(level)):
        return float(levels[np.argmin(np.abs(levels - np.nan_to_num(level)))])
    raise SpecError(
        f"{cells!r} does not spell one level of the group {group.name!r}. Give the level, as in "
        f"{{{group.name!r}: {group.levels[-1]!r}}}."
    )


def _checked_wait(space: Space, wait: Any) -> int | None:
    if wait is None:
        return None
    with about_field("wait"):
        length = checked_count(wait, "wait")
    if length > _LONGEST_WAIT:
        raise FieldError(f"wait is beyond the limit of {_LONGEST_WAIT:,}.", "wait")
    if length and not any(isinstance(action, Shift) for action in space.joint_actions):
        raise FieldError("No rule of this problem says what a wait changes. Drop wait.", "wait")
    return length


def _after_waiting(
    space: Space, action: Shift, old: Floats, new: Floats, length: int | None
) -> Floats:
    """The features of `action` after `length`, or else after the wait that `new` asks for."""
    asked = max(0.0, float(action.length(old, new))) if length is None else float(length)
    if asked == 0:
        return old[list(action.features)]
    return action.after(space.domains, old, np.array(asked))


def _nearest_combination(
    space: Space, action: JointAction, old: Floats, new: Floats, is_given: Bools
) -> Floats:
    """The combination with the given values that changes the fewest others, at the least cost.

    One that the rules allow comes first. If none has those values, the others stay.
    """
    features = list(action.features)
    if not differs(old[features], new[features]).any():
        return old[features]
    assert action.combinations is not None
    for options in (action.destinations(space.domains, old), action.combinations):
        fitting = options[~(differs(options, new[features]) & is_given[features]).any(axis=1)]
        if len(fitting):
            points = np.tile(old, (len(fitting), 1))
            points[:, features] = fitting
            changed = differs(old, points).sum(axis=1)
            return fitting[np.lexsort([space.cost(old[None], points), changed])[0]]
    return old[features]
