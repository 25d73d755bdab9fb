"""Hold the formula of a derived column to the values that the column has."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from recopt.data.derived import Derivation
from recopt.data.dtypes import can_store
from recopt.data.sampling import subsample
from recopt.data.schema import Schema
from recopt.errors import SpecError
from recopt.numerics import Bools, Floats
from recopt.spec.arguments import plain
from recopt.tolerances import (
    FLOAT32_DECIMAL_NOISE,
    FLOAT32_FORMULA_NOISE,
    FLOAT64_DECIMAL_NOISE,
    RULE_TOLERANCE,
)

_FEWEST_DIGITS, _MOST_DIGITS, _MOST_DECIMALS = 3, 6, 12
_MOST_ROWS = 20_000  # from which the precision is taken


def require_agreement(schema: Schema, data: Floats, index: pd.Index) -> None:
    """Raise `SpecError` if a derived column of `data` disagrees with its formula."""
    for derivation, differing in disagreements(schema, data, data):
        at = int(np.argmax(differing))
        raise SpecError(
            f"{derivation.rule!r} disagrees with `data` in {differing.sum():,} of {len(data):,} "
            f"rows. In row {plain(index[at])!r}, {example(schema, derivation, data[at])}, but the "
            f"column holds {float(data[at, derivation.position])!r}. Correct the formula or "
            "the column."
        )


def stale_rows(schema: Schema, rows: Floats, data: Floats, movable: Bools) -> dict[int, str]:
    """By position, the rows in which a derived column that can move is off its formula, and how.

    A column that is only rounded further than in `data` is not stale.
    """
    found: dict[int, str] = {}
    by_data = list(disagreements(schema, rows, data))
    if not by_data:
        return found
    by_own_digits = {each.position: off for each, off in disagreements(schema, rows, rows)}
    for derivation, differing in by_data:
        i = derivation.position
        if not movable[i] or i not in by_own_digits:
            continue
        for at in np.flatnonzero(differing & by_own_digits[i]).tolist():
            found.setdefault(
                at,
                f"{derivation.rule!r} disagrees with it: {example(schema, derivation, rows[at])}, "
                f"but the column holds {float(rows[at, i])!r}. Compute the column again.",
            )
    return found


def disagreements(schema: Schema, rows: Floats, data: Floats) -> Iterator[tuple[Derivation, Bools]]:
    """Each derived column that is off its formula by more than `data` rounds it; and where."""
    unrounded = rows.copy() if schema.derived else rows
    for i, derivation in schema.derived.items():
        feature, stored = derivation.feature, rows[:, i]
        # An operand that is derived itself may have been rounded before it was used, or not.
        from_stored, from_unrounded = derivation.computed(rows), derivation.computed(unrounded)
        is_known = np.isfinite(from_stored) & ~feature.is_stuck(stored)
        unrounded[:, i] = np.where(is_known, from_unrounded, stored)
        if feature.columns and (is_known & (from_stored != stored)).any():
            column = subsample(data[:, i], _MOST_ROWS)
            slack = precision(stored, column[~feature.is_stuck(column)], feature.scale)
            error = np.fmin(np.abs(from_stored - stored), np.abs(from_unrounded - stored))
            differing = is_known & (error > slack)
            if differing.any():
                yield derivation, differing


def example(schema: Schema, derivation: Derivation, row: Floats) -> str:
    """In words, what the formula gives for one row."""
    operands = ((name, schema.features[i].label(row[i])) for name, i in derivation.places.items())
    given = " and ".join(f"{name} = {value!r}" for name, value in operands)
    return f"the formula makes {float(derivation.computed(row))!r} of {given}"


def precision(values: Floats, column: Floats, scale: float) -> Floats:
    """Half of the last digit that `column` keeps, at each of `values`, and a little for noise."""
    column = np.unique(column)
    is_single = can_store(np.dtype(np.float32), column) and bool((column % 1).any())
    noise = np.abs(column) * (FLOAT32_DECIMAL_NOISE if is_single else FLOAT64_DECIMAL_NOISE)

    def is_unit(unit: Floats | float) -> bool:
        return bool((np.abs(np.rint(column / unit) * unit - column) <= noise).all())

    def first_digit(numbers: Floats) -> Floats:
        return 10.0 ** np.floor(np.log10(np.fmax(np.abs(numbers), 1e-290)))

    # The column may be rounded to a number of decimals (`unit`), or of leading digits (`share`).
    decimals = (10.0**-k for k in range(_MOST_DECIMALS + 1))
    shares = (10.0 ** (1 - k) for k in range(_FEWEST_DIGITS, _MOST_DIGITS + 1))
    unit = next(filter(is_unit, decimals), 0.0)
    share = next((share for share in shares if is_unit(share * first_digit(column))), 0.0)
    least = scale * (FLOAT32_FORMULA_NOISE if is_single else RULE_TOLERANCE)
    # A column of short numbers is not thereby rounded to its leading digits.
    by_digits = share * first_digit(values) if unit < 1 else 0.0
    noise = FLOAT32_FORMULA_NOISE * np.abs(values) * (unit < 1)
    return np.maximum(unit, by_digits) / 2 + noise + least
