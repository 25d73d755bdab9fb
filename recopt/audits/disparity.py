"""Each group against a reference group: in approval, and in recourse and cost among the refused."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from recopt.audits.adjusting import Controls, adjusted_gap
from recopt.audits.grouping import Grouping, Groups, columns_of
from recopt.audits.guarantees import shares
from recopt.audits.two_samples import Count, Gap, gap_in_shares, holm, rank_test
from recopt.errors import SpecError
from recopt.numerics import Bools, Floats, Ints
from recopt.spec.arguments import plain

LEAST_ROWS = 5  # in each of two groups, for a comparison
_MOST_GROUPS_NAMED = 12


@dataclass(frozen=True)
class Population:
    """What is known of each row. Costs have two bounds, and are infinite without recourse.

    A row that is neither `accepted` nor `refused` could not be read, and is left out.
    """

    groups: Groups
    accepted: Bools
    refused: Bools
    has_recourse: Bools
    undecided: Bools
    costs: tuple[Floats, Floats] | None
    weights: Floats


def disparity_table(
    people: Population, reference: Any, controls: list[pd.Series], confidence: float
) -> pd.DataFrame:
    """The table of `Audit.disparity`, which documents its columns."""
    groups = people.groups
    refused = people.refused
    readable = people.accepted | refused

    def weight(rows: Bools) -> Floats:
        return groups.total(rows, people.weights)

    base = _reference_position(groups.index, reference, weight(readable))
    approval, _ = shares(weight(people.accepted), 0, weight(readable))
    recourse, recourse_high = shares(
        weight(people.has_recourse), weight(people.undecided), weight(refused)
    )
    adjusted_for = Controls.of(controls)
    of_all = _Pairs(people, readable, base, adjusted_for, confidence)
    of_refused = _Pairs(people, refused, base, adjusted_for, confidence)
    approval_gaps = of_all.gaps(people.accepted, people.accepted)
    recourse_gaps = of_refused.gaps(people.has_recourse, people.has_recourse | people.undecided)
    columns = {
        "reference": np.arange(len(groups.index)) == base,
        "rows": groups.total(readable),
        "approval": approval,
        "approval_ratio": approval / (approval[base] or np.nan),
        **{f"approval_{name}": values for name, values in approval_gaps.items()},
        "refused": groups.total(refused),
        "undecided": groups.total(people.undecided),
        "recourse": recourse,
        "recourse_high": recourse_high,
        **recourse_gaps,
    }
    if people.costs is not None:
        columns["burden_p_value"] = of_refused.rank_tests(*people.costs)
    columns["note"] = [
        of_all.note(k, approval_gaps["p_value"][k], "rows")
        or of_refused.note(k, recourse_gaps["p_value"][k], "refused rows")
        for k in range(len(groups.index))
    ]
    return pd.DataFrame(columns, index=groups.index)


def require_comparable(by: Grouping | None, groups: Groups, controls: list[pd.Series]) -> None:
    """Refuse fewer than two groups, and a control that only repeats the groups."""
    if by is None:
        raise SpecError("This audit has no groups to compare. Audit again with by=, such as 'sex'.")
    if len(groups.index) < 2:
        found = f"only {_listed(groups.index)}" if len(groups.index) else "no rows"
        raise SpecError(
            f"disparity compares two or more groups, but this audit has {found}. Audit rows of "
            "several groups."
        )
    groupings = [groups.codes, *(_codes(column) for column in columns_of(by))]
    for control in controls:
        codes = _codes(control)
        # Codes are numbered in order of appearance, so equal partitions have equal codes.
        if codes.any() and any(np.array_equal(codes, _codes(each)) for each in groupings):
            name = "A control" if control.name is None else f"The control {control.name!r}"
            raise SpecError(
                f"{name} divides the rows just as `by` does, so no rows of different groups are "
                "alike in it. Leave it out of controls."
            )


class _Pairs:
    """Compares each group with the reference group, among some of the rows."""

    def __init__(
        self, people: Population, among: Bools, base: int, controls: Controls, confidence: float
    ):
        self._weights = people.weights
        self._base = base
        self._controls = controls
        self._confidence = confidence
        counted = among & (people.weights > 0)
        positions = np.flatnonzero(counted)
        by_group = positions[np.argsort(people.groups.codes[positions], kind="stable")]
        self._members = np.split(by_group, np.cumsum(people.groups.total(counted))[:-1])

    def gaps(self, proved: Bools, possible: Bools) -> dict[str, Floats]:
        """The columns of `Gap`, for an outcome that is `proved` or at least `possible`."""
        gaps = [Gap()] * len(self._members)
        if len(self._members[self._base]):
            gaps[self._base] = Gap(difference=0.0)
        for k in self._comparable():
            if self._is_plain(k):
                own, base = (
                    Count(int(proved[rows].sum()), int(possible[rows].sum()), len(rows))
                    for rows in (self._members[k], self._members[self._base])
                )
                gaps[k] = gap_in_shares(own, base, self._confidence)
            else:
                rows, _ = self._pair(k)
                low, high = proved[rows].astype(float), possible[rows].astype(float)
                gaps[k] = self._adjusted(k, low, high, is_binary=True)
        columns = dict(zip(Gap._fields, np.array(gaps).T, strict=True))
        return columns | {"p_value": holm(columns["p_value"])}

    def rank_tests(self, low: Floats, high: Floats) -> Floats:
        """The p-value of each group's values, which lie between `low` and `high`."""
        p_values = np.full(len(self._members), np.nan)
        for k in self._comparable():
            rows, in_group = self._pair(k)
            if self._is_plain(k):
                p_values[k] = rank_test(low[rows], high[rows], in_group)
            else:
                least = _share_below(low[rows], high[rows])
                most = _share_below(high[rows], low[rows])
                p_values[k] = self._adjusted(k, least, most, is_binary=False).p_value
        return holm(p_values)

    def note(self, k: int, p_value: float, rows: str) -> str:
        """Why group `k` has no p-value; empty if it has one, or is the reference group."""
        if k == self._base or not np.isnan(p_value):
            return ""
        if len(self._members[k]) < LEAST_ROWS:
            return f"too few to say: fewer than {LEAST_ROWS} {rows}"
        if len(self._members[self._base]) < LEAST_ROWS:
            return f"too few to say: the reference group has fewer than {LEAST_ROWS} {rows}"
        if self._controls:
            return f"too few to say: hardly any {rows} match the reference group's in the controls"
        return f"too few to say: a few {rows} carry nearly all of the weight"

    def _comparable(self) -> list[int]:
        large = [k for k, rows in enumerate(self._members) if len(rows) >= LEAST_ROWS]
        if self._base not in large:
            return []
        return [k for k in large if k != self._base]

    def _is_plain(self, k: int) -> bool:
        """Whether counts suffice: there is no control, and each group's rows weigh the same."""
        pair = (self._members[k], self._members[self._base])
        return not self._controls and all(np.ptp(self._weights[rows]) == 0 for rows in pair)

    def _pair(self, k: int) -> tuple[Ints, Bools]:
        """The rows of group `k` and of the reference group, and which of them are in the first."""
        rows = np.concatenate([self._members[k], self._members[self._base]])
        return rows, np.arange(len(rows)) < len(self._members[k])

    def _adjusted(self, k: int, low: Floats, high: Floats, *, is_binary: bool) -> Gap:
        rows, in_group = self._pair(k)
        weights = self._weights[rows]
        # How heavily a whole group is weighted says nothing about its own share.
        weights[in_group] /= weights[in_group].mean()
        weights[~in_group] /= weights[~in_group].mean()
        controls = self._controls.take(rows)
        return adjusted_gap(
            low, high, in_group, controls, weights, self._confidence, is_binary=is_binary
        )


def _share_below(values: Floats, others: Floats) -> Floats:
    """For each value, the share of `others` that are below it. A tie counts half."""
    ordered = np.sort(others)
    below = np.searchsorted(ordered, values, "left")
    not_above = np.searchsorted(ordered, values, "right")
    return (below + not_above) / (2 * len(others))


def _reference_position(index: pd.Index, reference: Any, sizes: Floats) -> int:
    if reference is None:
        return int(np.argmax(sizes))
    for k, name in enumerate(index):
        if _as_key(name) == _as_key(reference):
            return k
    raise SpecError(
        f"reference={reference!r} is not a group with rows in this audit. Name one of "
        f"{_listed(index)}."
    )


def _as_key(name: Any) -> list[Any]:
    """A group's value in each grouping column. All kinds of missing value become None."""
    values = name if isinstance(name, tuple | list | np.ndarray) else [name]
    return [None if pd.isna(value) is True else value for value in values]


def _listed(index: pd.Index) -> str:
    names = [
        tuple(map(plain, name)) if isinstance(name, tuple) else plain(name)
        for name in index[:_MOST_GROUPS_NAMED]
    ]
    return ", ".join(map(repr, names)) + (", ..." if len(index) > len(names) else "")


def _codes(values: Any) -> Ints:
    return pd.factorize(values, use_na_sentinel=False)[0]
