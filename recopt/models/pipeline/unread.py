"""The part of a reading that was only sampled, and how to check it at the values that matter.

A step whose code is not read may treat any value apart, and any combination of the features that
it is handed. `AssumeMonotone` takes a feature out of that doubt. For the others, the reading
supports a proof only once it has been held to the real steps at every combination within reach.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from recopt.data.schema import Schema
from recopt.models.pipeline.computed import amounts_in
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
        for among, must_fail in ((~is_forbidden, False), (is_forbidden, True)):
            at = np.flatnonzero(among & is_covered)
            test = self._are_refused if must_fail else self._are_as_read
            confirmed[at] = _each(test, rows[at], if_raising=must_fail)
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
            if not derivation.feature.gap:  # a value may go missing only if it was missing before
                is_covered &= is_finite
        return rows, is_covered

    def _computed(self) -> list[int]:
        """The columns that a step computes from `sources` alone, operands first."""
        schema = self.probe.schema
        taken = {column.derivation.position for column in self.probe.computed.columns}
        within = (i for i in schema.derived if _sources(schema, [i]) <= set(self.sources))
        return [i for i in within if i in taken and i not in self.sources]

    def _are_as_read(self, rows: Floats) -> Bools:
        probe, table = self.probe, self.probe.transformed(rows)
        agree = np.ones(len(rows), dtype=bool)
        for i in self.features:
            agree &= self.inputs.agrees(table, i, rows[:, i])
        for column in probe.computed.probed:
            if column.derivation.position in self._computed():
                given = amounts_in(probe.transformed(rows, column.route), column.index)
                agree &= ~differs(given, column.expected(rows))
        return agree

    def _are_refused(self, rows: Floats) -> Bools:
        table = self.probe.transformed(rows)
        return np.any([self.inputs.refuses(table, i, len(rows)) for i in self.features], axis=0)


def unread_in(probe: Probe, inputs: Callable[[], ReadInputs]) -> tuple[Unread, ...]:
    """One for each set of undeclared features that unread steps may mix."""
    groups: list[tuple[list[str], set[int], set[int]]] = []
    for stage in probe.unread:
        steps = [step_name(stage.step)]
        features = {t.feature for t in stage.traces if not _is_promised(probe, t.feature)}
        sources = _sources(probe.schema, features)
        for group in [group for group in groups if group[2] & sources]:
            groups.remove(group)
            steps, features, sources = group[0] + steps, group[1] | features, group[2] | sources
        if features:
            groups.append((steps, features, sources))
    if not groups:
        return ()
    read = inputs()
    return tuple(
        Unread(tuple(dict.fromkeys(steps)), (*sorted(features),), (*sorted(sources),), probe, read)
        for steps, features, sources in groups
    )


def promised_in(probe: Probe) -> tuple[int, ...]:
    """The features of which a proof takes the user's word."""
    handed = {trace.feature for stage in probe.unread for trace in stage.traces}
    return tuple(i for i in sorted(handed) if _is_promised(probe, i))


def remedy(unread: Sequence[Unread]) -> str:
    """Why these steps support no proof, and the rule with which they would."""
    steps = dict.fromkeys(step for each in unread for step in each.steps)
    named = f"step{'s' if len(steps) > 1 else ''} {', '.join(steps)}"
    plain: dict[Any, None] = {}
    turning: dict[Any, Floats] = {}
    for each in unread:
        schema = each.probe.schema
        for i in _visible(schema, each.features):
            feature, turns = schema.features[i], each.probe.reversals.get(i, np.empty(0))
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


def _is_promised(probe: Probe, i: int) -> bool:
    """A promise that probing has shown to be false counts for nothing."""
    feature = probe.schema.features[i]
    if feature.is_hidden:
        return all(_is_promised(probe, j) for j in _visible(probe.schema, [i]))
    return feature.is_declared and not len(probe.reversals.get(i, ()))


def _sources(schema: Schema, features: Iterable[int]) -> set[int]:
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


def _each(test: Callable[[Floats], Bools], rows: Floats, *, if_raising: bool) -> Bools:
    """`test` of each row. Those that are left when too many calls have raised count as failed."""
    passed, failures = np.zeros(len(rows), dtype=bool), 0
    waiting = [np.arange(len(rows))] if len(rows) else []
    while waiting and failures < _MOST_FAILING_CALLS:
        at = waiting.pop()
        try:
            passed[at] = test(rows[at])
        except Exception:  # the user's code may raise anything
            failures += 1
            if len(at) == 1:
                passed[at] = if_raising
            else:
                waiting += np.array_split(at, 2)
    return passed
