"""One model in a policy: its scorer, its reading, and its target on the raw scores."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property

import numpy as np

from recopt.errors import RecoptError
from recopt.models.read import BlackBox, ModelReader, Reading
from recopt.models.structures.curve_sum import CurveSum, Structure, with_allowances_times
from recopt.models.structures.forest import Forest
from recopt.models.structures.network import Network
from recopt.numerics import Bools, Floats, Ints
from recopt.problem.target.compile import criterion_of
from recopt.problem.target.criterion import Classification, Criterion, Cut, cuts_in, raw_range_at
from recopt.problem.target.scorer import TargetScorer
from recopt.problem.target.threshold import Threshold
from recopt.settings import Settings
from recopt.space.space import Space
from recopt.spec.base import Condition
from recopt.spec.conditions import Accepts

_ANY_MARGIN = 0.01  # a criterion has the same form under every margin above 0


class CompiledModel:
    """An `Accepts`, compiled. Conditions on the same model share a `reader`.

    The model is read on first use, under `settings`. The reading is then compared with the model
    on the reference rows, and on the encoded rows `extra_rows` if those were set before.
    """

    def __init__(
        self, condition: Accepts, reader: ModelReader, space: Space, settings: Settings
    ) -> None:
        self.condition = condition
        self.reader = reader
        self.scorer = TargetScorer(reader.model, condition.target)
        self.extra_rows: Floats | None = None
        self._space = space
        self._settings = settings
        self._reading: Reading | BlackBox | None = None
        self._criteria: dict[tuple[float, bool], Criterion] = {}
        self._by_factor: dict[float, CompiledModel] = {}

    @property
    def is_read(self) -> bool:
        return self._reading is not None

    @property
    def has_changed(self) -> bool:
        """Whether the model was read, for any variant of the problem, and differs now."""
        return self.reader.has_read and self.reader.change(self.reading) is not None

    @property
    def reading(self) -> Reading | BlackBox:
        if self._reading is None:
            with self._settings.applied():
                self._reading = self.reader.read(
                    self._space, self.extra_rows, of_score=self.scorer.scale == "number"
                )
        return self._reading

    def with_allowances_times(self, factor: float) -> "CompiledModel":
        """This model under its reading with wider allowances. The model is not read again."""
        if factor == 1:
            return self
        reading = self.reading
        if not any(isinstance(part, Network) for part in reading.parts):
            return self
        assert isinstance(reading, Reading)
        if factor not in self._by_factor:
            structures = tuple(with_allowances_times(each, factor) for each in reading.structures)
            wider = CompiledModel(self.condition, self.reader, self._space, self._settings)
            wider._reading = replace(reading, structures=structures)
            self._by_factor.setdefault(factor, wider)
        return self._by_factor[factor]

    @cached_property
    def _only_structure(self) -> Structure | None:
        """The structure of the model, if its target is one threshold on one raw score."""
        reading = self.reading
        is_band = len(self.scorer.sides) > 1
        if not isinstance(reading, Reading) or is_band or len(reading.structures) != 1:
            return None
        return reading.structures[0] if reading.no_result is None else None

    @property
    def forest(self) -> Forest | None:
        """The model's trees, if its target is one `threshold` on their sum."""
        return self._only_structure if isinstance(self._only_structure, Forest) else None

    @property
    def network(self) -> Network | None:
        """The model's layers, if its target is one `threshold` on their output."""
        return self._only_structure if isinstance(self._only_structure, Network) else None

    @cached_property
    def has_curve_sum(self) -> bool:
        """Whether its target is not linear in the raw scores, with a margin or without."""
        if not isinstance(self.reading, Reading):
            return False
        cuts = (cut for margin in (0.0, _ANY_MARGIN) for cut in cuts_in(self.criterion(margin)))
        return any(isinstance(cut.structure, CurveSum) for cut in cuts)

    def criterion(self, margin: float = 0.0, *, negated: bool = False) -> Criterion:
        """Where the model accepts with its own margin plus `margin`; if `negated`, where not."""
        reading = self.reading
        assert isinstance(reading, Reading)
        margin = self.condition.margin + margin
        if (margin, negated) not in self._criteria:
            self._criteria[margin, negated] = criterion_of(reading, self.scorer, margin, negated)
        return self._criteria[margin, negated]

    def threshold(self, margin: float = 0.0, *, negated: bool = False) -> Threshold:
        """The criterion of a model that has a `forest` or a `network`."""
        cut = self.criterion(margin, negated=negated)
        assert isinstance(cut, Cut)
        return cut.threshold

    def classify(
        self, points: Floats, margin: float = 0.0, error_factor: float = 1.0
    ) -> Classification:
        """By the reading alone, which encoded points the model may accept, and is sure to."""
        possible, sure = self.criterion(margin).classify(raw_range_at(points, error_factor))
        is_scorable = self.is_scorable(points)
        return Classification(possible & is_scorable, sure & is_scorable)

    def is_scorable(
        self,
        points: Floats,
        features: Sequence[int] | Ints | None = None,
        *,
        check_missing: bool = False,
    ) -> Bools:
        """By the reading alone, on which encoded points the model does not raise.

        If `features` is given, `points` has only their columns, in that order. A feature on which
        the model raises only if it is missing is skipped, unless `check_missing`: the rows that
        the points come from have been scored, and no action removes a value.
        """
        if features is None:
            features = range(points.shape[1])
        is_scorable = np.ones(len(points), dtype=bool)
        for cells_by_feature in self.reading.cells:
            for column, i in enumerate(features):
                cells = cells_by_feature[i]
                if check_missing or cells.forbidden[:-1].any():  # the last cell is "missing"
                    is_scorable &= ~cells.forbidden[cells.locate(points[:, column])]
        return is_scorable


@contextmanager
def about(accepts: Accepts, policy: Condition) -> Iterator[None]:
    """Say which condition an error is about, unless it is the whole policy."""
    try:
        yield
    except RecoptError as error:
        if accepts is not policy:
            error.args = (f"In {accepts.title}: {error}",)
        raise
