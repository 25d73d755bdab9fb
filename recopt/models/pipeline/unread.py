"""The part of a reading that was only sampled, and how to check it at the values that matter.

A step whose code is not read may treat any value apart, and any combination of the features that
it is handed. `AssumeMonotone` takes a feature out of that doubt. For the others, the reading
supports a proof only once it has been held to the real steps at every combination within reach.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from recopt.data.schema import Schema
from recopt.models.pipeline.cells import Reversals
from recopt.models.pipeline.probe import Probe
from recopt.models.pipeline.trace import step_name
from recopt.models.structures.cells import Cells
from recopt.numerics import Bools, Floats, differs
from recopt.spec.rules import AssumeMonotone

_MOST_FAILING_CALLS = 256  # each point on which a step raises takes calls of its own
_MOST_EDGES_SHOWN = 12


class ReadInputs(Protocol):
    """What a reading takes the estimator's inputs to be. `table` has what the steps really gave."""

    @property
    def cells(self) -> Sequence[Cells]:
        """Those of each feature."""

    def agrees(self, table: Any, i: int, values: Floats) -> Bools:
        """In which rows the inputs that come from feature i are as the reading has them."""

    def refuses(self, table: Any, i: int, size: int) -> Bools:
        """In which rows the estimator cannot take those inputs."""

    def is_curved(self, i: int) -> bool:
        """Whether the reading bounds a feature's inputs by their values at an interval's ends."""

    def is_monotone(self, i: int, values: Floats) -> bool:
        """Whether those bounds hold among `values`, which are sorted."""


@dataclass(frozen=True)
class Unread:
    """Some `steps` whose code is not read, and the undeclared `features` that meet in them.

    `sources` are the same features with its operands in the place of a computed one. Whatever the
    steps make of `features` depends on `sources` alone.
    """

    steps: tuple[str, ...]
    features: tuple[int, ...]
    sources: tuple[int, ...]
    probe: Probe
    inputs: ReadInputs
    reversals: Reversals

    @property
    def is_curved(self) -> bool:
        return any(map(self.inputs.is_curved, self.features))

    def is_monotone(self, values: Mapping[int, Floats]) -> bool:
        """Whether each curved feature is read rightly between its `values`."""
        curved = filter(self.inputs.is_curved, self.features)
        return all(i in values and self.inputs.is_monotone(i, values[i]) for i in curved)

    def confirms(self, points: Floats) -> Bools:
        """At which `points`, given as values by `sources`, the steps do what the reading says."""
        rows, is_covered = self._rows(points)
        is_forbidden = np.zeros(len(rows), dtype=bool)
        for i in self.features:
            cells = self.inputs.cells[i]
            is_forbidden |= cells.forbidden[cells.locate(rows[:, i])]
        confirmed = ~is_covered
        allowed = np.flatnonzero(is_covered & ~is_forbidden)
        confirmed[allowed] = _check_each(self._are_as_read, rows[allowed], if_raising=False)
        forbidden = np.flatnonzero(is_covered & is_forbidden)
        confirmed[forbidden] = _check_each(self._are_refused, rows[forbidden], if_raising=True)
        return confirmed

    def _rows(self, points: Floats) -> tuple[Floats, Bools]:
        """Whole rows, and which of them are not ruled out by a formula that fails."""
        rows = np.tile(self.probe.sample[0], (len(points), 1))
        rows[:, self.sources] = points
        is_covered = np.ones(len(rows), dtype=bool)
        for i in self._computed():
            derivation = self.probe.schema.derived[i]
            values = derivation.computed(rows)
            is_finite = np.isfinite(values)
            rows[:, i] = np.where(is_finite, values, np.nan)
            # A value may go missing only if it was missing before.
            if not derivation.feature.missing_marker:
                is_covered &= is_finite
        return rows, is_covered

    def _computed(self) -> list[int]:
        """The columns that a step computes from `sources` alone, operands first."""
        schema = self.probe.schema
        taken = {column.position for column in self.probe.computed.columns}
        within = (i for i in schema.derived if _sources(schema, [i]) <= set(self.sources))
        return [i for i in within if i in taken and i not in self.sources]

    def _are_as_read(self, rows: Floats) -> Bools:
        probe, table = self.probe, self.probe.transformed(rows)
        agree = np.ones(len(rows), dtype=bool)
        for i in self.features:
            agree &= self.inputs.agrees(table, i, rows[:, i])
        for column in probe.computed.probed:
            if column.position in self._computed():
                given = column.given(rows, probe.run)
                agree &= ~differs(given, column.expected(rows))
        return agree

    def _are_refused(self, rows: Floats) -> Bools:
        table = self.probe.transformed(rows)
        return np.any([self.inputs.refuses(table, i, len(rows)) for i in self.features], axis=0)


class _UnreadGroup(NamedTuple):
    """The first three fields of an `Unread`, while groups are still being merged."""

    steps: list[str]
    features: set[int]
    sources: set[int]


def unread_in(
    probe: Probe, reversals: Reversals, make_inputs: Callable[[], ReadInputs]
) -> tuple[Unread, ...]:
    """One for each set of undeclared features that unread steps may mix.

    Steps that share a source fall into one set. `make_inputs` is slow, so it is called only if
    there is a set.
    """
    schema = probe.schema
    groups: list[_UnreadGroup] = []
    for stage in probe.unread:
        handed = {trace.feature for trace in stage.traces}
        features = {i for i in handed if not _is_promised(schema, reversals, i)}
        if not features:
            continue
        merged = _UnreadGroup([step_name(stage.step)], features, _sources(schema, features))
        for other in [group for group in groups if group.sources & merged.sources]:
            groups.remove(other)
            merged = _UnreadGroup(
                steps=other.steps + merged.steps,
                features=other.features | merged.features,
                sources=other.sources | merged.sources,
            )
        groups.append(merged)
    if not groups:
        return ()
    inputs = make_inputs()
    return tuple(
        Unread(
            steps=tuple(dict.fromkeys(group.steps)),
            features=tuple(sorted(group.features)),
            sources=tuple(sorted(group.sources)),
            probe=probe,
            inputs=inputs,
            reversals=reversals,
        )
        for group in groups
    )


def promised_in(probe: Probe, reversals: Reversals) -> tuple[int, ...]:
    """The features for which a proof rests on the user's `AssumeMonotone`."""
    handed = {trace.feature for stage in probe.unread for trace in stage.traces}
    return tuple(i for i in sorted(handed) if _is_promised(probe.schema, reversals, i))


def remedy(unread: Sequence[Unread]) -> str:
    """Why these steps support no proof, and the rule with which they would."""
    steps = dict.fromkeys(step for each in unread for step in each.steps)
    named = f"step{'s' if len(steps) > 1 else ''} {', '.join(steps)}"
    plain: dict[Any, None] = {}
    turning: dict[Any, Floats] = {}
    for each in unread:
        schema = each.probe.schema
        for i in _visible(schema, each.features):
            feature, turns = schema.features[i], each.reversals.get(i, np.empty(0))
            if len(turns):
                turning[feature.name] = np.union1d(feature.edges, turns)
            else:
                plain[feature.name] = None
    rules = [repr(AssumeMonotone(*plain))] if plain else []
    for name, edges in turning.items():
        rule = repr(AssumeMonotone(name, edges=edges[:_MOST_EDGES_SHOWN]))
        rules.append(rule if len(edges) <= _MOST_EDGES_SHOWN else f"{rule[:-2]}, ...])")
    words = (
        f"there is no proof, since the code of the {named} cannot be read; if it treats each "
        f"feature alone and never reverses direction between edges, add {' and '.join(rules)} to "
        "the rules"
    )
    if turning:
        words += " (probing found it to reverse at these edges; list every edge that it has)"
    return words


def _is_promised(schema: Schema, reversals: Reversals, i: int) -> bool:
    """Whether `AssumeMonotone` covers a feature, and probing has not shown it to be false."""
    feature = schema.features[i]
    if feature.is_hidden:
        return all(_is_promised(schema, reversals, j) for j in _visible(schema, [i]))
    return feature.is_declared and len(reversals.get(i, ())) == 0


def _sources(schema: Schema, features: Iterable[int]) -> set[int]:
    """The features, with its operands in the place of each one that `data` has no column for."""
    found: set[int] = set()
    for i in features:
        is_computed = i in schema.derived and not schema.features[i].columns
        found |= _sources(schema, schema.derived[i].operands) if is_computed else {i}
    return found


def _visible(schema: Schema, features: Iterable[int]) -> list[int]:
    """The features that a user can name: a product that a step makes stands for its factors."""
    found: list[int] = []
    for i in features:
        is_hidden = schema.features[i].is_hidden
        found += _visible(schema, schema.derived[i].operands) if is_hidden else [i]
    return found


def _check_each(check: Callable[[Floats], Bools], rows: Floats, *, if_raising: bool) -> Bools:
    """`check` of each row, or `if_raising` for a row on which it raises an error.

    A batch that raises is halved. Rows that are left when too many calls have raised fail.
    """
    passed = np.zeros(len(rows), dtype=bool)
    if len(rows) == 0:
        return passed
    batches, failures = [np.arange(len(rows))], 0
    while batches and failures < _MOST_FAILING_CALLS:
        positions = batches.pop()
        try:
            passed[positions] = check(rows[positions])
        except Exception:  # the user's code may raise anything
            failures += 1
            if len(positions) == 1:
                passed[positions] = if_raising
            else:
                batches += np.array_split(positions, 2)
    return passed
