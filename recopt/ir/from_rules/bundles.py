"""`Wait` and `Together` as ties: one added variable acts, and their features follow it."""

from dataclasses import dataclass

import numpy as np

from recopt.data.features import Kind
from recopt.ir.auxiliary import AuxiliaryVariables, plain_domain
from recopt.ir.constraints import at_least
from recopt.ir.terms import Change, Scaled, UnivariateTerm
from recopt.numerics import Bools, Floats, step_tolerance
from recopt.space.bundles import Combined, Waiting
from recopt.tolerances import ROUNDING


@dataclass(frozen=True, eq=False)
class _Chosen(Scaled):
    """`factor` times the change that combination k, counted from 1, makes to `member`."""

    member: int
    values: Floats

    @property
    def edges(self) -> Floats:
        return np.arange(len(self.values) + 2.0)

    def activity(self, old: Floats, values: Floats) -> Floats:
        chosen = np.append(np.nan, self.values)[np.nan_to_num(values).astype(np.int64)]
        return self.factor * np.nan_to_num(chosen - old[:, self.member, None])


@dataclass(frozen=True, eq=False)
class _OtherGaps(UnivariateTerm):
    """-1 for a combination that is not missing just what the row is."""

    bundle: Combined

    def activity(self, old: Floats, values: Floats) -> Floats:
        ours, theirs = np.isnan(old[:, self.bundle.features]), np.isnan(self.bundle.combinations)
        differ = np.column_stack([np.zeros(len(old)), ours @ ~theirs.T | ~ours @ theirs.T])
        return -np.take_along_axis(differ, np.nan_to_num(values).astype(np.int64), axis=1)


def add_bundles(auxiliary: AuxiliaryVariables) -> None:
    for wait in auxiliary.space.waits:
        length = auxiliary.add_variable(plain_domain(Kind.INTEGER, 0, wait.at_most))
        auxiliary.count_as(wait.features, length)
        for member in wait.features:
            _follow_wait(auxiliary, wait, member, length)
    for bundle in auxiliary.space.together:
        choice = auxiliary.add_variable(plain_domain(Kind.INTEGER, 0, len(bundle.combinations)))
        auxiliary.count_as(bundle.features, choice)
        auxiliary.formulas.append(at_least(0, _OtherGaps(choice, bundle)))
        for member, values in zip(bundle.features, bundle.combinations.T, strict=True):
            _follow_choice(auxiliary, _Chosen(choice, 1.0, member, values))


def _follow_wait(auxiliary: AuxiliaryVariables, wait: Waiting, member: int, length: int) -> None:
    def rises(old: Floats) -> Bools:
        return ~wait.schema.features[member].is_stuck(old[:, member])

    def slack(old: Floats) -> Floats:
        return step_tolerance(1.0, old[:, member], old[:, member])

    auxiliary.define_linear(member, [Change(member, -1.0), Change(length, 1.0)], rises, slack)


def _follow_choice(auxiliary: AuxiliaryVariables, chosen: _Chosen) -> None:
    member, largest = chosen.member, np.nan_to_num(np.abs(chosen.values)).max()

    def slack(old: Floats) -> Floats:
        return ROUNDING * (largest + np.abs(old[:, member]))

    terms = [Change(member, -1.0), chosen]
    auxiliary.define_linear(member, terms, lambda old: ~np.isnan(old[:, member]), slack)
