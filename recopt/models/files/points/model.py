"""The model that a points table states."""

from typing import Any

from recopt.models.files.base import ModelFile
from recopt.models.files.points.card import PointsCard, read_card
from recopt.models.files.points.look_up import PointsLookUp
from recopt.models.files.points.reading import steps_of, trees_of
from recopt.models.pipeline.known.stated import StatedStep
from recopt.models.readers.parsed import TreeModel
from recopt.models.readers.registry import Calls, register_reader


class PointsTable(ModelFile):
    """A points table from `load_model`. `predict` gives the score, and its target is a `Score`."""

    omits_unused_columns = True

    def start(self) -> PointsCard:
        return read_card(self.content, self.name)

    def own_columns(self) -> list[str]:
        return list(self.runtime.variables)

    def runtime_calls(self) -> Calls:
        return Calls(classes=(), score=PointsLookUp(self.runtime))


def read(model: PointsTable, inputs: Any) -> TreeModel:
    return trees_of(model.runtime)


def steps(model: PointsTable, inputs: Any) -> list[StatedStep]:
    return steps_of(model.runtime)


register_reader(PointsTable, read, calls=PointsTable.calls, steps=steps)
