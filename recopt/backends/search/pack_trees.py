"""A decision as the kernels read it: the part that is the same for every row."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from recopt.backends.search.kernels import common
from recopt.backends.search.kernels.common import Array
from recopt.backends.search.kernels.trees import joint, layout
from recopt.backends.search.kernels.trees.evaluate import PENDING
from recopt.backends.search.kernels.trees.layout import LiveTrees, Predicates, Trees
from recopt.backends.search.kernels.trees.sides import LEFT_RUN, RUNNING_MINIMUM, Sides
from recopt.backends.search.mixed.formula import has_arithmetic, is_mixed, with_estimate_slots
from recopt.backends.search.pack_networks import NetworkArrays
from recopt.backends.search.whole import whole_trees
from recopt.data.sampling import subsample
from recopt.ir.auxiliary import Definition
from recopt.ir.constraints import Conjunction, Constraint, Disjunction, Formula, constraints_in
from recopt.ir.decision import Decision, decision_of
from recopt.models.structures.forest import Forest
from recopt.numerics import Bools, Floats, Ints
from recopt.problem.compiled import Compiled

_OPERATIONS = {
    "linear": joint.LINEAR,
    "+": joint.ADD,
    "-": joint.SUBTRACT,
    "*": joint.MULTIPLY,
    "/": joint.DIVIDE,
}
_VALUES_FOR_SPAN = 16


def arrays_of(compiled: Compiled, margin: float = 0.0) -> "DecisionArrays":
    """The arrays of a problem's own decision, which are built once for each margin."""
    decision = decision_of(compiled, margin)
    return compiled.cached(("search", margin), lambda: DecisionArrays(decision))


class DecisionArrays:
    """The constraints, formula and trees of a decision, in the kernels' records.

    Attributes
    ----------
    filters
        Constraints that must hold, read at most one variable and are never in doubt. They close
        pieces, and the kernels never see them.
    constraints, records, terms
        The other constraints in the kernels' order, a `layout.CONSTRAINT` for each, and their
        terms in that order.
    is_joint
        Whether there is more to the decision than trees that must all accept.
    is_mixed, has_arithmetic
        Whether it takes both sets of kernels, and whether a `Derived` feature is a reason for that.
    is_always_doubtful
        By constraint, whether the kernels know its activity only approximately: a curve sum by
        lines above it, and a derived value beside a network by its relaxation.
    is_factor
        By variable, whether it is a factor of a product that the network kernels only enclose.
    first_cell
        The cells of all variables are numbered through. Variable i's start at ``first_cell[i]``.
    spans, scales
        By constraint: about how far its activity varies, and the factor that makes that as far as
        the first constraint's does.
    shifts
        By constraint: a constant that is taken off its activity, and so off its right-hand side.
    networks
        What the network kernels read besides; None if there is no ReLU network.
    """

    def __init__(self, decision: Decision) -> None:
        self.decision = decision
        definitions = decision.auxiliary.definitions
        self.filters, formula = _without_filters(decision)
        self.is_mixed = is_mixed(decision)
        self.has_arithmetic = self.is_mixed and has_arithmetic(decision)
        if self.is_mixed:
            formula = with_estimate_slots(decision, formula)
        self.formula = formula
        self.is_joint = not all(
            isinstance(part, Constraint) and part.forest is not None for part in formula.parts
        )
        self.clauses = _clauses(formula)
        self.constraints = list(constraints_in(formula))
        self.constraints += [
            each.trigger for each in definitions if each.trigger not in self.constraints
        ]
        self.terms = [term for constraint in self.constraints for term in constraint.terms]
        self.is_curve_sum = np.array([bool(each.members) for each in self.constraints], dtype=bool)
        reads_relaxed = [self._reads_relaxed_value(each) for each in self.constraints]
        self.is_always_doubtful = self.is_curve_sum | np.array(reads_relaxed, dtype=bool)
        self.first_cell = np.cumsum([0] + [len(variable.cells) for variable in decision.variables])
        self.spans = np.array([_span(decision, each) or 1.0 for each in self.constraints])
        self.scales = self.spans[:1] / self.spans
        self.records = self._constraint_records()
        self._link_curve_sums()
        self.trees, self.whole = self._pack_forests()
        # In a sweep, a split can start one range of pieces, and cut one at each end of its runs.
        run_counts = np.diff(self.trees.predicates.first)[self.trees.predicate[1:]]
        self._most_pending = int(np.sum(1 + 2 * run_counts))

        # The kernels add a constraint's constant only along with its trees.
        self.shifts = np.where(self._has_trees, 0.0, self.records["constant"])
        self.records["constant"] -= self.shifts
        self.definitions = _definitions(definitions, self.constraints)
        self.is_factor = np.zeros(len(decision.variables), dtype=bool)
        for constraint in self.constraints:
            if constraint.is_product and self.is_mixed:
                self.is_factor[[term.variable for term in constraint.terms[1:]]] = True
        self.networks = None
        if any(constraint.is_relu for constraint in self.constraints):
            self.networks = NetworkArrays(decision, self.constraints, self.clauses)

    def scratch(self, pieces: int) -> tuple[Trees, LiveTrees, tuple[Sides, Array]]:
        """Fresh copies of what one call of the kernels writes to, for rows of so many pieces."""
        predicates = self.trees.predicates
        predicate_count = len(predicates.variable)
        trees = self.trees._replace(predicates=predicates._replace(runs=predicates.runs.copy()))
        whole = self.whole._replace(
            surplus=self.whole.surplus.copy(), queue=np.empty_like(self.whole.queue)
        )
        sides = Sides(
            least_extra=np.empty(2 * predicate_count),
            left_runs=np.zeros(predicate_count + 1, LEFT_RUN),
            running=np.empty(pieces, RUNNING_MINIMUM),
            renumbered=np.zeros(len(whole.linkings.records), np.int32),
        )
        return trees, whole, (sides, np.empty(self._most_pending + 1, PENDING))

    def variable_records(self, is_whole: Sequence[bool]) -> Array:
        """A `joint.VARIABLE` for each variable. `is_whole` marks those that move in steps."""
        records = np.zeros(len(is_whole), joint.VARIABLE)
        records["is_whole"] = is_whole
        for definition in self.decision.auxiliary.definitions:
            terms = (*definition.equations[0].terms, *definition.trigger.terms)
            read = [term.variable for term in terms]
            if definition.operation != "linear":
                read += [definition.left, definition.right]
            records["is_derived"][definition.variable] = True
            records["feeds"][read] = True
        # The score of a forest in a curve sum is a variable too, and follows from the others.
        score_terms = self.records["curve_term"][self.records["curve_sum"] != common.NONE]
        records["is_derived"][[self.terms[k].variable for k in score_terms]] = True
        if self.definitions["is_enclosed"].any():
            records["is_factor"] = records["feeds"]
        return records

    def read_by(self, t: int) -> tuple[Bools, list[int]]:
        """What the truth of constraint t depends on: a mask of trees, and a list of variables."""
        members = self.constraints[t].members
        reads_tree = np.zeros(len(self.trees.roots), dtype=bool)
        variables: set[int] = set()
        parts = members or (self.constraints[t],)
        for constraint in parts:
            record = self.records[self.constraints.index(constraint)]
            reads_tree[record["first_tree"] : record["stop_tree"]] = True
            # A member's first term is its own score, which the rest of it determines.
            terms = constraint.terms[1:] if members else constraint.terms
            variables.update(term.variable for term in terms)
            if constraint.network is not None:
                variables.update(constraint.network.features_read(self.decision.space.movable))
        return reads_tree, sorted(variables)

    def _reads_relaxed_value(self, constraint: Constraint) -> bool:
        derived = self.decision.space.derived
        return self.has_arithmetic and any(term.variable in derived for term in constraint.terms)

    @property
    def _has_trees(self) -> Bools:
        return self.records["first_tree"] < self.records["stop_tree"]

    def _constraint_records(self) -> Array:
        records = np.zeros(len(self.constraints), layout.CONSTRAINT)
        if not self.is_joint:  # there is no formula to choose among them
            records["is_needed"] = True
            records["is_binding"] = True
        records["is_implied"] = [constraint.is_implied for constraint in self.constraints]
        first_term = np.cumsum([0] + [len(constraint.terms) for constraint in self.constraints])
        records["first_term"] = first_term[:-1]
        records["stop_term"] = first_term[1:]
        records["curve_sum"] = common.NONE
        return records

    def _link_curve_sums(self) -> None:
        """Record, for each forest in a curve sum, that sum and the term that reads its score."""
        for t in np.flatnonzero(self.is_curve_sum).tolist():
            curve_sum = self.constraints[t]
            scores = [term.variable for term in curve_sum.terms]
            for member in curve_sum.members:
                if member.forest is not None:
                    record = self.records[self.constraints.index(member)]
                    place = scores.index(member.terms[0].variable)
                    record["curve_sum"] = t
                    record["curve_term"] = self.records[t]["first_term"] + place

    def _pack_forests(self) -> tuple[Trees, LiveTrees]:
        """Join all constraints' forests, and write each one's trees and constant to `records`."""
        packer = _ForestPacker()
        for t, constraint in enumerate(self.constraints):
            record = self.records[t]
            record["first_tree"] = packer.tree_count
            if constraint.forest is not None:
                runs = self._runs(constraint.forest)
                record["constant"] = packer.add(t, constraint.forest, constraint.sign, runs)
            record["stop_tree"] = packer.tree_count
        trees = packer.trees()

        weighted_value = trees.value.copy()
        weighted_value[2:] *= self.scales[np.concatenate(packer.owner_of_edge)]
        weights = self.scales.copy()
        if self.is_joint:
            weights[~self._has_trees & ~self.is_curve_sum] = 0.0
        owners = np.concatenate(packer.owner_of_tree)
        return trees, whole_trees(trees, owners, weighted_value, weights, self.first_cell)

    def _runs(self, forest: Forest) -> Ints:
        """A forest's runs of cells as starts and stops, in the finer cells of the variables."""
        renumbered = []
        for i, cells in enumerate(forest.cells):
            finer = self.decision.variables[i].cells
            places = np.append(np.searchsorted(finer.starts, cells.starts), len(finer) - 1)
            renumbered.append(self.first_cell[i] + places)
        number = np.concatenate([*renumbered, [self.first_cell[len(forest.cells)]]])
        return np.column_stack([number[forest.run_start], number[forest.run_stop]])


class _ForestPacker:
    """Joins forests into one `Trees`, in which each leaf sits on the edge that leads to it.

    Splits are numbered from 1, since a child of 0 stands for a leaf. So the arrays begin with an
    unused split and its two edges.
    """

    def __init__(self) -> None:
        nothing = np.empty(0, np.int32)
        self.owner_of_tree: list[Array] = [nothing]
        self.owner_of_edge: list[Array] = [nothing]  # without the two unused edges
        self._roots: list[Array] = [nothing]
        self._predicate: list[Array] = [np.zeros(1, np.int32)]
        self._child: list[Array] = [np.zeros(2, np.int32)]
        self._value: list[Floats] = [np.zeros(2)]
        self._exact: list[Bools] = [np.zeros(2, dtype=bool)]
        self._variable: list[Array] = [nothing]
        self._first_run: list[Array] = [np.zeros(1, np.int32)]
        self._runs: list[Ints] = [np.empty((0, 2), np.int64)]

    @property
    def tree_count(self) -> int:
        return _total_length(self._roots)

    def add(self, owner: int, forest: Forest, sign: float, runs: Ints) -> float:
        """Add `sign` times a forest, for the constraint `owner`.

        Returns its constant: the offset, and the trees that are a single leaf.
        """
        is_split = forest.condition >= 0
        first_split = _total_length(self._predicate)
        number = np.where(is_split, first_split + np.cumsum(is_split) - 1, 0)  # by node
        children = np.column_stack([forest.left, forest.right])[is_split].ravel()  # by edge
        roots = forest.roots[is_split[forest.roots]]
        single_leaves = forest.roots[~is_split[forest.roots]]

        self.owner_of_tree.append(np.full(len(roots), owner))
        self.owner_of_edge.append(np.full(len(children), owner))
        self._roots.append(number[roots])
        self._predicate.append(forest.condition[is_split] + _total_length(self._variable))
        self._child.append(number[children])
        self._value.append(sign * forest.value[children])
        self._exact.append(forest.exact[children] & forest.exact[single_leaves].all())
        self._variable.append(forest.feature)
        self._first_run.append(forest.first_run[1:] + _total_length(self._runs))
        self._runs.append(runs)
        return sign * (forest.offset + float(forest.value[single_leaves].sum()))

    def trees(self) -> Trees:
        predicates = Predicates(
            variable=np.concatenate(self._variable).astype(np.int64),
            first=_joined_as_int32(self._first_run),
            runs=np.vstack(self._runs),
        )
        return Trees(
            roots=_joined_as_int32(self._roots),
            predicate=_joined_as_int32(self._predicate),
            child=_joined_as_int32(self._child),
            value=np.concatenate(self._value),
            exact=np.concatenate(self._exact),
            predicates=predicates,
        )


def _total_length(arrays: Sequence[Array]) -> int:
    return sum(len(array) for array in arrays)


def _joined_as_int32(arrays: Sequence[Array]) -> Array:
    return np.concatenate(arrays, dtype=np.int32, casting="same_kind")


def _without_filters(decision: Decision) -> tuple[list[Constraint], Conjunction]:
    """The decision's filters, and the rest of its formula as the kernels take it."""
    formula = decision.formula
    parts = formula.parts if isinstance(formula, Conjunction) else (formula,)
    filters, rest = [], []
    for part in parts:
        if isinstance(part, Constraint) and _is_filter(decision, part):
            filters.append(part)
        else:
            rest.append(_with_mccormick_slots(part))
    return filters, Conjunction(tuple(rest))


def _is_filter(decision: Decision, constraint: Constraint) -> bool:
    if constraint.ask is not None or constraint.is_implied or len(constraint.terms) > 1:
        return False
    return all(
        term.is_flat_on(decision.variables[term.variable].domain) for term in constraint.terms
    )


def _with_mccormick_slots(formula: Formula) -> Formula:
    """Repeat each product four times. The kernels write its McCormick constraints into those."""
    if isinstance(formula, Constraint):
        return Conjunction((formula,) * 4) if formula.is_product else formula
    return replace(formula, parts=tuple(_with_mccormick_slots(part) for part in formula.parts))


def _clauses(formula: Formula) -> Array:
    """A `common.CLAUSE` for each node of the formula, breadth first.

    The constraints are numbered in the order of `constraints_in`.
    """
    queue = [(formula, 0)]  # each node, with the number of the first constraint under it
    lines = []
    for node, first_constraint in queue:  # it grows while it is walked
        if isinstance(node, Constraint):
            lines.append((common.LEAF, first_constraint, 0, 0, False))
            continue
        first_child, stop_child = len(queue), len(queue) + len(node.parts)
        if isinstance(node, Disjunction):
            lines.append((common.ANY, -1, first_child, stop_child, node.is_decisive))
        else:
            lines.append((common.ALL, -1, first_child, stop_child, False))
        number = first_constraint
        for child in node.parts:
            queue.append((child, number))
            number += len(list(constraints_in(child)))
    clauses = np.zeros(len(lines), common.CLAUSE)
    clauses[["kind", "constraint", "first", "stop", "is_decisive"]] = lines
    return clauses


def _definitions(definitions: Sequence[Definition], constraints: list[Constraint]) -> Array:
    records = np.zeros(len(definitions), joint.DEFINITION)
    for record, definition in zip(records, definitions, strict=True):
        equation = definition.equations[0]
        record["variable"] = definition.variable
        record["operation"] = _OPERATIONS[definition.operation]
        record["left"] = definition.left
        record["right"] = definition.right
        record["constraint"] = constraints.index(equation)
        record["trigger"] = constraints.index(definition.trigger)
        record["is_enclosed"] = equation.is_product
    return records


def _span(decision: Decision, constraint: Constraint) -> float:
    """About how far a constraint's activity varies over the reference rows."""
    forest = constraint.forest
    if forest is not None:
        leaves = np.where(forest.condition < 0, forest.value, np.nan)
        highest = np.fmax.reduceat(leaves, forest.roots)
        lowest = np.fmin.reduceat(leaves, forest.roots)
        return float(np.sum(highest - lowest)) / 4  # the trees are seldom all at an extreme
    seen = decision.space.seen
    old = np.zeros((1, len(decision.variables)))
    spans = []
    for term in constraint.terms:
        i = term.variable
        if i < len(seen):
            values = seen[i].values
        else:  # an auxiliary variable has no data
            domain = decision.variables[i].domain
            values = np.clip(np.union1d(term.edges, [0, 1]), domain.low, domain.high)
        if len(values) == 0:
            spans.append(0.0)
            continue
        values = np.append(subsample(values, _VALUES_FOR_SPAN), values[-1])
        old[0, i] = values[0]
        spans.append(np.ptp(term.activity(old, values[None])))
    return float(np.sum(spans))
