"""The arguments that all verbs share, checked once."""

from dataclasses import dataclass
from numbers import Integral

from recopt.errors import SpecError
from recopt.results.journal import Journal
from recopt.spec.arguments import checked_amount, checked_choice, checked_count
from recopt.storage.pickling import stored


@stored
@dataclass(frozen=True)
class Options:
    """See `solve`. With `first_witness`, any action within the budget ends a row's search.

    A `journal` keeps each finished batch, and supplies those of an earlier run.
    """

    budget: float | None = None
    margin: float = 0.0
    time_limit: float = 10.0
    n_jobs: int | None = None
    random_state: int = 0
    on_error: str = "raise"
    progress: bool | None = None
    first_witness: bool = False
    journal: Journal | None = None

    def __post_init__(self) -> None:
        if self.budget is not None:
            checked_amount(self.budget, "budget", finite=False)
        checked_amount(self.margin, "margin")
        if checked_amount(self.time_limit, "time_limit", finite=False) == 0:
            raise SpecError("time_limit is seconds a row, and must be above 0.")
        if self.n_jobs is not None and (not isinstance(self.n_jobs, Integral) or self.n_jobs == 0):
            raise SpecError(
                f"n_jobs must be a number of threads, or -1 for all, not {self.n_jobs!r}."
            )
        checked_count(self.random_state, "random_state")
        checked_choice(self.on_error, ("raise", "record"), "on_error")
        checked_choice(self.progress, (None, True, False), "progress")
