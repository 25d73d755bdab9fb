"""One model in a policy: its judge, its reading, and its target on the raw score."""

from collections.abc import Iterator
from contextlib import contextmanager

from recopt.errors import RecoptError
from recopt.models.forest import Forest
from recopt.models.network import Network
from recopt.models.reading import BlackBox, ModelReader, Reading
from recopt.problem.judge import Judge
from recopt.problem.threshold import Threshold, threshold_of
from recopt.settings import Settings
from recopt.space.numbers import Floats
from recopt.space.space import Space
from recopt.spec.base import Condition
from recopt.spec.conditions import Accepts


class Member:
    """An `Accepts`, compiled. Members with the same model share a `reader`.

    The model is read on first use, under `settings`. The reading is checked on `extra` too.
    """

    def __init__(
        self, condition: Accepts, reader: ModelReader, space: Space, settings: Settings
    ) -> None:
        self.condition, self.reader = condition, reader
        self.judge = Judge(reader.model, condition.target)
        self.extra: Floats | None = None
        self._space, self._settings = space, settings
        self._reading: Reading | BlackBox | None = None
        self._thresholds: dict[tuple[float, bool], Threshold] = {}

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
                self._reading = self.reader.read(self._space, self.extra)
        return self._reading

    @property
    def forest(self) -> Forest | None:
        structure = getattr(self.reading, "structure", None)
        return structure if isinstance(structure, Forest) else None

    @property
    def network(self) -> Network | None:
        structure = getattr(self.reading, "structure", None)
        return structure if isinstance(structure, Network) else None

    def threshold(self, margin: float = 0.0, *, negated: bool = False) -> Threshold:
        """Where the model accepts with its own margin plus `margin`; if `negated`, where not."""
        reading, key = self.reading, (self.condition.margin + margin, negated)
        assert isinstance(reading, Reading)
        if key not in self._thresholds:
            self._thresholds[key] = threshold_of(reading, self.judge, *key)
        return self._thresholds[key]


@contextmanager
def about(accepts: Accepts, policy: Condition) -> Iterator[None]:
    """Say which condition an error is about, unless it is the whole policy."""
    try:
        yield
    except RecoptError as error:
        if accepts is not policy:
            error.args = (f"In {accepts.title}: {error}",)
        raise
