"""Find code that a user has put into a library's object, where no sample of rows may show it."""

import re
import sys
from collections.abc import Iterator
from typing import Any

from recopt.models.calling.torch_model import TorchModel
from recopt.models.readers.registry import reader_of

# Not "abc", which is the module of any class that a user makes with `type` from an abstract base.
_LIBRARIES = (
    *("sklearn", "imblearn", "xgboost", "lightgbm", "optbinning", "statsmodels", "torch"),
    *("catboost", "feature_engine", "category_encoders", "skrub", "recopt", "builtins"),
    "optuna_integration",
)
_ANSWERING = ("predict", "predict_proba", "decision_function", "transform", "__getattr__")
# Methods that play no part in an answer, or whose result is read in their place.
_HARMLESS = re.compile(
    r"_?(partial_)?fit(_transform|_predict)?|_?(get|set)_\w*(params?|param_names|request|routing)"
    r"|score|inverse_transform|get_feature_names_out|_get_support_mask|_run_search|_\w+_tags"
    r"|feature_importances_|_repr_\w+|__(?!getattr|call)\w+__"
)
_MEMBERS = (
    "estimators_",
    "init_",
    "final_estimator_",
    "_Booster",
    "calibrated_classifiers_",
    "calibrators",
)


def own_code(thing: Any) -> str | None:
    """In words, the first method of `thing` that is not its library's; None if there is none."""
    classes = type(thing).__mro__
    # A reader answers for its class and for the bases of that.
    vouched = reader.kind.__mro__ if (reader := reader_of(thing)) else ()
    trusted = [c for c in classes if c in vouched or c.__module__.split(".")[0] in _LIBRARIES]
    for holder in (thing, *(each for each in classes if each not in trusted)):
        for name, value in getattr(holder, "__dict__", {}).items():
            is_code = callable(value) or hasattr(value, "__get__")
            if not is_code or _HARMLESS.fullmatch(name):
                continue
            if name in _ANSWERING or any(name in vars(each) for each in trusted):
                return f"{type(thing).__name__} has a {name} of its own"
    return None


def own_code_within(thing: Any) -> str | None:
    """As `own_code`, for an estimator or a wrapper with the fitted parts that it answers by."""
    if isinstance(thing, TorchModel):
        return own_code(thing) or next(_in_torch(thing.module), None)
    held = [getattr(thing, "__dict__", {}).get(name) for name in _MEMBERS]
    found = (own_code_within(member) for member in _flattened(held))
    return own_code(thing) or next(filter(None, found), None)


def global_torch_hooks() -> list[dict[int, Any]]:
    hooks = sys.modules["torch.nn.modules.module"]
    return [hooks._global_forward_hooks, hooks._global_forward_pre_hooks]


def _in_torch(root: Any) -> Iterator[str]:
    """Tracing follows a module that the user wrote, but looks inside no layer and runs no hook."""
    if any(global_torch_hooks()):
        yield "torch has a forward hook on all modules"
    for module in root.modules():
        hooks = [*module._forward_hooks.values(), *module._forward_pre_hooks.values()]
        # Pruning and weight norms are hooks too, but only set the weights that are read.
        if any(not type(hook).__module__.startswith("torch.nn.utils.") for hook in hooks):
            yield f"the torch layer {type(module).__name__} has a forward hook"
        if type(module).__module__.startswith("torch.") and (found := own_code(module)):
            yield f"the torch layer {found}"


def _flattened(held: Any) -> Iterator[Any]:
    for each in held:
        if isinstance(each, list) or getattr(each, "dtype", None) == "O":
            yield from _flattened(each)
        elif hasattr(each, "__dict__"):
            yield each
