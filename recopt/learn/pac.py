"""The correction that carries a risk measured on held-out rows over to new rows.

By Hoeffding's inequality and a union bound over the 2**I labelings of a tree with I leaves, each
labeling's true risk is at most its risk on N fresh rows plus sqrt((I ln 2 - ln alpha) / (2N)),
with probability 1 - alpha.
"""

import math
from typing import Any

from recopt.errors import DataError, SpecError
from recopt.spec.arguments import checked_number, checked_share


def corrected_risk(
    max_risk: float, confidence: float, leaves: int, rows: int, remedy: str
) -> float:
    """The risk to hold `rows` fresh rows to, so that the true risk is at most `max_risk`."""
    spread = leaves * math.log(2) - math.log1p(-checked_share(confidence, "pac_confidence"))
    if max_risk**2 == 0:
        raise SpecError("No number of rows can promise a max_risk of 0 for new rows. Raise it.")
    needed = math.ceil(spread / (2 * max_risk**2))
    if rows < needed:
        raise DataError(
            f"Promising max_risk={max_risk:g} with pac_confidence={confidence:g} for a tree of "
            f"{leaves:,} leaves needs at least {needed} held-out rows, and there are {rows}. "
            f"{remedy}; or use a smaller tree or a higher max_risk."
        )
    return max(0.0, max_risk - math.sqrt(spread / (2 * rows)))


def checked_risk(value: Any) -> float:
    if not 0 <= checked_number(value, "max_risk") <= 1:
        raise SpecError(f"max_risk is a share of the rows, from 0 to 1, not {value!r}.")
    return float(value)
