"""What an audit was run on, in a form that tells whether anything has changed since."""

import platform
import sys
from collections.abc import Iterable, Iterator
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import numpy as np
import pandas as pd

from recopt.audits import model_digest
from recopt.audits.digests import digest, number_bytes, table_digest, types_digest
from recopt.audits.model_digest import Identity
from recopt.data.sampling import subsample
from recopt.models.calling.wrappers import unwrap
from recopt.models.files.base import ModelFile, model_name
from recopt.models.mean import MeanOfFits
from recopt.models.read import Reading
from recopt.models.structures.curve_sum import CurveSum
from recopt.models.structures.network import Network
from recopt.problem.compiled_model import CompiledModel
from recopt.problem.problem import Problem
from recopt.spec.base import Condition
from recopt.spec.conditions import Accepts, Ensure
from recopt.spec.costs import Separable
from recopt.spec.expressions import Expression, FeatureComparison
from recopt.spec.rules import Derived

_ALWAYS_VERSIONED = ("recopt", "numpy", "pandas", "scikit-learn", "numba", "ortools")
_VERSIONED_IF_IMPORTED = (
    "xgboost",
    "lightgbm",
    "catboost",
    "torch",
    "pulp",
    "cvxpy",
    "onnxruntime",
    "pypmml",
)
_SCORED_ROWS = 200
BLACK_BOX = "black box"

# The entries of a description that identify each part of a problem.
PARTS = {
    "model": ("model_digest",),
    "data": ("data_digest", "data_types_digest"),
    "target": ("target", "target_arithmetic_digest"),
    "rules": ("rules", "rules_arithmetic_digest"),
    "cost": ("cost",),
}


def describe(problem: Problem) -> dict[str, Any]:
    """The problem as text and digests. `unidentified` says what those leave out, by part."""
    compiled_models = problem.compiled.models
    identities = _identities(compiled_models)
    # Two models may print alike, so the digest says which stands at each place.
    digests = [identities[model].digest for model in compiled_models_in_order(problem)]
    unidentified = {
        "model": [why for each in identities.values() for why in each.unidentified],
        "cost": [f"the code of {_name(fn)} is not read" for fn in _cost_functions(problem)],
    }
    description = {
        "model": "; ".join(map(_model_name, compiled_models)) or "none",
        "model_read_as": "; ".join(map(_read_as, compiled_models)) or "conditions only",
        "model_digest": digest(map(str.encode, digests)),
        "model_digest_version": model_digest.VERSION,
        "data_rows": len(problem.data),
        "data_digest": table_digest(problem.data),
        "data_types_digest": types_digest(problem.data, with_levels=True),
        "target": repr(problem.policy if problem.target is None else problem.target),
        "target_arithmetic_digest": _arithmetic_digest([problem.policy]),
        "rules": [repr(rule) for rule in (*problem.assumed, *problem.rules)],
        "rules_arithmetic_digest": _arithmetic_digest(problem.rules),
        "cost": repr(problem.cost),
        "unidentified": {
            part: list(dict.fromkeys(why)) for part, why in unidentified.items() if why
        },
    }
    if files := model_files(compiled_models):
        description["model_files"] = files
    if unidentified["model"]:
        description["model_scores_digest"] = _scores_digest(problem)
    return description


def model_files(compiled_models: Iterable[CompiledModel]) -> list[dict[str, str]]:
    """The `name` and `sha256` of each file that one of these models was loaded from."""
    files = (file for each in compiled_models for file in _files_in(each.condition.model))
    distinct = dict.fromkeys((file.name, file.sha256) for file in files)
    return [{"name": name, "sha256": sha256} for name, sha256 in distinct]


def _files_in(model: Any) -> Iterator[ModelFile]:
    estimator = unwrap(model).estimator
    if isinstance(estimator, ModelFile):
        yield estimator
    elif isinstance(estimator, MeanOfFits):
        for fit in estimator.models:
            yield from _files_in(fit)


def compiled_models_in_order(problem: Problem) -> list[CompiledModel]:
    """The model at each place in the policy and in the rules, with repeats."""
    leaves = problem.compiled.demanded.leaves()
    return [problem.compiled.model_of(leaf) for leaf in leaves if isinstance(leaf, Accepts)]


def code_ids(problem: Problem) -> dict[str, list[int]]:
    """The `id` of each model and cost function, which may be the user's own code."""
    return {
        "model": [id(compiled.condition.model) for compiled in compiled_models_in_order(problem)],
        "cost": [id(function) for function in _cost_functions(problem)],
    }


def _cost_functions(problem: Problem) -> list[Any]:
    return [part.fn for _, part in problem.cost.parts if isinstance(part, Separable)]


def _identities(compiled_models: Iterable[CompiledModel]) -> dict[CompiledModel, Identity]:
    """The identity of each model. A model that serves several conditions is digested once."""
    by_model: dict[int, Identity] = {}
    found = {}
    for compiled_model in compiled_models:
        model = compiled_model.reader.model
        if id(model) not in by_model:
            # The columns matter to a model that takes them by position.
            by_model[id(model)] = model_digest.identify((model.model, model.columns))
        identity = by_model[id(model)]
        # A file holds all of its model, so its digest settles even a black box.
        is_file = isinstance(model.model, ModelFile)
        is_settled = is_file or isinstance(compiled_model.reading, Reading)
        if compiled_model.has_changed:
            identity = identity._replace(unidentified=(f"{model.name} changed after it was read",))
        elif not identity.unidentified and not is_settled:
            identity = identity._replace(unidentified=(f"{model.name} is a black box",))
        found[compiled_model] = identity
    return found


def _scores_digest(problem: Problem) -> str:
    """A digest of the scores of some reference rows.

    It can show that two models differ, but never that they are the same.
    """
    space = problem.compiled.space
    sample = space.schema.decode(subsample(space.data, _SCORED_ROWS))
    with np.errstate(over="ignore"):
        return digest(
            number_bytes(model.scorer.score(sample).astype(np.float32))
            for model in compiled_models_in_order(problem)
        )


def _arithmetic_digest(stated: Iterable[Any]) -> str:
    """A digest of the expressions in some rules or conditions, with every bracket written out.

    Their printed form is not enough: a * (b * c) prints as a * b * c, but rounds otherwise.
    """
    bracketing = {sign: f"({{}} {sign} {{}})".format for sign in "+-*/"}  # such as "({} + {})"
    texts = []
    for part in stated:
        for expression in _expressions(part):
            text = expression.evaluate(lambda term: f"{term.when}({term.name!a})", bracketing)
            texts.append(str(text).encode())
    return digest(texts)


def _expressions(part: Any) -> Iterator[Expression]:
    """The expressions in a rule or a condition."""
    if isinstance(part, Derived):
        yield part.expression
    elif isinstance(part, Ensure):
        yield from _expressions(part.condition)
    elif isinstance(part, Condition):
        for leaf in part.leaves():
            if isinstance(leaf, FeatureComparison):
                yield from (
                    side for side in (leaf.left, leaf.right) if isinstance(side, Expression)
                )


def _name(thing: Any) -> str:
    return getattr(thing, "__name__", type(thing).__name__)


def _model_name(compiled_model: CompiledModel) -> str:
    model = compiled_model.condition.model
    estimator = compiled_model.reader.model.parts.estimator
    if estimator is model:
        return model_name(model)
    return f"{_name(model)} with {type(estimator).__name__}"


def _read_as(compiled_model: CompiledModel) -> str:
    """What kind of structure the model was read as, in the words that records keep."""
    if not isinstance(compiled_model.reading, Reading):
        return BLACK_BOX
    first = compiled_model.reading.structures[0]
    if isinstance(first, CurveSum):
        return f"{len(first.terms)} pooled models"
    if isinstance(first, Network):
        return "linear model" if first.is_linear else "ReLU network"
    return "one tree" if len(first.roots) == 1 else f"{len(first.roots):,} trees"


def versions() -> dict[str, str]:
    """The versions of Python and of the libraries that may bear on an answer."""
    found = {"python": platform.python_version()}
    imported = [name for name in _VERSIONED_IF_IMPORTED if name in sys.modules]
    for name in (*_ALWAYS_VERSIONED, *imported):
        try:
            found[name] = getattr(sys.modules.get(name), "__version__", None) or version(name)
        except PackageNotFoundError:
            continue
    return {name: str(text) for name, text in found.items()}


def count_repeated(rows: Any, reference: Any) -> int:
    """How many encoded `rows` are also `reference` rows."""

    def hashes(table: Any) -> pd.Series:
        return pd.util.hash_pandas_object(pd.DataFrame(table, copy=False), index=False)

    return int(hashes(rows).isin(hashes(reference)).sum())
