"""The fields that a model of a PMML file can see, each as a function of one input column."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element

import numpy as np

from recopt.models.files.pmml.columns import Column, chosen, constant, input_column
from recopt.models.files.pmml.document import required, understood
from recopt.models.files.pmml.expressions import Expressions
from recopt.models.files.pmml.treatment import TREATMENTS, Treated, treated
from recopt.models.files.pmml.values import held_as
from recopt.models.readers.parsed import UnreadableError

_FIELD_ATTRIBUTES = ("name", "optype", "dataType", "taxonomy", "isCyclic")


def active_fields(model: Element) -> list[Element]:
    """The MiningFields that are a model's inputs."""
    fields = model.findall("MiningSchema/MiningField")
    return [each for each in fields if each.get("usageType", "active") == "active"]


def listed_values(data_field: Element) -> list[str]:
    return [each.get("value", "") for each in data_field.findall("Value")]


def _is_plain_tree(model: Element, mining_fields: Iterable[Element]) -> bool:
    """Whether pypmml hands a segment its inputs as they are, without checking them again."""
    if model.tag != "TreeModel" or model.find("LocalTransformations") is not None:
        return False
    plain = {"name", "usageType", "optype", "importance"}
    return all(
        key in plain or (key, value) == ("invalidValueTreatment", "returnInvalid")
        for each in mining_fields
        for key, value in each.items()
    )


@dataclass
class FileFields:
    """What all scopes of a file share.

    Attributes
    ----------
    positions
        The columns that the reading takes as its inputs, with the position of each.
    guards
        Those of them that are infinite where the model gives no result, and 0 elsewhere.
    treatments
        What each kind of MiningField made of each column. The trees of an ensemble share these.
    """

    data_fields: dict[str, Element]
    functions: dict[str, Element]
    positions: dict[Column, int] = field(default_factory=dict)
    guards: dict[Column, Column] = field(default_factory=dict)
    treatments: dict[tuple[object, ...], Treated] = field(default_factory=dict)


class Scope:
    """The fields inside one model.

    Attributes
    ----------
    refusals
        Flags that are 1 where this model's MiningSchema leaves it without a result.
    """

    def __init__(self, shared: FileFields, parent: "Scope | None" = None) -> None:
        self.shared = shared
        self.parent = parent
        self.refusals: list[Column] = []
        self._columns: dict[str, Column] = {}
        self._derived: dict[str, Element] = {}
        self._mining_fields: dict[str, Element] = {}

    @classmethod
    def of_file(cls, root: Element, model: Element) -> "Scope":
        """The scope of the file's own model, with the values that it refuses forbidden."""
        data_fields = {required(each, "name"): each for each in root.findall("*/DataField")}
        functions = {required(each, "name"): each for each in root.findall("*/DefineFunction")}
        outside = cls(FileFields(data_fields, functions))
        for source, mining_field in enumerate(active_fields(model)):
            name = required(mining_field, "name")
            definition = data_fields[name]
            understood(definition, ("Value", "Interval"), _FIELD_ATTRIBUTES)
            data_type = held_as(required(definition, "dataType"))
            outside._columns[name] = input_column(source, data_type, listed_values(definition))
        scope = outside.within(model)
        scope._define(root.findall("TransformationDictionary/DerivedField"))
        for flag in scope.refusals:
            scope.refuse(flag)
        return scope

    def within(self, model: Element) -> "Scope":
        """The scope of a model inside this one."""
        inner = Scope(self.shared, self)
        inner._mining_fields = {
            required(each, "name"): self._inheriting(each) for each in active_fields(model)
        }
        is_segment = self.parent is not None
        is_untreated = is_segment and _is_plain_tree(model, inner._mining_fields.values())
        for name, mining_field in inner._mining_fields.items():
            if not self._has(name):
                continue  # an output of an earlier segment, which the reader of the chain follows
            if is_untreated:
                inner._columns[name] = self.field(name)
                continue
            column, refused = self._treated(name, mining_field)
            inner._columns[name] = column
            if refused is not None and refused not in self.shared.guards:
                inner.refusals.append(refused)
        inner._define(model.findall("LocalTransformations/DerivedField"))
        return inner

    def field(self, name: str) -> Column:
        if name not in self._columns and name in self._derived:
            self._columns[name] = self._derive(name)
        if name in self._columns:
            return self._columns[name]
        if self.parent is None or name in self.shared.data_fields:
            raise UnreadableError(f"the field {name!r} is not an input of the model that uses it")
        return self.parent.field(name)

    def data_field(self, name: str) -> Element | None:
        return self.shared.data_fields.get(name)

    def definition(self, name: str) -> Element | None:
        """The DerivedField or the DataField of that name."""
        if name in self._derived:
            return self._derived[name]
        return self.data_field(name) if self.parent is None else self.parent.definition(name)

    def function(self, name: str) -> Element | None:
        """The DefineFunction of that name."""
        return self.shared.functions.get(name)

    @property
    def expressions(self) -> Expressions:
        return Expressions(self.field, self.shared.functions)

    def position(self, column: Column) -> int:
        """Make a numeric column an input of the reading, and tell which one."""
        return self.shared.positions.setdefault(column, len(self.shared.positions))

    def take_inputs(self) -> list[Column]:
        """The inputs so far, by position. From now on only the guards among them are inputs."""
        taken = list(self.shared.positions)
        self.shared.positions = {guard: k for k, guard in enumerate(self.shared.guards.values())}
        return taken

    def refuse(self, flag: Column) -> None:
        """Forbid the values of a feature at which `flag` is 1."""
        if flag not in self.shared.guards:
            self.shared.guards[flag] = chosen(flag, constant(np.inf), constant(0.0))
            self.position(self.shared.guards[flag])

    def _define(self, derived_fields: Sequence[Element]) -> None:
        for each in derived_fields:
            name = required(each, "name")
            if self.definition(name) is not None:
                raise UnreadableError(f"two of its fields have the name {name!r}")
            self._derived[name] = each

    def _has(self, name: str) -> bool:
        return self.definition(name) is not None

    def _inheriting(self, mining_field: Element) -> Element:
        """A segment's MiningField, which treats invalid values as this model's unless it says."""
        outer = self._mining_fields.get(mining_field.get("name", ""))
        if outer is None:
            return mining_field
        inherited = {key: value for key, value in outer.items() if key.startswith("invalidValue")}
        result = Element(mining_field.tag, inherited | mining_field.attrib)
        result.extend(mining_field)
        return result

    def _treated(self, name: str, mining_field: Element) -> Treated:
        column, definition = self.field(name), self.definition(name)
        assert definition is not None
        stated = dict(mining_field.attrib)
        if stated.get("missingValueTreatment") != "returnInvalid":  # the others only describe
            stated.pop("missingValueTreatment", None)
        treatment = tuple((key, stated[key]) for key in TREATMENTS if key in stated)
        known = self.shared.treatments
        if (column, name, treatment) not in known:
            result = known[column, name, treatment] = treated(column, definition, mining_field)
            if treatment == (("invalidValueTreatment", "asMissing"),):
                # Each nested segment inherits it, and finds no invalid value left. With a column
                # for each, unfolding would try every combination of what is one value.
                known[result.column, name, treatment] = result
        return known[column, name, treatment]

    def _derive(self, name: str) -> Column:
        element = self._derived[name]
        try:
            column = self.expressions.within(element, ("Value", "Interval"))
            return column.converted(element.get("dataType", column.data_type))
        except UnreadableError as error:
            if str(error).startswith("the field "):  # the reason lies in an earlier field
                raise
            raise UnreadableError(f"the field {name!r} is not read: {error}") from None
