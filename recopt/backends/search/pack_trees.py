"""A decision as the kernels read it: the part that is the same for every row."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate

import numpy as np

from recopt.backends.search.kernels import common
from recopt.backends.search.kernels.common import Array
from recopt.backends.search.kernels.trees import joint, layout
from recopt.backends.search.kernels.trees.evaluate import PENDING
from recopt.backends.search.kernels.trees.layout import LiveTrees, Predicates, Trees
from recopt.backends.search.kernels.trees.sides import LEFT_RUN, RUNNING_MINIMUM, Sides
from recopt.backends.search.pack_networks import NetworkArrays
from recopt.backends.search.whole import whole_trees
from recopt.ir.auxiliary import Definition
from recopt.ir.constraints import Conjunction, Constraint, Disjunction, Formula, constraints_in
from recopt.ir.decision import Decision
from recopt.ir.terms import UnivariateTerm
from recopt.models.structures.forest import Forest
from recopt.numerics import Bools, Ints

_OPERATIONS = {
    "linear": joint.LINEAR,
    "+": joint.ADD,
    "-": joint.SUBTRACT,
    "*": joint.MULTIPLY,
    "/": joint.DIVIDE,
}


class DecisionArrays:
    """Attributes
    ----------
    filters
        Constraints that must hold, read at most one variable and are never in doubt. They close
        pieces, and the kernels never see them.
    constraints, terms
        The others in the kernels' order, and their terms in the order of the terms.
    is_joint
        Whether there is more to it than trees that must all accept.
    networks
        What the network kernels read besides; None if there is no ReLU network.
    """

    def __init__(self, decision: Decision) -> None:
        self.decision, definitions = decision, decision.auxiliary.definitions
        parts = (
            decision.formula.parts
            if isinstance(decision.formula, Conjunction)
            else [decision.formula]
        )
        self.filters = [p for p in parts if isinstance(p, Constraint) and _is_filter(decision, p)]
        formula = Conjunction(tuple(_enclosed(part) for part in parts if part not in self.filters))
        self.is_joint = not all(
            isinstance(p, Constraint) and p.forest is not None for p in formula.parts
        )
        self.clauses, self.constraints = _clauses(formula), list(constraints_in(formula))
        self.constraints += [d.trigger for d in definitions if d.trigger not in self.constraints]
        self.terms: list[UnivariateTerm] = [
            term for constraint in self.constraints for term in constraint.terms
        ]
        self.first_cell = np.cumsum([0] + [len(variable.cells) for variable in decision.variables])
        self.spans = np.array(
            [_span(decision, constraint) or 1.0 for constraint in self.constraints]
        )
        self.scales = (
            self.spans[:1] / self.spans
        )  # they bring all activities to the first one's size
        self.records = np.zeros(len(self.constraints), layout.CONSTRAINT)
        self.records["is_needed"] = self.records["is_binding"] = not self.is_joint
        self.records["is_implied"] = [constraint.is_implied for constraint in self.constraints]
        ends = np.cumsum([0] + [len(constraint.terms) for constraint in self.constraints])
        self.records["first_term"], self.records["stop_term"] = ends[:-1], ends[1:]
        self.is_curve_sum = np.array(
            [bool(constraint.members) for constraint in self.constraints], dtype=bool
        )
        self._join_pools()
        self._lay_out_trees()
        self.definitions = _definitions(definitions, self.constraints)
        has_units = any(constraint.is_relu for constraint in self.constraints)
        self.networks = (
            NetworkArrays(decision, self.constraints, self.clauses) if has_units else None
        )

    def scratch(self, pieces: int) -> tuple[Trees, LiveTrees, tuple[Sides, Array]]:
        """What one call of the kernels writes to."""
        predicates, count = self.trees.predicates, len(self.trees.predicates.variable)
        trees = self.trees._replace(predicates=predicates._replace(runs=predicates.runs.copy()))
        notes, renumbered = (
            np.zeros(count + 1, LEFT_RUN),
            np.zeros(len(self.whole.linkings[0]), np.int32),
        )
        sides = Sides(np.empty(2 * count), notes, np.empty(pieces, RUNNING_MINIMUM), renumbered)
        stack = np.empty(len(trees.predicate) + len(self.first_cell), PENDING)
        return trees, self.whole._replace(surplus=self.whole.surplus.copy()), (sides, stack)

    def variable_records(self, is_whole: Sequence[bool]) -> Array:
        records = np.zeros(len(is_whole), joint.VARIABLE)
        records["is_whole"] = is_whole
        for each in self.decision.auxiliary.definitions:
            read = [table.variable for table in (*each.equations[0].terms, *each.trigger.terms)]
            read += [each.left, each.right] * (each.operation != "linear")
            records["is_derived"][each.variable], records["feeds"][read] = True, True
        scores = self.records["curve_term"][self.records["curve_sum"] != common.NONE]
        records["is_derived"][[self.terms[term].variable for term in scores]] = True
        records["is_factor"] = records["feeds"] & self.definitions["is_enclosed"].any()
        return records

    def read_by(self, t: int) -> tuple[Bools, list[int]]:
        """Which trees and which features a constraint's truth depends on."""
        trees, own = np.zeros(len(self.trees.roots), dtype=bool), self.constraints[t].members
        variables: set[int] = set()
        for constraint in own or [self.constraints[t]]:
            record = self.records[self.constraints.index(constraint)]
            trees[record["first_tree"] : record["stop_tree"]] = True
            variables.update(term.variable for term in constraint.terms[bool(own) :])
            if constraint.network is not None:
                variables.update(constraint.network.features_read(self.decision.space.movable))
        return trees, sorted(variables)

    def _join_pools(self) -> None:
        self.records["curve_sum"] = common.NONE
        for t in np.flatnonzero(self.is_curve_sum).tolist():
            scores = [table.variable for table in self.constraints[t].terms]
            for member in (each for each in self.constraints[t].members if each.forest is not None):
                record, term = (
                    self.records[self.constraints.index(member)],
                    scores.index(member.terms[0].variable),
                )
                record["curve_sum"], record["curve_term"] = t, self.records[t]["first_term"] + term

    def _lay_out_trees(self) -> None:
        """Number all forests' splits from 1, and put each leaf on the edge that leads to it."""
        none = np.empty(0, np.int32)
        roots, owners, child, predicate = (
            [none],
            [none],
            [np.zeros(2, np.int32)],
            [np.zeros(1, np.int32)],
        )
        value, exact = [np.zeros(2)], [np.zeros(2, bool)]
        variable, first, runs = [none], [np.zeros(1, np.int32)], [np.empty((0, 2), np.int64)]
        for t, (constraint, record) in enumerate(zip(self.constraints, self.records, strict=True)):
            record["first_tree"] = record["stop_tree"] = sum(map(len, roots))
            if (forest := constraint.forest) is None:
                continue
            is_split = forest.condition >= 0
            number = np.where(is_split, np.cumsum(is_split) + sum(map(len, predicate)) - 1, 0)
            children = np.column_stack([forest.left, forest.right])[is_split].ravel()
            stumps = forest.roots[~is_split[forest.roots]]
            roots.append(number[forest.roots[is_split[forest.roots]]])
            owners.append(np.full(len(roots[-1]), t))
            child.append(number[children])
            predicate.append(forest.condition[is_split] + sum(map(len, variable)))
            value.append(constraint.sign * forest.value[children])
            exact.append(forest.exact[children] & forest.exact[stumps].all())
            variable.append(forest.feature)
            first.append(forest.first_run[1:] + sum(map(len, runs)))
            runs.append(self._runs(forest))
            record["stop_tree"] += len(roots[-1])
            record["constant"] = constraint.sign * (
                forest.offset + float(forest.value[stumps].sum())
            )
        join = partial(np.concatenate, dtype=np.int32, casting="same_kind")
        predicates = Predicates(
            np.concatenate(variable).astype(np.int64),
            join(first),
            np.vstack(runs),
        )
        self.trees = Trees(
            join(roots),
            join(predicate),
            join(child),
            np.concatenate(value),
            np.concatenate(exact),
            predicates,
        )
        self._weigh_trees(np.concatenate(owners), [len(part) for part in value[1:]])

    def _weigh_trees(self, owners: Ints, edges: list[int]) -> None:
        trees, forests = (
            self.trees,
            [constraint.forest is not None for constraint in self.constraints],
        )
        value = trees.value * np.repeat([1.0, *self.scales[forests]], [2, *edges])
        has_trees = self.records["first_tree"] < self.records["stop_tree"]
        weights = self.scales * (has_trees | self.is_curve_sum | (not self.is_joint))
        self.whole = whole_trees(trees, owners, value, weights, self.first_cell)
        # A constraint without trees is a term with no terms, and its constant moves to its floor.
        self.shifts = np.where(has_trees, 0.0, self.records["constant"])
        self.records["constant"] -= self.shifts

    def _runs(self, forest: Forest) -> Ints:
        """A forest's runs, in the cells of the variables."""
        firsts = [
            start
            + np.append(np.searchsorted(variable.cells.starts, own.starts), len(variable.cells) - 1)
            for start, variable, own in zip(
                self.first_cell, self.decision.variables, forest.cells, strict=False
            )
        ]
        first = np.concatenate([*firsts, [self.first_cell[len(forest.cells)]]])
        return np.column_stack([first[forest.run_start], first[forest.run_stop]])


def _is_filter(decision: Decision, constraint: Constraint) -> bool:
    if constraint.ask is not None or constraint.is_implied or len(constraint.terms) > 1:
        return False
    return all(
        term.is_flat_on(decision.variables[term.variable].domain) for term in constraint.terms
    )


def _enclosed(formula: Formula) -> Formula:
    """Each product four times, for the kernels to write its corners' rows into."""
    if isinstance(formula, Constraint):
        return Conjunction((formula,) * 4) if formula.is_product else formula
    return replace(formula, parts=tuple(map(_enclosed, formula.parts)))


def _clauses(formula: Formula) -> Array:
    """Breadth first, with the constraints numbered in the order in which they stand."""
    queue, lines = [(formula, 0)], []
    for part, first_constraint in queue:  # grows while it is walked
        if isinstance(part, Constraint):
            lines.append((common.LEAF, first_constraint, 0, 0, False))
            continue
        kind = common.ANY if isinstance(part, Disjunction) else common.ALL
        is_decisive = isinstance(part, Disjunction) and part.is_decisive
        lines.append((kind, -1, len(queue), len(queue) + len(part.parts), is_decisive))
        sizes = (len(list(constraints_in(child))) for child in part.parts)
        queue += zip(part.parts, accumulate(sizes, initial=first_constraint), strict=False)
    clauses = np.zeros(len(lines), common.CLAUSE)
    clauses[["kind", "constraint", "first", "stop", "is_decisive"]] = lines
    return clauses


def _definitions(definitions: Sequence[Definition], constraints: list[Constraint]) -> Array:
    lines = []
    for each in definitions:
        first, operands = each.equations[0], (_OPERATIONS[each.operation], each.left, each.right)
        places = constraints.index(first), constraints.index(each.trigger)
        lines.append((each.variable, *operands, *places, first.is_product))
    return np.array(lines, joint.DEFINITION)


def _span(decision: Decision, constraint: Constraint) -> float:
    """About how far the activity varies over the reference rows."""
    if constraint.forest is not None:
        value = np.where(constraint.forest.condition < 0, constraint.forest.value, np.nan)
        ends = (extreme.reduceat(value, constraint.forest.roots) for extreme in (np.fmax, np.fmin))
        return float(np.sum(np.subtract(*ends))) / 4
    seen, rest = decision.space.seen, np.zeros((1, len(decision.variables)))
    spans = []
    for term in constraint.terms:
        if term.variable < len(seen):
            values = seen[term.variable].values
        else:
            domain = decision.variables[term.variable].domain
            values = np.clip(np.union1d(term.edges, [0, 1]), domain.low, domain.high)
        values = np.append(values[:: len(values) // 16 + 1], values[-1:])
        rest[0, term.variable] = values[0] if len(values) else 0.0
        spans.append(np.ptp(term.activity(rest, values[None])) if len(values) else 0.0)
    return float(np.sum(spans))
