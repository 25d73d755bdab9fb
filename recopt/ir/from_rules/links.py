"""`Link` as constraints: a follower's change is what its links add, plus its own action."""

from dataclasses import dataclass, replace

import numpy as np

from recopt.data.features import Kind
from recopt.ir.auxiliary import AuxiliaryVariables, negated, plain_domain
from recopt.ir.constraints import Formula, all_of, any_of, at_least
from recopt.ir.terms import Change, Moved, Scaled, UnivariateTerm
from recopt.numerics import Bools, Floats
from recopt.tolerances import LEAST_COLUMN_ACTION


@dataclass(frozen=True, eq=False)
class _LevelChange(UnivariateTerm):
    """-1 where a group goes `up` or `down` to a level at which `column` is as it was."""

    column: Floats
    up: bool
    down: bool

    def activity(self, old: Floats, values: Floats) -> Floats:
        before = np.nan_to_num(old[:, self.variable, None]).astype(np.int64)
        after = np.nan_to_num(values).astype(np.int64)
        goes = ((after > before) & self.up) | ((after < before) & self.down)
        return -1.0 * (goes & (self.column[after] == self.column[before]))


def add_links(auxiliary: AuxiliaryVariables) -> None:
    """Add the variables and equations of every follower."""
    for follower in auxiliary.space.followers:
        _add_link(auxiliary, follower)


def _add_link(auxiliary: AuxiliaryVariables, follower: int) -> None:
    """A follower that can act gets a variable for its own action. Any other is itself derived."""
    space = auxiliary.space
    domain, column = space.domains[follower], space.follower_columns.get(follower)
    pushes = [
        Change(source, rate, table)
        for source, rate, table in space.pushes(follower)
        if space.movable[source]
    ]
    unexplained = [Change(follower, 1.0, column), *negated(pushes)]

    def is_free(old: Floats) -> Bools:
        return ~domain.feature.is_stuck(old[:, follower])

    def slack(old: Floats) -> Floats:
        return space.links.tolerance(follower, old, old)

    if column is not None:
        is_explained = all_of(*auxiliary.zero(unexplained, is_free, slack))
        auxiliary.formulas.append(
            _column_link(auxiliary, follower, column, is_explained, unexplained)
        )
    elif domain.acts:
        own_domain = replace(
            plain_domain(),
            step=domain.step,
            action_low=domain.action_low,
            action_high=domain.action_high,
        )
        own = auxiliary.add_variable(own_domain)
        auxiliary.define_linear(own, [*unexplained, Change(own, -1.0)], is_free, slack)
        auxiliary.count_as([follower], own)
    else:
        auxiliary.define_linear(follower, negated(unexplained), is_free, slack)
        auxiliary.count_as([follower], None)


def _column_link(
    auxiliary: AuxiliaryVariables,
    group: int,
    column: Floats,
    is_explained: Formula,
    unexplained: list[Scaled],
) -> Formula:
    """The formula for a group of which links move one column.

    The column's value does not determine the level, so the group is constrained and not derived.
    It has an own action if the links leave some of the column's change `unexplained`, or if it
    changes level while the column stays. A 0/1 variable counts that action.
    """
    domain = auxiliary.space.domains[group]
    idle = all_of(is_explained, at_least(0, _LevelChange(group, column, up=True, down=True)))
    if not domain.acts:
        auxiliary.count_as([group], None)
        return idle
    flag = auxiliary.add_variable(plain_domain(Kind.INTEGER, 0, 1))
    auxiliary.count_as([group], flag)
    may_rise, may_fall = domain.action_high > 0, domain.action_low < 0
    forbidden_change = _LevelChange(group, column, up=not may_rise, down=not may_fall)
    disjuncts = [all_of(is_explained, at_least(0, forbidden_change))]
    if may_rise:
        disjuncts.append(at_least(LEAST_COLUMN_ACTION, *unexplained))
    if may_fall:
        disjuncts.append(at_least(LEAST_COLUMN_ACTION, *negated(unexplained)))
    return any_of(idle, all_of(at_least(1, Moved(flag, 1.0)), any_of(*disjuncts)))
