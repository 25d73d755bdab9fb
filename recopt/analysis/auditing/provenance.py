"""What an audit was run on, in a form that tells whether anything has changed since."""

import hashlib
import json
import platform
import sys
from collections.abc import Iterable, Mapping
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import numpy as np
import pandas as pd

from recopt.models.forest import Forest
from recopt.models.network import Network
from recopt.models.pool import Pool
from recopt.models.probe import sample_rows
from recopt.models.reading import Reading
from recopt.problem.criterion import cuts_in
from recopt.problem.member import Member
from recopt.problem.problem import Problem
from recopt.space.dtypes import numpy_type
from recopt.space.space import Space
from recopt.spec.arguments import plain
from recopt.spec.conditions import Accepts

_ALWAYS = ("recopt", "numpy", "pandas", "scikit-learn", "numba", "ortools")
_IF_USED = ("xgboost", "lightgbm", "catboost", "torch", "pulp", "cvxpy")
COMPARED = {
    "model": "model_digest",
    "data": "data_digest",
    "target": "target",
    "rules": "rules",
    "cost": "cost",
}


def differing(first: Mapping[str, Any], second: Mapping[str, Any]) -> list[str]:
    """Which of model, data, target, rules and cost are not the same in two descriptions."""
    return [what for what, key in COMPARED.items() if first[key] != second[key]]


def describe(problem: Problem) -> dict[str, Any]:
    """The problem as text, with digests of its reference rows and of its model as read."""
    compiled = problem.compiled
    models = {each.condition: _described(each, compiled.space) for each in compiled.members}
    names, read_as = ([model[k] for model in models.values()] for k in range(2))
    # Two models may print alike, so the digest says which stands at each place.
    digests = [models[leaf][2] for leaf in compiled.demanded.leaves() if isinstance(leaf, Accepts)]
    return {
        "model": "; ".join(names) or "none",
        "model_read_as": "; ".join(read_as) or "conditions only",
        "model_digest": digests[0] if len(digests) == 1 else _digest(map(str.encode, digests)),
        "data_rows": len(problem.data),
        "data_digest": table_digest(problem.data),
        "target": repr(problem.policy if problem.target is None else problem.target),
        "rules": [repr(rule) for rule in problem.rules],
        "cost": repr(problem.cost),
    }


def _described(member: Member, space: Space) -> tuple[str, str, str]:
    """A model's name, what it was read as, and its digest."""
    model = member.condition.model
    estimator = member.reader.model.parts.estimator
    name = getattr(model, "__name__", type(model).__name__)
    reading, parts = member.reading, [_arrays(part, space) for part in member.reading.parts]
    if isinstance(reading, Reading):
        read_as = _read_as(reading)
        # Calibration and tuned cut-offs live in the thresholds, and in the curves of a pool.
        for cut in cuts_in(member.criterion()):
            parts.append([np.array([cut.threshold.sign, np.float32(cut.threshold.exact)])])
            if isinstance(cut.structure, Pool):
                parts.append([cut.structure.raw(sample_rows(space.data)).astype(np.float32)])
    else:
        read_as, parts = "black box", [[_sample_scores(member, space)]]
    name = name if estimator is model else f"{name} with {type(estimator).__name__}"
    return name, read_as, _digest(_bytes(array) for part in parts for array in part)


def unread_digest(problem: Problem) -> str | None:
    """The digest that a lone model had in a version that took it for a black box."""
    member, space = problem.compiled.sole, problem.compiled.space
    return None if member is None else _digest([_bytes(_sample_scores(member, space))])


def _sample_scores(member: Member, space: Space) -> Any:
    return member.judge.score(space.schema.decode(sample_rows(space.data)))


def _arrays(part: Forest | Network, space: Space) -> list[Any]:
    if isinstance(part, Network):
        layers = (array for layer in part.layers for array in layer)
        return [*layers, part.columns(sample_rows(space.data))]
    arrays = [part.roots, part.condition, part.left, part.right, part.value]
    arrays += [part.feature, part.first_run, part.run_start, part.run_stop]
    offset = part.offset if part.stated_offset is None else part.stated_offset
    return [*arrays, np.array([offset]), *(cells.starts for cells in part.cells)]


def _read_as(reading: Reading) -> str:
    first = reading.structures[0]
    if isinstance(first, Pool):
        return f"{len(first.terms)} pooled models"
    if isinstance(first, Network):
        return "linear model" if first.is_linear else "ReLU network"
    return "one tree" if len(first.roots) == 1 else f"{len(first.roots):,} trees"


def table_digest(frame: pd.DataFrame) -> str:
    """A digest of names and values, whatever their dtypes and the order of the columns."""
    return _digest(
        part
        for name in sorted(frame.columns, key=str)
        for part in (str(name).encode(errors="replace"), *_column_bytes(frame[name]))
    )


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for name in _ALWAYS + tuple(name for name in _IF_USED if name in sys.modules):
        try:
            found[name] = getattr(sys.modules.get(name), "__version__", None) or version(name)
        except PackageNotFoundError:
            continue
    return {name: str(text) for name, text in found.items()}


def repeats(rows: Any, reference: Any) -> int:
    """How many encoded `rows` are also reference rows."""
    ours, theirs = (
        pd.util.hash_pandas_object(pd.DataFrame(each, copy=False), index=False)
        for each in (rows, reference)
    )
    return int(ours.isin(theirs).sum())


def _column_bytes(column: pd.Series) -> list[bytes]:
    if isinstance(column.dtype, pd.CategoricalDtype) or column.dtype == object:
        column = column.astype(object).infer_objects()
    if numpy_type(column.dtype).kind in "biuf":
        return [_bytes(column.to_numpy(np.float64, na_value=np.nan))]
    codes, values = pd.factorize(column)
    return [_bytes(codes), json.dumps([str(plain(value)) for value in values]).encode()]


def _bytes(array: Any) -> bytes:
    values = np.asarray(array, dtype="<f8") + 0.0  # one zero, and below one NaN
    return np.where(np.isnan(values), np.nan, values).astype("<f8").tobytes()


def _digest(parts: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(len(part).to_bytes(8, "little"))
        digest.update(part)
    return f"sha256:{digest.hexdigest()}"
