"""The state that decides a library object's answers, without the reports, timings and seeds.

This goes into `model_digest`, so a change here needs a new version there.
"""

import json
from functools import partial
from typing import Any

from recopt.models.calling.snapshot import idle_attributes
from recopt.models.calling.torch_model import TorchModel
from recopt.models.calling.wrappers import is_kind, own_threshold
from recopt.models.mean import MeanOfFits
from recopt.models.readers.parsed import TreeModel, UnreadableError

_ONLY_IN_FITTING = {
    *("random_state", "_random_state", "_random_seed", "n_threads", "_optimizer", "cv"),
    *("scoring", "scorer_", "_scorer", "score_func", "eval_metric"),
}


def fitted_state(thing: Any) -> Any:
    """Values, containers and other objects that settle what `thing` does; None if not known."""
    if is_kind(thing, "BaseSearchCV"):
        return [thing.best_estimator_]
    if isinstance(thing, MeanOfFits):
        return thing.models, thing.scale
    if is_kind(thing, "RecourseLearner", library="recopt"):
        names = getattr(thing, "feature_names_in_", None)
        return _trees(thing.tree_model()), thing.classes_, names, own_threshold(thing)
    if isinstance(thing, TorchModel):
        return thing.output, thing.preprocess, _torch_layers(thing)
    if is_kind(thing, "XGBModel", library="xgboost"):
        return thing.get_booster(), thing.missing, getattr(thing, "classes_", None)
    if is_kind(thing, "Booster", library="xgboost"):
        return _xgboost(thing)
    if is_kind(thing, "Booster", library="lightgbm"):
        return thing.model_to_string().partition("end of trees")[0], thing.pandas_categorical
    if is_kind(thing, "CatBoost", library="catboost"):
        return _catboost(thing)
    return _attributes(thing)


def _attributes(thing: Any) -> Any:
    """An object's attributes and slots, without those that only fitting uses."""
    if isinstance(thing, partial):
        return thing.func, thing.args, thing.keywords
    if not hasattr(thing, "__dict__"):
        return _pickled(thing)
    skipped = idle_attributes(thing) | _ONLY_IN_FITTING
    if type(thing).__module__.startswith("optbinning."):
        skipped |= {name for name in vars(thing) if name.startswith("_time_")}
    if type(thing).__module__.startswith("statsmodels."):
        skipped -= {"xnames", "const_idx"}  # which parameter goes with which column
    state = {name: value for name, value in vars(thing).items() if name not in skipped}
    slots = (name for kind in type(thing).__mro__ for name in vars(kind).get("__slots__", ()))
    return state, [getattr(thing, name, None) for name in slots if not name.startswith("__")]


def _pickled(thing: Any) -> Any:
    """A compiled class, such as scikit-learn's `Tree`, shows its state only to pickle."""
    try:
        return thing.__reduce_ex__(4)[1:3]  # the constructor's arguments, and the state
    except Exception:
        return None


def _trees(model: TreeModel) -> Any:
    trees = [
        (
            tree.left,
            tree.right,
            tree.column,
            tree.edge,
            tree.missing_left,
            tree.value,
            dict(tree.left_codes),
        )
        for tree in model.trees
    ]
    return trees, model.offset, model.categories


def _torch_layers(model: TorchModel) -> Any:
    """The layers in the order in which they run, so that a `forward` of the user's is covered."""
    from recopt.models.readers.torch_stack import traced_layers

    try:
        layers = list(traced_layers(model))
    except UnreadableError:  # a black box, which is never compared by its digest alone
        layers = [("module", model.module)]
    return [(name, None if layer is None else _torch_weights(layer)) for name, layer in layers]


def _torch_weights(layer: Any) -> Any:
    weights = {
        name: (str(tensor.dtype), tensor.detach().cpu().double().numpy())
        for name, tensor in layer.state_dict().items()
    }
    return layer.extra_repr(), weights


def _xgboost(booster: Any) -> Any:
    learner = json.loads(booster.save_raw("json"))["learner"]
    return (
        json.dumps(learner["gradient_booster"], sort_keys=True),
        learner["learner_model_param"]["base_score"].strip("[]"),
        learner["objective"]["name"],
        learner["attributes"].get("best_iteration"),
        booster.feature_names,
    )


def _catboost(model: Any) -> Any:
    from recopt.models.readers.catboost.export import exported

    if model.get_text_feature_indices() or model.get_embedding_feature_indices():
        return None  # CatBoost does not write such a model as JSON
    dump = exported(model)
    del dump["model_info"]  # it has the time of the fit
    loss = model.get_all_params().get("loss_function")
    return json.dumps(dump, sort_keys=True), loss, model.classes_, own_threshold(model)
