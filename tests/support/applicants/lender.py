"""One drawn problem, as recopt is told it and again as plain arithmetic over the model's answers.

The referee lists a grid, with both sides of every edge. So its least cost is never below the true
one: no bound may exceed it, and no row that it finds an action for is infeasible.
"""

import numpy as np

import recopt as ro
from tests.support.applicants import scorers
from tests.support.applicants.population import AMOUNTS, CODE, JOBS, Population, joined, take
from tests.support.charges import Charges
from tests.support.pipelines.columns import pick

_ROWS = 4
_LONGEST_WAIT = 6
_EVEN_VALUES = 12


class Lender:
    def __init__(self, seed):
        self.seed, rng = seed, np.random.default_rng([7, seed])
        np.random.seed(seed)  # for steps without a random_state
        self.kind = pick(rng, *scorers.KINDS)
        self.people = people = Population(rng, may_be_polars=self.kind not in scorers.NEED_PANDAS)
        self.scorer = self.kind(rng, people)
        self.seen = {
            name: values[~np.isnan(values) & ((values != CODE) | (name != "months"))]
            for name, values in people.data.items()
        }
        self._draw_rules(rng)
        self._draw_policy(rng)
        self.cost = pick(rng, ro.L1, ro.L1, ro.LInf, ro.MaxPercentileShift, ro.MaxPercentileShift)()
        self.rows = take(people.queries, np.flatnonzero(~self.accepts(people.queries))[:_ROWS])

    def __str__(self):
        people = self.people
        return (
            f"seed {self.seed}: {self.kind.__name__}, polars={people.is_polars}, job={people.job}, "
            f"code={self.code}, held out={people.is_held_out}, origin={people.origin}, "
            f"segments at {self.spare}, most a card={self.most_a_card}, {self.cost}, {self.rules}"
        )

    def _draw_rules(self, rng):
        people = self.people
        others = rng.permutation([name for name in people.data if name not in AMOUNTS]).tolist()
        amounts = pick(rng, ["income"], ["debt"], AMOUNTS, AMOUNTS)
        self.movable = [*amounts, *others[: 3 - len(amounts)]]
        fixed = [name for name in people.data if name not in [*self.movable, "job"]]
        fixed += [] if "job" in self.movable else people.job_columns
        self.rules = [*self.scorer.rules, ro.Immutable(*fixed)]
        self.code = pick(rng, "stated", "unstated") if people.has_code else None
        if self.code == "stated":
            self.rules.append(ro.Special("months", codes=[CODE]))
        self.waits = "months" in self.movable and rng.random() < 0.5
        if self.waits:
            self.rules.append(ro.Wait("months", at_most=_LONGEST_WAIT))
        self.has_ratio = rng.random() < 0.25
        if self.has_ratio:
            self.rules.append(ro.Derived("per_card", ro.new("debt") / ro.new("cards")))

    def _draw_policy(self, rng):
        """A cut-off, or one for each of two segments; and sometimes a limit on the debt a card."""
        train, model = self.people.train, self.scorer.model
        self.cutoffs, self.spare, self.most_a_card = (pick(rng, 0.47, 0.61), 0.76), None, None
        easy, hard = (ro.Accepts(model, ro.Probability(1, at_least=p)) for p in self.cutoffs)
        parts = [easy]
        if rng.random() < 0.25:
            self.spare = round(np.quantile(train["income"] - train["debt"], 0.6), 1)
            spare = ro.new("income") - ro.new("debt")
            parts = [ro.If(spare >= self.spare, then=easy), ro.If(spare < self.spare, then=hard)]
        if self.has_ratio and rng.random() < 0.4:
            self.most_a_card = round(np.median(train["debt"]) / 2, 1)
            parts.append(ro.AnyOf(ro.new("cards") == 0, ro.new("per_card") <= self.most_a_card))
        self.policy = ro.AllOf(*parts) if len(parts) > 1 else easy

    def problem(self):
        data = self.people.table(self.people.data)
        return ro.Problem(self.policy, data, rules=self.rules, cost=self.cost)

    def accepts(self, new, dtypes=None):
        cutoff, hard = self.cutoffs
        if self.spare is not None:
            cutoff = np.where(new["income"] - new["debt"] >= self.spare, cutoff, hard)
        chance = self.scorer.model.predict_proba(self.people.table(new, dtypes))[:, 1]
        accepted = chance.astype(float) >= cutoff
        if self.most_a_card is not None:
            per_card = new["debt"] / np.maximum(new["cards"], 1)
            accepted &= (new["cards"] == 0) | (per_card <= self.most_a_card)
        return accepted

    def allows(self, name, old, values):
        """Whether one feature of the row `old` may take each of `values`."""
        start, seen = old[name], self.seen[name]
        stays = (values == start) | (np.isnan(values) & np.isnan(start))
        if name not in self.movable or np.isnan(start) or (name == "months" and start == CODE):
            return stays
        low, high = min(start, seen.min()), max(start, seen.max())
        if name == "months" and self.waits:
            low, high = start, start + _LONGEST_WAIT
        if name == "cards" and self.has_ratio:
            low = max(low, 1)  # no action makes the ratio missing
        is_of_kind = (values % 1 == 0) | (name in AMOUNTS)
        return stays | ((low <= values) & (values <= high) & is_of_kind)

    def charge(self, old, new):
        def renamed(numbers):
            return {"c" if name == "job" else name: each for name, each in numbers.items()}

        return Charges(self.cost, renamed(self.seen), {"c": JOBS})(renamed(old), renamed(new))

    def optima(self):
        """For each row, the least cost of an accepted point of its grid."""
        olds = [take(self.rows, r) for r in range(len(self.rows["debt"]))]
        grids = [self._grid(old) for old in olds]
        ends = np.cumsum([len(grid["debt"]) for grid in grids])
        # By the manual, the operands of a `Derived` value are doubles in an action.
        dtypes = {"debt": np.float64} if self.has_ratio else None
        accepted = np.split(self.accepts(joined(grids), dtypes), ends[:-1])
        found = zip(olds, grids, accepted, strict=True)
        return [self.charge(old, grid)[ok].min(initial=np.inf) for old, grid, ok in found]

    def _grid(self, old):
        axes = []
        for name in old:
            values = self._amounts(name, old) if name in AMOUNTS else np.arange(20.0)
            values = np.unique(np.append(values, old[name]))
            axes.append(values[self.allows(name, old, values)])
        return dict(zip(old, (each.ravel() for each in np.meshgrid(*axes)), strict=True))

    def _amounts(self, name, old):
        edges = [*self.scorer.edges.get(name, ())]
        if self.spare is not None:
            edges.append(
                old["debt"] + self.spare if name == "income" else old["income"] - self.spare
            )
        if self.most_a_card is not None and name == "debt":
            edges += [self.most_a_card * cards for cards in range(1, 5)]
        # Trees compare in float32, so a side of an edge is a float32's spacing away.
        sides = [
            edge + side * np.spacing(np.float32(edge)) for edge in edges for side in (-1, 0, 1)
        ]
        even = np.linspace(self.seen[name].min(), self.seen[name].max(), _EVEN_VALUES)
        return self.people.stored(np.concatenate([sides, even, (even[[0, -1]] + old[name]) / 2]))
