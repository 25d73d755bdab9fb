"""What a fitted DEAR can tell about the dependencies that it learned."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd

from recopt.backends.dear.settings import checked_direct
from recopt.backends.heuristics.base import Learner, unlimited_task
from recopt.backends.heuristics.needs import gradient_obstacle
from recopt.backends.heuristics.state import HeuristicState
from recopt.data.writeback import rewritten
from recopt.errors import DataError, SpecError, UnsupportedError
from recopt.numerics import Floats
from recopt.problem.problem import Problem, checked_problem
from recopt.problem.query import read_query
from recopt.results.answers import Status
from recopt.results.solutions import Solutions
from recopt.space.space import Space
from recopt.spec.arguments import Name

if TYPE_CHECKING:
    from recopt.backends.dear.mechanism import Mechanism

DirectAction: TypeAlias = Mapping[Name, Any] | pd.DataFrame


class Learned(Learner):
    """The methods of `DEAR` that inspect it. An `action` maps direct features to new values."""

    distance_weight: float
    _mechanism: Mechanism | None = None

    def follow(self, problem: Problem, X: Any, action: DirectAction) -> pd.DataFrame:
        """The rows after an action and all that follows from it, within the problem's rules."""
        mechanism, space, frame, old = self._read(problem, X)
        k, acted = _acted(mechanism, space, old, action)
        new = mechanism.points(space, old, acted, np.full(len(old), k))
        return rewritten(space.schema, frame, old, new)

    def closed_form(self, problem: Problem, X: Any, direct: Any = None) -> pd.DataFrame:
        """Proposition 2's action on one direct set: each row's new values, which `follow` takes.

        It is one first-order step, rounded onto the rules about single features, so the model may
        still refuse where it leads. An accepted row keeps its values. `direct` is a name or a list
        of names, and may be left out if there is only one set.
        """
        mechanism, space, frame, old = self._read(problem, X)
        query = read_query(problem.compiled, frame)
        why = gradient_obstacle(query.compiled)
        if why is not None:
            raise UnsupportedError(f"DEAR's closed form cannot be used: {why}. Use solve.")
        from recopt.backends.dear.gradient import proposition_2

        sets = checked_direct(direct) or ((),)
        if len(sets) > 1 or (direct is None and len(mechanism.sets) > 1):
            raise SpecError("closed_form acts on one set. Name it: direct='a' or ['a', 'b'].")
        k = _smallest_set_with(mechanism, space, sets[0], "direct")
        new = old.copy()
        at = np.flatnonzero(query.refused)
        if len(at):
            state = HeuristicState(unlimited_task(problem, query, at))
            new[at] = proposition_2(state, mechanism, k, self.distance_weight)
        columns = {}
        for i in mechanism.sets[k]:
            feature = space.schema.features[i]
            values = space.domains[i].project(old[:, i], new[:, i])
            columns[feature.name] = list(map(feature.label, values))
        return pd.DataFrame(columns, frame.index)

    def elasticities(self, problem: Problem, X: Any) -> pd.DataFrame:
        """How much each feature (columns) moves for one unit of each direct one (index).

        These are the decoder's derivatives, averaged over `X`, before any rule. An ordinal counts
        in ranks; a category has an entry ``name=level`` for each level's probability. With several
        sets that are not single features, the index also names the set.
        """
        mechanism, space, _, rows = self._read(problem, X)
        from recopt.backends.dear.diagnostics import elasticities

        owner = mechanism.coordinates.owner
        names = []
        for i, level in zip(owner, mechanism.coordinates.level, strict=True):
            feature = space.schema.features[i]
            names.append(feature.name if level < 0 else f"{feature.name}={feature.label(level)}")
        lines = {}
        for k, direct_set in enumerate(mechanism.sets):
            for column in np.flatnonzero(np.isin(owner, direct_set)).tolist():
                by_row = elasticities(mechanism, space, rows, k, column)
                lines[_set_name(space, direct_set), names[column]] = by_row.mean(axis=0)
        index = pd.MultiIndex.from_tuples(lines, names=["set", "direct"])
        table = pd.DataFrame(list(lines.values()), index, names)
        is_plain = len(mechanism.sets) == 1 or max(map(len, mechanism.sets)) == 1
        return table.droplevel("set") if is_plain else table

    def entanglement(self, problem: Problem, X: Any) -> pd.DataFrame:
        """Rows by direct sets: the mean size of the decoder's mixed second derivatives.

        It is 0 where an action has the same effect whatever the row's code is.
        """
        mechanism, space, frame, rows = self._read(problem, X)
        from recopt.backends.dear.diagnostics import entanglement

        names = [_set_name(space, direct_set) for direct_set in mechanism.sets]
        sizes = {name: entanglement(mechanism, space, rows, k) for k, name in enumerate(names)}
        return pd.DataFrame(sizes, frame.index)

    def cost_split(self, problem: Problem, X: Any, action: DirectAction) -> pd.DataFrame:
        """Proposition 1's first-order costs of an action, as squares on min-max scaled features.

        `direct` and `indirect` are the proposition's two terms. `elasticity` is the indirect cost
        with the code held still, as in the search; `entanglement` is that of the code's drift.
        """
        mechanism, space, frame, old = self._read(problem, X)
        from recopt.backends.dear.diagnostics import jacobian_costs

        k, acted = _acted(mechanism, space, old, action)
        return pd.DataFrame(jacobian_costs(mechanism, space, old, acted, k), frame.index)

    def plot_entanglement(self, problem: Problem, X: Any, ax: Any = None) -> Any:
        """A box plot of `entanglement`, like the paper's figure 4. Returns the Axes."""
        from recopt.report.methods import plot_boxes

        sizes = {name: each.to_numpy() for name, each in self.entanglement(problem, X).items()}
        return plot_boxes(sizes, "entanglement cost", ax)

    @staticmethod
    def plot_cost_split(solutions: Solutions, ax: Any = None) -> Any:
        """A box plot of direct and indirect costs, like the paper's figure 5. Returns the Axes."""
        from recopt.report.methods import plot_cost_split

        acted = (solutions.status == Status.FEASIBLE) | (solutions.status == Status.OPTIMAL)
        table = solutions[acted].to_frame()
        return plot_cost_split(
            table["direct_cost"].to_numpy(), table["indirect_cost"].to_numpy(), ax
        )

    def _fitted(self) -> Mechanism:
        if self._mechanism is None:
            raise SpecError(
                "This DEAR has learned nothing. Call fit(problem) on a problem with a feature "
                "that may be acted on."
            )
        return self._mechanism

    def _read(self, problem: Problem, X: Any) -> tuple[Mechanism, Space, pd.DataFrame, Floats]:
        """The fitted mechanism, the space for `X`, and `X` as a table and as encoded rows."""
        mechanism = self._fitted()
        frame = checked_problem(problem).compiled.frame(X)
        space = problem.compiled.widened(frame).space
        self._require_same_features(space)
        if len(frame) == 0:
            raise DataError("X has no rows. Pass at least one.")
        return mechanism, space, frame, space.schema.encode(frame)


def _set_name(space: Space, direct_set: tuple[int, ...]) -> Name:
    names = [space.schema.features[i].name for i in direct_set]
    return names[0] if len(names) == 1 else " + ".join(map(str, names))


def _acted(mechanism: Mechanism, space: Space, old: Floats, action: Any) -> tuple[int, Floats]:
    """The smallest direct set that has an action's features, and the rows with the new values."""
    if isinstance(action, pd.DataFrame):
        action = dict(action.items())
    if not isinstance(action, Mapping) or not action:
        raise SpecError(f"action must be {{feature name: new values}}, not {action!r}.")
    acted = old.copy()
    for name, values in action.items():
        i = space.schema.position(name, "action")
        labels = list(values) if np.ndim(values) else [values]
        if len(labels) not in (1, len(old)):
            raise DataError(f"action has {len(labels):,} values of {name!r} for {len(old):,} rows.")
        feature = space.schema.features[i]
        new = np.array([np.nan if pd.isna(v) else feature.value_of(v, "action") for v in labels])
        acted[:, i] = np.where(np.isnan(new) | feature.is_stuck(old[:, i]), old[:, i], new)
    return _smallest_set_with(mechanism, space, list(action), "action"), acted


def _smallest_set_with(mechanism: Mechanism, space: Space, names: Sequence[Name], what: str) -> int:
    """The smallest direct set that has these features."""
    named = {space.schema.position(name, what) for name in names}
    fitting = [k for k, direct_set in enumerate(mechanism.sets) if named <= set(direct_set)]
    if not fitting:
        raise SpecError(f"No direct set holds {list(names)!r}. Fit DEAR(direct={list(names)!r}).")
    return min(fitting, key=lambda k: len(mechanism.sets[k]))
