"""A points table whose bins were checked to fit together."""

import re
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from recopt.errors import DataError
from recopt.models.files.points.bins import PointsBin, bins_of
from recopt.models.files.points.labels import Level
from recopt.models.files.points.rows import LineError, PointsRow, PointsRows, read_rows

_TOAD_FILL = -1.0  # what toad puts in place of a missing number that has no bin
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_DATE = re.compile(rf"\d+-{_MONTH}(-\d+)?|{_MONTH}-\d+|\d+([-/.])\d+\2\d+( 00:00:00)?")


class PointsCard(NamedTuple):
    """The score is `base` plus the points of one bin of each variable."""

    variables: dict[str, list[PointsBin]]
    base: float


def read_card(content: bytes, name: str) -> PointsCard:
    try:
        return _checked_card(read_rows(content, name))
    except LineError as error:
        raise DataError(f"{name}, {error}") from None


def _checked_card(table: PointsRows) -> PointsCard:
    variables = {name: bins_of(rows, table.has_toad_header) for name, rows in table.bins.items()}
    every = [each for bins in variables.values() for each in bins]
    # The libraries give every number a bin, so in their tables an end that is missing was lost.
    is_unbounded = any(span.low == -np.inf for each in every for span in each.ranges)
    for bins in variables.values():
        _require_no_shared_level(bins)
        _require_fitting_ranges(bins, is_unbounded)
        if any(each.is_else for each in bins):
            _require_intact_levels(bins, table)
        elif table.has_toad_header:
            _place_missing_as_toad_does(bins)
    _require_base(table)
    _require_unused([each.row for each in every if each.is_special])
    variables = {
        name: [each for each in bins if not each.is_special] for name, bins in variables.items()
    }
    return PointsCard(variables, table.base or 0.0)


def _require_no_shared_level(bins: list[PointsBin]) -> None:
    owners: dict[str, PointsRow] = {}
    labels: dict[str, PointsRow] = {}
    for each in bins:
        row = each.row
        if (first := labels.setdefault(row.label, row)) is not row:
            raise LineError(
                row.line,
                f"the variable {row.variable!r} has the bin {row.label!r} again, as in line "
                f"{first.line}. List each variable and each bin once.",
            )
        taken = sorted(map(_shown, each.levels))
        if each.takes_missing:
            taken.append("a missing value")
        if each.is_else:
            taken.append("all other values")
        for what in taken:
            if (first := owners.setdefault(what, row)) is not row:
                raise _overlap(first, row, what)


def _shown(level: Level) -> str:
    return repr(level) if isinstance(level, str) else repr(level + 0.0).removesuffix(".0")


def _overlap(one: PointsRow, other: PointsRow, what: str) -> LineError:
    first, last = sorted([one, other])
    return LineError(
        last.line,
        f"the bin {last.label!r} of {last.variable!r} overlaps {first.label!r} in line "
        f"{first.line}: both take {what}. List each variable once, and give each value one bin.",
    )


def _require_fitting_ranges(bins: list[PointsBin], is_unbounded: bool) -> None:
    spans = [(span, each.row) for each in bins for span in each.ranges]
    spans.sort(key=lambda pair: (pair[0].low, not pair[0].has_low))
    for span, row in spans:
        if span.low > span.high or (span.low == span.high and not (span.has_low and span.has_high)):
            raise LineError(
                row.line,
                f"the bin {row.label!r} of {row.variable!r} takes no value. If its edges were "
                "rounded, export them with more digits, as with optbinning's fit(show_digits=8).",
            )
    gaps = []
    for (lower, lower_row), (upper, row) in pairwise(spans):
        touches = lower.high == upper.low
        if lower.high > upper.low or (touches and lower.has_high and upper.has_low):
            raise _overlap(lower_row, row, f"values at or just above {_shown(upper.low)}")
        if not touches:
            gaps.append((row, f"the values between {_shown(lower.high)} and {_shown(upper.low)}"))
        elif not (lower.has_high or upper.has_low or _is_level(upper.low, bins)):
            gaps.append((row, f"the value {_shown(upper.low)}"))
    if spans and is_unbounded:
        (lowest, lowest_row), (highest, highest_row) = spans[0], spans[-1]
        if lowest.low > -np.inf:
            gaps.append((lowest_row, f"the values below {_shown(lowest.low)}"))
        if highest.high < np.inf:
            gaps.append((highest_row, f"the values above {_shown(highest.high)}"))
    if gaps and not any(each.is_else for each in bins):
        row, what = gaps[0]
        raise LineError(
            row.line,
            f"a bin of {row.variable!r} is missing beside {row.label!r}: none takes {what}. Add "
            "it, or correct the edges.",
        )


def _is_level(value: float, bins: list[PointsBin]) -> bool:
    return any(value in each.levels for each in bins)


def _require_intact_levels(bins: list[PointsBin], table: PointsRows) -> None:
    """Beside an "else" bin, the values of a garbled level would get other points unnoticed."""
    for each in bins:
        row = each.row
        if _DATE.fullmatch(row.label):
            raise LineError(
                row.line,
                f"the bin {row.label!r} may be one that a spreadsheet has made a date of. Type it "
                f"again as text; if the level is a date, write [{row.label!r}], and the others so.",
            )
        if not table.encoding.is_sure(row.label):
            raise LineError(
                row.line,
                f"the file is not UTF-8, so {row.label!r} may be misread. Save it as UTF-8.",
            )


def _place_missing_as_toad_does(bins: list[PointsBin]) -> None:
    if any(each.takes_missing for each in bins):
        return
    for each in bins:
        if "~" in each.row.label:
            each.takes_missing = any(span.low <= _TOAD_FILL < span.high for span in each.ranges)


def _require_base(table: PointsRows) -> None:
    """optbinning's `intercept_based` takes the least points off each variable, and omits them."""
    variables = list(table.bins.values())
    is_optbinning = all(any(row.label == "Missing" for row in rows) for rows in variables)
    starts_at_zero = all(min(row.points for row in rows) == 0 for rows in variables)
    if table.base is None and is_optbinning and starts_at_zero:
        raise LineError(
            variables[0][0].line,
            "each variable's least points are 0, as under optbinning's intercept_based, whose "
            "table leaves the intercept out. Add a row with the variable basepoints, an empty bin, "
            "and the card's intercept_ as its points, or 0 if there is none.",
        )


def _require_unused(special_rows: list[PointsRow]) -> None:
    """optbinning writes a row "Special" whether or not a variable has special codes.

    Only its count tells, since by default it has the same points in both cases.
    """
    for row in special_rows:
        if row.size != 0:  # NaN too
            remedy = (
                "Write its special codes in that cell, as in [-9 -8], or delete the row if it has "
                "none."
            )
            if np.isnan(row.size):
                remedy += (
                    " Or export table(style='detailed'), which shows the rows that are unused."
                )
            raise LineError(
                row.line,
                f"the table does not say which values of {row.variable!r} are 'Special'. {remedy}",
            )
