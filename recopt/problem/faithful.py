"""Before anything is proved from a reading, make sure that it still describes the model."""

import numpy as np

from recopt.errors import SpecError
from recopt.models.reading import Reading, on_scale
from recopt.problem.compiled import Query

_MOST_ROWS = 128
_PLAINLY_OFF = 1e-3  # the fine check is made once, when the model is read


def require_faithful(query: Query) -> None:
    """Costs no call to the model: the query's own scores are compared with the reading's."""
    compiled, reading = query.compiled, query.compiled.reading
    if not isinstance(reading, Reading):
        return
    at = np.flatnonzero(query.refused)
    at = at[:: len(at) // _MOST_ROWS + 1]
    raw, judge, own = reading.structure.raw(query.rows[at]), compiled.judge, query.scores[at]
    slack = 100 * reading.structure.error
    ends = [on_scale(reading.response, judge.scale, judge.index, raw + d) for d in (-slack, slack)]
    off = np.maximum(np.minimum(*ends) - own, own - np.maximum(*ends))
    if compiled.reader.is_stale or (off > _PLAINLY_OFF * (1 + np.abs(own))).any():
        raise SpecError(
            "The model does not score as it did when it was read. If it was fitted or changed "
            "since, make a new Problem. If a step of your own treats some rows apart, pass the "
            "model as a plain function, so that it is a black box."
        )
