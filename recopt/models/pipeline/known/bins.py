"""Where optbinning's `BinningProcess` tells values apart, from its fitted bins."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from recopt.models.calling.custom_code import own_code
from recopt.models.calling.wrappers import is_kind
from recopt.numerics import Floats, above
from recopt.spec.arguments import plain


def has_plain_bins(step: Any) -> bool:
    """Whether `step` is a `BinningProcess` that gives one value for each bin."""
    return is_kind(step, "BinningProcess", library="optbinning") and not unplain_bins(step)


def unplain_bins(process: Any) -> str | None:
    """In words, why the fitted bins do not say all that a `BinningProcess` does."""
    for name in process.get_support(names=True).tolist():
        binning = process.get_binned_variable(name)
        if is_kind(binning, "BasePWBinning", library="optbinning"):
            return f"the binning of {name!r} is piecewise, and not constant in each bin"
        if found := own_code(binning):
            return found
    return own_code(process)


def binned_columns(process: Any, table: Any) -> dict[int, Any]:
    """The fitted binning of each column of `table` that is kept, in the order of the outputs."""
    names = process.get_support(names=True).tolist()
    by_name = isinstance(table, pd.DataFrame)
    positions = table.columns.get_indexer(names) if by_name else process.get_support(indices=True)
    return dict(zip(positions.tolist(), map(process.get_binned_variable, names), strict=True))


def singled_out(binning: Any) -> list[Any]:
    """The special codes and the categories."""
    codes = binning.special_codes
    groups = list(codes.values()) if isinstance(codes, dict) else [codes]
    groups += [] if binning.dtype == "numerical" else list(binning.splits)
    values = (value for group in groups for value in np.ravel(np.array(group, dtype=object)))
    return list(dict.fromkeys(plain(value) for value in values if not pd.isna(value)))


def bin_breaks(binning: Any) -> Floats:
    """The numbers at which a bin, a special code or a category starts or has just ended."""
    points = np.array([each for each in singled_out(binning) if isinstance(each, Real)], np.float64)
    splits = np.asarray(binning.splits if binning.dtype == "numerical" else [], dtype=np.float64)
    breaks = np.unique(np.concatenate([splits, points, above(points)]))
    return breaks[np.isfinite(breaks)]
