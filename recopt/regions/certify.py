"""`certify`: a proof about every possible applicant in a region, or an example against it."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from recopt.audits.budgets import within_budget
from recopt.backends.base import TIME_LIMIT
from recopt.backends.threads import ThreadPool
from recopt.deadline import Deadline
from recopt.errors import SpecError, UnsupportedError
from recopt.models.pipeline.unread import remedy
from recopt.problem.confirming import assumed, unread_steps
from recopt.problem.problem import Problem, checked_problem
from recopt.spec.arguments import checked_amount
from recopt.storage.pickling import stored

if TYPE_CHECKING:
    from recopt.regions.proof import Proof

_MOST_UNSEARCHED = 100_000  # applicants, where the search cannot prove anything about a box
_WORDS = {
    "all": "Every possible applicant in the region is accepted or has recourse{within}.",
    "none": "No possible applicant in the region is accepted or has recourse{within}.",
    "some": "Some possible applicants in the region are accepted or have recourse{within}, and "
    "some do not.",
    "unknown": "It is not known whether the possible applicants in the region have "
    "recourse{within}.",
}


@stored
@dataclass(frozen=True, eq=False)
class Certificate:
    """What `certify` proved about a region.

    Attributes
    ----------
    verdict
        ``"all"``: everyone is accepted or has recourse. ``"none"``: nobody is or has. ``"some"``:
        both examples exist. ``"unknown"``: none of these was proved.
    with_recourse, without_recourse
        An applicant of each kind as a table of one row, confirmed by `solve`; or None.
    reason
        Why the verdict is unknown, or what a proof rests on; otherwise None.
    boxes, seconds
        How many parts of the region were examined, and how long that took.
    """

    verdict: Literal["all", "none", "some", "unknown"]
    with_recourse: pd.DataFrame | None
    without_recourse: pd.DataFrame | None
    budget: float | None
    reason: str | None
    boxes: int
    seconds: float

    def __repr__(self) -> str:
        return f"Certificate(verdict={self.verdict!r}, budget={self.budget!r})"

    def __str__(self) -> str:
        within = within_budget(self.budget)
        note = "" if self.reason is None else f" {self.reason[0].upper()}{self.reason[1:]}."
        return _WORDS[self.verdict].format(within=within) + note


def certify(
    problem: Problem,
    region: Mapping[Any, Any],
    *,
    budget: float | None = None,
    time_limit: float = 60,
) -> Certificate:
    """Decide whether all, none or some of the possible applicants in a region have recourse.

    Parameters
    ----------
    region
        ``{name: (low, high) or [values]}``. A range includes its ends. A feature that is left out
        takes any value that it may have in the problem's `data`. A column of a group may be named
        with its 0 or 1, or the group with its levels. If a `Derived` feature is named, only those
        applicants count whose formula gives such a value. A missing value is written as the first
        one in its column of `data` is.
    budget
        The most that an action may cost.
    time_limit
        Seconds for the whole region, apart from reading the model and compiling the search.
    """
    # These import numba.
    from recopt.backends.search.backend import region_obstacle
    from recopt.backends.search.oracle import ProofContext
    from recopt.regions.proof import Proof
    from recopt.regions.region import Region

    compiled = checked_problem(problem).compiled
    budget = None if budget is None else checked_amount(budget, "budget", finite=False)
    if checked_amount(time_limit, "time_limit", finite=False) == 0:
        raise SpecError("time_limit is in seconds, and must be above 0.")
    applicants = Region(compiled, region)
    obstacle = region_obstacle(applicants.compiled)
    is_large = bool(applicants.whole and applicants.count(applicants.whole) > _MOST_UNSEARCHED)
    if obstacle and is_large:
        raise UnsupportedError(
            f"certify rests on the search backend, which cannot be used: {obstacle}. Without it, "
            f"a region may have at most {_MOST_UNSEARCHED:,} applicants. List fewer values of "
            "each feature, or audit a sample of rows."
        )
    pool = ThreadPool()

    def clock() -> float:
        """It stands still while the search is being compiled."""
        return time.perf_counter() - pool.compiling

    started = clock()
    context = ProofContext(
        problem=problem,
        compiled=applicants.compiled,
        budget=None if budget == np.inf else budget,
        pool=pool,
        deadline=Deadline(time_limit, clock),
    )
    proof = Proof(context, applicants)
    unread = unread_steps(applicants.compiled)
    if is_large and unread:
        proof.sample()
        proof.undecided = remedy(unread)
    else:
        proof.run()
    if proof.is_complete and not proof.examples:
        raise SpecError(
            "The region is empty: the model can score no applicant in it, or no values of the "
            "other features give the Derived ones theirs. Widen the region."
        )
    verdict = _verdict(proof)
    tables = {kind: applicants.schema.decode(row[None]) for kind, row in proof.examples.items()}
    return Certificate(
        verdict=verdict,
        with_recourse=tables.get(True),
        without_recourse=tables.get(False),
        budget=budget,
        reason=_reason(proof, verdict),
        boxes=proof.boxes,
        seconds=clock() - started,
    )


def _verdict(proof: "Proof") -> Literal["all", "none", "some", "unknown"]:
    if proof.has_both_examples:
        return "some"
    if not proof.is_complete:
        return "unknown"
    return "all" if True in proof.examples else "none"


def _reason(proof: "Proof", verdict: str) -> str | None:
    """Why the verdict is unknown, or what a proof assumes."""
    if verdict == "unknown":
        return TIME_LIMIT if proof.context.seconds_left <= 0 else proof.undecided
    promises = assumed(proof.context.compiled)
    return f"the proof assumes {' and '.join(promises)}" if promises else None
