"""A problem and some rows, as the statement that proofs are about.

Nothing proves that the statement means what the problem does, so the tests hold it to the verifier.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from recopt.audits.provenance import model_files
from recopt.data.features import Feature
from recopt.errors import SpecError
from recopt.numerics import Bools, Floats
from recopt.problem.compiled import Compiled
from recopt.problem.confirming import assumed
from recopt.problem.query import Query
from recopt.proofs.check import Record
from recopt.proofs.segments import by_segments
from recopt.proofs.stated_models import StatedConditions
from recopt.proofs.stated_rules import StatedRules
from recopt.proofs.wording import NotCovered, arithmetic, name_of, numbers, reference
from recopt.results.plain_json import jsonable
from recopt.space.curves import Curve, PercentileChange, Slopes, Switch, Total

_READING_IS_THE_MODEL = (
    "Each model's own score is the one stated here, to within the two ends of each cut_off. "
    "That was tested on sample rows, and is not proved."
)


class StatedProblem:
    """The statement for the rows of a query.

    Attributes
    ----------
    record
        The content of statement.json.
    compiled, is_read
        The variant of the problem that is stated, and the rows that its readings are valid for.
    features
        The positions of the features that are stated, in the statement's order.
    omitted
        Why the "policy", the "rules" or the "cost" could not be stated, if so.
    """

    def __init__(self, query: Query, budget: float | None) -> None:
        self.compiled, self.is_read = _commonest_reading(query)
        space = self.compiled.space
        self.schema = space.schema
        self.conditions = StatedConditions(self.compiled)
        self.omitted: dict[str, str] = {}
        used = [i for i, feature in enumerate(self.schema.features) if not feature.is_ignored]
        self.features = [i for i in used if i not in space.derived] + list(space.derived)
        features = [self._feature(i) for i in self.features]
        self.columns = [column for feature in features for column in feature["columns"]]
        self._levels = [feature.get("levels") for feature in features]
        _require_different(self.columns, "columns")
        _require_different([feature["name"] for feature in features], "features")

        rules = StatedRules(self.compiled, self.conditions, self.features, query.rows[self.is_read])
        policy = self._part("policy", lambda: self.conditions.stated(self.compiled.policy))
        promises = [] if policy is None else assumed(self.compiled)
        files = model_files(self.compiled.models)
        unread = np.full(len(self.schema), np.nan)
        self.record: Record = {
            "format": "recopt-proof",
            "version": 1,
            "features": features,
            "rules": self._part("rules", rules.records) or [],
            "cost": self._part("cost", self._cost),
            "budget": None if budget is None or np.isinf(budget) else float(budget),
            "policy": None if policy is None else by_segments(policy),
            "assumptions": [
                _READING_IS_THE_MODEL,
                *(f"The user's promise {rule} is true." for rule in promises),
                *(f"Left out: the {part}, as {why}." for part, why in self.omitted.items()),
            ],
            **({"model_files": files} if files else {}),
            "models": self.conditions.models,
            "columns": self.columns,
            "rows": [
                self.cells(unread if position in query.faults.reasons else row)
                for position, row in enumerate(query.rows)
            ],
        }

    def cells(self, point: Floats) -> list[Any]:
        """An encoded point as a cell for each of `columns`."""
        found: list[Any] = []
        values = point[self.features].tolist()
        for i, levels, value in zip(self.features, self._levels, values, strict=True):
            feature = self.schema.features[i]
            if not feature.columns or np.isnan(value):
                found += [None] * len(feature.columns)
            elif levels is None:
                found.append(feature.label(value))
            elif len(feature.columns) > 1:
                found += levels[int(value)]
            else:
                found.append(levels[int(value)])
        return found

    def named_cells(self, point: Floats) -> Record:
        return dict(zip(self.columns, self.cells(point), strict=True))

    def _part(self, part: str, state: Any) -> Any:
        """The result of `state`; or None, with a note in `omitted`, if that is not covered."""
        try:
            return state()
        except NotCovered as reason:
            self.omitted[part] = str(reason)
            return None

    def _feature(self, i: int) -> Record:
        feature = self.schema.features[i]
        record: Record = {
            "name": name_of(self.schema, i),
            "kind": "real" if feature.formula else str(feature.kind),
            "columns": [str(column) for column in feature.columns],
        }
        if not feature.is_numeric:
            record["levels"] = _levels(feature)
        if len(feature.special_codes):
            record["special"] = numbers(feature.special_codes)
        if feature.formula:
            places = self.schema.derived[i].places
            record["formula"] = arithmetic(
                feature.formula.expression,
                lambda term: reference(self.schema, places[term.name], "new"),
            )
        elif self.compiled.space.domains[i].single:
            record["float32"] = True
        return record

    def _cost(self) -> list[Record]:
        space = self.compiled.space
        terms = []
        for term in space.cost.terms:
            if term.combine == "root":
                raise NotCovered("the cost is the root of a sum of squares")
            charged = [i for i in self.features if i in term.curves and space.movable[i]]
            curves = [
                {"feature": name_of(self.schema, i), **record}
                for i in charged
                for record in _curves(term.curves[i])
            ]
            terms.append({"combine": term.combine, "curves": curves})
        return terms


def _commonest_reading(query: Query) -> tuple[Compiled, Bools]:
    """The variant of the problem that fits the most rows, and those rows."""
    readable = replace(query, refused=~query.faults.mask)
    part = max(readable.parts(), key=lambda each: each.refused.sum(), default=readable)
    return part.compiled, part.refused


def _levels(feature: Feature) -> list[Any]:
    """The cell of each level; for a group of several columns, a list of cells."""
    if feature.encoding == "plain":
        # JSON has no infinity, and null means missing.
        return [str(each) if jsonable(each) is None else jsonable(each) for each in feature.levels]
    patterns = feature.patterns.astype(int)
    return patterns.tolist() if len(feature.columns) > 1 else patterns[:, 0].tolist()


def _curves(curve: Curve) -> list[Record]:
    """The curves that add up to this one."""
    match curve:
        case Total():
            return [record for part in curve.parts for record in _curves(part)]
        case Slopes():
            rates = {"jump": curve.jump, "up": curve.up, "down": curve.down}
            return [{"kind": "slopes"} | {key: float(rate) for key, rate in rates.items()}]
        case Switch():
            return [{"kind": "prices", "prices": curve.prices.tolist()}]
        case PercentileChange():
            record = {
                "kind": "percentiles",
                "weight": float(curve.weight),
                "shrink": curve.shrink,
                "low": float(curve.low),
                "high": float(curve.high),
                "unit": float(curve.unit),
                "share_below": float(curve.leftmost),
                "values": curve.values.tolist(),
                "shares": curve.percentiles.tolist(),
            }
            return [record]
    raise NotCovered("the cost is a function of the user's own")


def _require_different(names: list[str], what: str) -> None:
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise SpecError(f"A proof names {what} by text, and two are {twice!r}. Rename one.")
