"""Open the pickles of earlier releases. No other module knows their paths or their fields.

Pickles of 0.1.0 and 0.2.0 name each class by the module that defined it then. Unpickling imports
`recopt` first, which calls `serve_released_paths`, and so finds those names here.
"""

import sys
from collections.abc import Callable, Iterable
from functools import partial
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recopt.storage.early_notice import upgraded_content
from recopt.storage.names import lasting_name, stored_class

State = dict[str, Any]

# The stored classes that have since moved or been renamed: by their module under `recopt` and
# their name in 0.1.0 or 0.2.0, their lasting name.
_RELEASED = {
    "analysis.audit": {"Audit": "Audit"},
    "analysis.auditing.figures": {"Outcomes": "outcomes"},
    "analysis.auditing.grouping": {"Groups": "groups"},
    "analysis.compare": {"Comparison": "Comparison"},
    "analysis.diagnose": {"Diagnosis": "Diagnosis"},
    "analysis.diff": {"Diff": "Diff"},
    "analysis.figures": {"Outcomes": "outcomes"},
    "analysis.guarantees": {"Range": "range"},
    "analysis.lasting.harden": {"Hardened": "Hardened"},
    "analysis.regions.certify": {"Certificate": "Certificate"},
    "analysis.saved": {"SavedAudit": "saved audit"},
    "analysis.suggest.evidence": {"Finding": "finding"},
    "analysis.suggest.suggestions": {"Suggestions": "Suggestions"},
    "backends.programmed.backends": {
        "CVXPY": "backends.CVXPY",
        "ORTools": "backends.ORTools",
        "PuLP": "backends.PuLP",
    },
    "models.mean": {"MeanOfFits": "mean of fits"},
    "models.torch_model": {"TorchModel": "TorchModel"},
    "problem.advice": {"Printed": "printed action", "Waited": "wait", "Wording": "wording"},
    "problem.answers": {"Answers": "answers", "Status": "Status"},
    "problem.leeway": {"Leeway": "accepted range"},
    "problem.problem": {"_restored": "Problem"},
    "problem.results": {
        "Answers": "answers",
        "Solution": "Solution",
        "Solutions": "Solutions",
        "Status": "Status",
    },
    "problem.solution": {"Solution": "Solution"},
    "problem.stats": {"SolveLimit": "SolveLimit", "SolveStats": "SolveStats"},
    "solving.options": {"Options": "options"},
    "space.bundles": {"Waiting": "wait rule"},
    "space.derived": {"Derivation": "derivation"},
    "space.features": {"Feature": "feature", "Kind": "feature kind"},
    "space.schema": {"Schema": "schema"},
    "spec.expressions": {"Comparison": "comparison", "Term": "expression term"},
}

# These were stored as a call, whose arguments are the fields of their state.
_STORED_AS_CALLS = {
    "Problem": ("model", "data", "data_is_labelled", "target", "rules", "cost", "labels"),
    "mean of fits": ("models", "scale", "data", "data_is_labelled"),
    "wording": ("labels", "ranges", "waits", "printed"),
}

# By lasting name: each field's name in 0.1.0 or 0.2.0, and its name now.
_RENAMED_FIELDS: dict[str, dict[str, str]] = {
    "feature": {"gap": "missing_marker"},
    "Solution": {"_wording": "_details"},
    "Solutions": {
        "_leeways": "_stored_ranges",
        "_parts": "_cost_parts",
        "_places": "_keys",
        "_printed": "_stored_printed",
    },
}


def upgraded(kind: type, version: int, fields: State) -> State:
    """The state of an object that was stored at an earlier `version`, as its class has it now."""
    name = next(filter(None, map(lasting_name, kind.__mro__)), "")
    if version == 0:
        renamed = _RENAMED_FIELDS.get(name, {})
        fields = {renamed.get(key, key): value for key, value in fields.items()}
        if name in _ADDED_FIELDS:
            fields = _ADDED_FIELDS[name](fields) | fields
        if name == "Notice":
            fields["_content"] = upgraded_content(fields)
    return fields


def _statistics(answers: State) -> State:
    """0.1.0 kept no statistics, nor why a bound stayed open."""
    limits = stored_class("SolveLimit")
    count = len(answers["status"])
    limit = np.empty(count, dtype=object)
    limit[:] = [limits.NONE]
    limit[np.isin(answers["status"], ["feasible", "unknown"])] = [limits.OPEN_BOUND]
    return {"nodes": np.zeros(count, dtype=np.int64), "work": np.zeros(count), "limit": limit}


def unreadable_by_reason(reasons: Iterable[str | None]) -> NDArray[np.bool_]:
    """Before 0.3.0 an audit did not mark its unreadable rows, but only their reasons name a row."""
    return np.array([str(reason).startswith("row ") for reason in reasons], dtype=bool)


# By lasting name: from an old state, values for the fields that it may lack.
_ADDED_FIELDS: dict[str, Callable[[State], State]] = {
    # No rule was assumed before 0.3.0. An audit keeps its meaning; a problem finds them afresh.
    "Audit": lambda fields: {
        "assumed": (),
        "promises": None,
        "unreadable": unreadable_by_reason(fields["solutions"].answers.reason),
    },
    "saved audit": lambda fields: {"unreadable": unreadable_by_reason(fields["rows"]["reason"])},
    "Problem": lambda fields: {"assumed": None, "polars": None, "codes": {}},
    "answers": _statistics,
}


def serve_released_paths() -> None:
    """Call this once the package is imported. It changes no module's own names."""
    for path in _RELEASED:
        if module := sys.modules.get(f"recopt.{path}"):
            module.__dict__["__getattr__"] = partial(_released_class, path)
    sys.meta_path.append(_RemovedModules())  # last, so that it hides no real module


class _RemovedModules:
    """An import hook that stands in for the released modules that no longer exist."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if any(f"recopt.{released}.".startswith(f"{name}.") for released in _RELEASED):
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        path = module.__name__.removeprefix("recopt.")
        module.__dict__["__getattr__"] = partial(_released_class, path)


def _released_class(path: str, released_name: str) -> Any:
    name = _RELEASED.get(path, {}).get(released_name)
    if name is None:
        raise AttributeError(f"module 'recopt.{path}' has no attribute {released_name!r}")
    return partial(_from_call, name) if name in _STORED_AS_CALLS else stored_class(name)


def _from_call(name: str, *arguments: Any) -> Any:
    kind = stored_class(name)
    restored = kind.__new__(kind)
    restored.__setstate__(dict(zip(_STORED_AS_CALLS[name], arguments, strict=False)))
    return restored
