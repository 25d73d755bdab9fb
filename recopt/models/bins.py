"""Where optbinning's `BinningProcess` tells values apart, from its fitted bins."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from recopt.models.own_code import own_code
from recopt.models.wrappers import is_kind
from recopt.space.numbers import Floats, above


def has_plain_bins(step: Any) -> bool:
    """Whether `step` is a `BinningProcess` that gives one value for each bin."""
    if not is_kind(step, "BinningProcess", library="optbinning"):
        return False
    return not any(
        own_code(each) or is_kind(each, "BasePWBinning", library="optbinning")
        for each in map(step.get_binned_variable, step.get_support(names=True).tolist())
    )


def binned_columns(step: Any, table: Any) -> dict[int, Any]:
    """The fitted binning of each column of `table` that `step` keeps, in its outputs' order."""
    names = step.get_support(names=True).tolist()
    by_name = isinstance(table, pd.DataFrame)
    positions = table.columns.get_indexer(names) if by_name else step.get_support(indices=True)
    return dict(zip(positions.tolist(), map(step.get_binned_variable, names), strict=True))


def bin_breaks(binning: Any) -> Floats:
    """The numbers at which a bin, a special code or a category starts or has just ended."""
    codes = binning.special_codes
    groups = list(codes.values()) if isinstance(codes, dict) else [codes]
    is_numerical = binning.dtype == "numerical"
    groups += [] if is_numerical else list(binning.splits)
    values = (value for group in groups for value in np.ravel(np.array(group, dtype=object)))
    singled_out = np.array([value for value in values if isinstance(value, Real)], np.float64)
    splits = np.asarray(binning.splits if is_numerical else [], dtype=np.float64)
    breaks = np.unique(np.concatenate([splits, singled_out, above(singled_out)]))
    return breaks[np.isfinite(breaks)]
