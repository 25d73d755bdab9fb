"""Find where a saved audit contradicts itself."""

from typing import Any

import numpy as np
import pandas as pd

from recopt.audits.figures import Figures
from recopt.numerics import Bools, cost_cutoff_for, optimality_gap
from recopt.results.answers import Status
from recopt.results.plain_json import jsonable
from recopt.tolerances import OPTIMALITY_TOLERANCE, SAVED_FIGURE_TOLERANCE

_RANGES = ("ratio", "ratio_refused", "interval", "gap", "gap_interval")


def summary_of(audit: Figures) -> dict[str, Any]:
    """The figures that a record states above its rows."""
    summary = {"counts": audit.counts, "immovable": audit.immovable}
    summary |= {name: getattr(audit, name)._asdict() for name in _RANGES}
    if audit.failed is not None:
        summary["refusals"] = audit.refusals.to_dict("index")
    if audit.tier is not None:
        summary["tiers"] = audit.tier_counts
    if audit.by is not None:
        counts = audit.groups[[str(status) for status in Status]].to_numpy().tolist()
        summary["group_counts"] = sorted(line for line in counts if any(line))
    return jsonable(summary)


def summary_contradiction(stated: dict[str, Any], audit: Figures) -> str | None:
    """In words, the first `stated` figure that a recount of the rows does not give; else None."""
    recounted = summary_of(audit)
    for name in dict.fromkeys(["counts", "ratio", *stated]):
        if not _agree(stated[name], recounted.get(name)):
            return f"its summary has {name} {stated[name]}, and its rows give {recounted.get(name)}"
    return None


def row_contradiction(
    rows: pd.DataFrame, budget: float | None, failed: pd.DataFrame | None, unreadable: Bools
) -> str | None:
    """In words, the first row whose status does not go with its cost, bound or witness."""
    status = rows["status"].to_numpy()
    cost = rows["cost"].to_numpy()
    bound = rows["lower_bound"].to_numpy()
    has_witness = rows["witness"].notna().to_numpy()
    accepted = status == Status.ACCEPTED
    optimal = status == Status.OPTIMAL
    infeasible = status == Status.INFEASIBLE
    acts = optimal | (status == Status.FEASIBLE)
    widest_gap = 2 * np.maximum(optimality_gap(cost), OPTIMALITY_TOLERANCE)
    with np.errstate(invalid="ignore"):
        faults: dict[str, Bools] = {
            "has no witness": acts & ~has_witness,
            "has a witness": ~acts & has_witness,
            "has a cost other than 0": accepted & ((cost != 0) | (bound > 0)),
            "has no cost": acts & ~(np.isfinite(cost) & (cost >= 0)),
            "has a cost": ~acts & ~accepted & np.isfinite(cost),
            "costs more than the budget": acts & (cost > cost_cutoff_for(budget)),
            "costs less than its lower bound": acts & (bound > cost + widest_gap),
            "has a lower bound short of its cost": optimal & ~(cost - bound <= widest_gap),
            "has a lower bound below the budget": infeasible & (bound < (budget or 0)),
            "has a finite lower bound": infeasible & np.isfinite(bound) & (budget is None),
            "is marked as immovable": ~infeasible & rows["immovable"].to_numpy(),
            "is marked as unreadable": unreadable & (status != Status.UNKNOWN),
        }
    if "tier" in rows:
        faults["has a tier"] = ~accepted & rows["tier"].notna().to_numpy()
    if failed is not None:
        faults["fails a condition"] = accepted & failed.to_numpy().any(axis=1)
    for words, is_at_fault in faults.items():
        if is_at_fault.any():
            position = int(is_at_fault.argmax())
            label = rows.index.tolist()[position]
            return f"row {label!r} is {status[position]} but {words}"
    return None


def _agree(stated: Any, recounted: Any) -> bool:
    if isinstance(stated, dict) and isinstance(recounted, dict):
        has_same_keys = stated.keys() == recounted.keys()
        return has_same_keys and all(_agree(stated[key], recounted[key]) for key in stated)
    if isinstance(stated, float) and isinstance(recounted, float):
        return abs(stated - recounted) <= SAVED_FIGURE_TOLERANCE
    return bool(stated == recounted)
