"""Read the values in a request, and write rows as JSON.

Only levels that are known at the start pass. The library would take any other, and read the
models again for it.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from recopt.data.dtypes import MISSING_MARKERS
from recopt.data.features import Feature, Kind
from recopt.data.schema import Schema
from recopt.numerics import LARGEST_INTEGER, LARGEST_VALUE, Floats
from recopt.report.translator import Translator, message
from recopt.results.plain_json import jsonable
from recopt.serve.complaints import BadRequest, Complaint, Place
from recopt.spec.arguments import Name

_REQUIRED = message("This is required.")
_UNKNOWN_FIELD = message("There is no such item.")
_UNKNOWN_LEVEL = message("This is not one of the choices.")
_NOT_A_NUMBER = message("This must be a number.")
_TOO_LARGE = message("This number is too large.")
_EMPTY_RANGE = message("The lowest value is above the highest.")


class ServedFields:
    """The features that a problem reads, by their names as JSON has them.

    Parameters
    ----------
    passed_over
        Further columns that are no misspelling if a row has them, such as identifiers.
    """

    def __init__(self, schema: Schema, passed_over: Iterable[Name] = ()) -> None:
        self.schema = schema
        self.by_name = {
            str(feature.name): feature
            for feature in schema.features
            if not (feature.is_ignored or feature.is_hidden)
        }
        # A request may also name a column of a group, or one that nothing reads, as Python may.
        self.own_names = {
            str(name): name
            for name, i in schema.positions.items()
            if not schema.features[i].is_hidden
        }
        self._levels = {
            feature.name: {jsonable(level): level for level in feature.levels}
            for feature in self.by_name.values()
        }
        self._known = {*self.own_names, *map(str, passed_over)}

    def written(self, row: Floats) -> dict[str, Any]:
        """An encoded row as JSON."""
        return {
            name: jsonable(feature.label(row[self.schema.positions[feature.name]]))
            for name, feature in self.by_name.items()
        }

    def level(self, feature: Feature, value: Any) -> Any:
        """The level that JSON writes as `value`; None if there is none."""
        if isinstance(value, list | dict):
            return None
        return self._levels[feature.name].get(value)

    def is_known(self, name: str) -> bool:
        return name in self._known


class RequestReader:
    """Reads the parts of one request, and gathers all that is wrong with them."""

    def __init__(self, fields: ServedFields, translator: Translator) -> None:
        self._fields = fields
        self._translator = translator
        self._complaints: list[Complaint] = []

    def require_sound(self) -> None:
        if self._complaints:
            raise BadRequest(self._complaints)

    def row(self, given: Mapping[str, Any]) -> dict[Name, Any]:
        """A value for each column that the problem reads. Derived ones are computed if absent.

        Other columns are dropped. If one that is needed is absent, they may be its misspelling.
        """
        fields, schema = self._fields, self._fields.schema
        is_incomplete = False
        cells: dict[Name, Any] = {}
        encoded = np.full(len(schema), np.nan)
        for name, feature in fields.by_name.items():
            if feature.encoding != "plain" and _is_given_by_columns(feature, given):
                cells |= self._dummies(feature, given)
            elif name in given:
                value = self.value(feature, given[name], ("row", name))
                if feature.columns:
                    cells |= _cells(feature, value)
                if value is not None:
                    encoded[schema.positions[feature.name]] = _encoded(feature, value)
            elif feature.formula is None:
                is_incomplete = True
                self._complain(("row", name), _REQUIRED)
        if is_incomplete:
            for name in given:
                if not fields.is_known(name):
                    self._complain(("row", name), _UNKNOWN_FIELD)

        for i, derivation in schema.derived.items():
            feature = schema.features[i]
            if feature.name not in cells:
                value = float(derivation.computed(encoded))
                encoded[i] = value if np.isfinite(value) else np.nan
                if feature.columns:
                    cells[feature.name] = feature.label(encoded[i])
        return cells

    def changes(self, given: Mapping[str, Any]) -> dict[Name, Any]:
        changes = {}
        for name, value in given.items():
            feature = self.feature(name, ("changes", name))
            if feature is None:
                continue
            own_name = self._fields.own_names[name]
            if not feature.is_cell_of_group(own_name, value):
                changes[own_name] = self.value(feature, value, ("changes", name))
            elif value in (0, 1):
                changes[own_name] = value
            else:
                self._complain(("changes", name), _UNKNOWN_LEVEL)
        return changes

    def name(self, given: str | None, part: str) -> Name | None:
        """The feature of that very name, which the problem must read."""
        if given is not None and given in self._fields.by_name:
            return self._fields.by_name[given].name
        if given is not None:
            self._complain((part,), _UNKNOWN_FIELD)
        return None

    def names(self, given: Iterable[str], part: str) -> list[Name]:
        features = (self.feature(name, (part, name)) for name in dict.fromkeys(given))
        return [feature.name for feature in features if feature is not None]

    def limits(self, given: Mapping[str, tuple[Any, Any]]) -> dict[Name, tuple[Any, Any]]:
        limits = {}
        for name, ends in given.items():
            feature = self.feature(name, ("limits", name))
            if feature is None:
                continue
            if name != str(feature.name):  # `for_person` refuses it, with the remedy
                limits[self._fields.own_names[name]] = None, None
                continue
            low, high = (self.value(feature, end, ("limits", name)) for end in ends)
            is_closed = feature.is_ordered and low is not None and high is not None
            if is_closed and _encoded(feature, low) > _encoded(feature, high):
                self._complain(("limits", name), _EMPTY_RANGE)
            limits[feature.name] = low, high
        return limits

    def effort(self, given: Mapping[str, float]) -> dict[Name, float]:
        features = ((self.feature(name, ("effort", name)), name) for name in given)
        return {feature.name: given[name] for feature, name in features if feature is not None}

    def feature(self, name: str, place: Place) -> Feature | None:
        """A column of a group stands for the group. None if the problem does not read it."""
        if name not in self._fields.own_names:
            self._complain(place, _UNKNOWN_FIELD)
            return None
        schema = self._fields.schema
        feature = schema.features[schema.positions[self._fields.own_names[name]]]
        return None if feature.is_ignored else feature

    def value(self, feature: Feature, given: Any, place: Place) -> Any:
        """A number or a level. It is None if it is missing, and after a complaint."""
        if given is None:
            return None
        if not feature.is_numeric:
            level = self._fields.level(feature, given)
            if level is None:
                self._complain(place, _UNKNOWN_LEVEL)
            return level
        if isinstance(given, bool) and feature.storage.kind == "b":
            return given
        if type(given) not in (int, float) or given != given:
            self._complain(place, _NOT_A_NUMBER)
            return None
        is_whole = feature.kind is Kind.INTEGER
        if abs(given) >= (LARGEST_INTEGER if is_whole else LARGEST_VALUE):
            self._complain(place, _TOO_LARGE)
            return None
        return given if is_whole else float(given)

    def _dummies(self, feature: Feature, given: Mapping[str, Any]) -> dict[Name, Any]:
        """A group that is given by its columns. They must spell one of its levels."""
        cells = [given.get(str(column)) for column in feature.columns]
        is_missing = all(str(c) in given and given[str(c)] is None for c in feature.columns)
        if is_missing:
            return _cells(feature, None)
        for level, pattern in zip(feature.levels, feature.patterns.tolist(), strict=True):
            if cells == pattern:
                return _cells(feature, level)
        self._complain(("row", str(feature.name)), _UNKNOWN_LEVEL)
        return {}

    def _complain(self, place: Place, text: str) -> None:
        self._complaints.append(Complaint(place, self._translator.say(text)))


def _is_given_by_columns(group: Feature, given: Mapping[str, Any]) -> bool:
    named = (column for column in group.columns if str(column) in given)
    return any(group.is_cell_of_group(column, given[str(column)]) for column in named)


def _cells(feature: Feature, value: Any) -> dict[Name, Any]:
    """A feature's value in its columns. A missing one is marked as in the reference data."""
    if value is None:
        return dict.fromkeys(feature.columns, MISSING_MARKERS[feature.missing_marker])
    if feature.encoding == "plain":
        return {feature.name: value}
    pattern = feature.patterns[feature.codes[value]].astype(int).tolist()
    return dict(zip(feature.columns, pattern, strict=True))


def _encoded(feature: Feature, value: Any) -> float:
    return float(value if feature.is_numeric else feature.codes[value])
