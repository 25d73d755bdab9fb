"""One model in a policy: its judge, its reading, and its target on the raw scores."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

from recopt.errors import RecoptError
from recopt.models.read import BlackBox, ModelReader, Reading
from recopt.models.structures.curve_sum import CurveSum
from recopt.models.structures.forest import Forest
from recopt.models.structures.network import Network
from recopt.numerics import Floats
from recopt.problem.target.compile import criterion_of
from recopt.problem.target.criterion import Criterion, Cut, cuts_in
from recopt.problem.target.scorer import TargetScorer
from recopt.problem.target.threshold import Threshold
from recopt.settings import Settings
from recopt.space.space import Space
from recopt.spec.base import Condition
from recopt.spec.conditions import Accepts

_A_MARGIN = 0.01


class CompiledModel:
    """An `Accepts`, compiled. Members with the same model share a `reader`.

    The model is read on first use, under `settings`. The reading is checked on `extra` too.
    """

    def __init__(
        self, condition: Accepts, reader: ModelReader, space: Space, settings: Settings
    ) -> None:
        self.condition, self.reader = condition, reader
        self.scorer = TargetScorer(reader.model, condition.target)
        self.extra: Floats | None = None
        self._space, self._settings = space, settings
        self._reading: Reading | BlackBox | None = None
        self._criteria: dict[tuple[float, bool], Criterion] = {}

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
                    self._space, self.extra, of_score=self.scorer.scale == "number"
                )
        return self._reading

    @cached_property
    def _only_structure(self) -> object:
        reading = self.reading
        is_one_cut = isinstance(reading, Reading) and len(self.scorer.sides) < 2
        return reading.structures[0] if is_one_cut and len(reading.structures) == 1 else None  # type: ignore[union-attr]

    @property
    def forest(self) -> Forest | None:
        """The model's trees, if its target is one `threshold` on their sum."""
        return self._only_structure if isinstance(self._only_structure, Forest) else None

    @property
    def network(self) -> Network | None:
        """Likewise, its layers."""
        return self._only_structure if isinstance(self._only_structure, Network) else None

    @cached_property
    def has_curve_sum(self) -> bool:
        """Whether its target is not linear in the raw scores, with a margin or without."""
        if not isinstance(self.reading, Reading):
            return False
        cuts = (cut for margin in (0.0, _A_MARGIN) for cut in cuts_in(self.criterion(margin)))
        return any(isinstance(cut.structure, CurveSum) for cut in cuts)

    def criterion(self, margin: float = 0.0, *, negated: bool = False) -> Criterion:
        """Where the model accepts with its own margin plus `margin`; if `negated`, where not."""
        reading, key = self.reading, (self.condition.margin + margin, negated)
        assert isinstance(reading, Reading)
        if key not in self._criteria:
            self._criteria[key] = criterion_of(reading, self.scorer, *key)
        return self._criteria[key]

    def threshold(self, margin: float = 0.0, *, negated: bool = False) -> Threshold:
        """The criterion of a member that has a `forest` or a `network`."""
        cut = self.criterion(margin, negated=negated)
        assert isinstance(cut, Cut)
        return cut.threshold


@contextmanager
def about(accepts: Accepts, policy: Condition) -> Iterator[None]:
    """Say which condition an error is about, unless it is the whole policy."""
    try:
        yield
    except RecoptError as error:
        if accepts is not policy:
            error.args = (f"In {accepts.title}: {error}",)
        raise
