"""`Link` as a tie: a follower's change is its push plus its own action."""

from dataclasses import dataclass, replace

import numpy as np

from recopt.data.features import Kind
from recopt.ir.auxiliary import AuxiliaryVariables, negated, plain_domain
from recopt.ir.constraints import Formula, all_of, any_of, at_least
from recopt.ir.terms import Change, Moved, Scaled, UnivariateTerm
from recopt.numerics import Bools, Floats

_AN_ACTION = 1e-6  # on a column of 0 and 1, less is rounding


@dataclass(frozen=True, eq=False)
class _Drift(UnivariateTerm):
    """-1 where a group goes `up` or `down` to a level at which `column` is as it was."""

    column: Floats
    up: bool
    down: bool

    def activity(self, old: Floats, values: Floats) -> Floats:
        before, after = (
            np.nan_to_num(v).astype(np.int64) for v in (old[:, self.variable, None], values)
        )
        goes = ((after > before) & self.up) | ((after < before) & self.down)
        return -1.0 * (goes & (self.column[after] == self.column[before]))


def add_links(auxiliary: AuxiliaryVariables) -> None:
    for follower in auxiliary.space.links.sources:
        _add_link(auxiliary, follower)


def _add_link(auxiliary: AuxiliaryVariables, follower: int) -> None:
    space, links, domain = auxiliary.space, auxiliary.space.links, auxiliary.space.domains[follower]
    column = links.follower_tables.get(follower)
    pushes = [Change(*link) for link in links.into(follower) if space.movable[link[0]]]
    unexplained = [Change(follower, 1.0, column), *negated(pushes)]

    def is_free(old: Floats) -> Bools:
        return ~domain.feature.is_stuck(old[:, follower])

    def slack(old: Floats) -> Floats:
        return links.tolerance(follower, old, old)

    if column is not None:
        is_explained = all_of(*auxiliary.zero(unexplained, is_free, slack))
        auxiliary.formulas.append(
            _column_link(auxiliary, follower, column, is_explained, unexplained)
        )
    elif domain.acts:
        limits = {"action_low": domain.action_low, "action_high": domain.action_high}
        own = auxiliary.add_variable(replace(plain_domain(), step=domain.step, **limits))  # type: ignore[arg-type]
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
    """A column does not say where its group is, so the group is not derived, only held.

    Its own action is what the links leave unexplained in the column, or else a drift of level.
    """
    domain = auxiliary.space.domains[group]
    idle = all_of(is_explained, at_least(0, _Drift(group, column, True, True)))
    if not domain.acts:
        auxiliary.count_as([group], None)
        return idle
    flag = auxiliary.add_variable(plain_domain(Kind.INTEGER, 0, 1))
    auxiliary.count_as([group], flag)
    may_rise, may_fall = domain.action_high > 0, domain.action_low < 0
    ways = [all_of(is_explained, at_least(0, _Drift(group, column, not may_rise, not may_fall)))]
    ways += [at_least(_AN_ACTION, *unexplained)] * may_rise
    ways += [at_least(_AN_ACTION, *negated(unexplained))] * may_fall
    return any_of(idle, all_of(at_least(1, Moved(flag, 1.0)), any_of(*ways)))
