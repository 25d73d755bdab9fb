"""Pick the reader for an estimator."""

import sys
from typing import Any

from recopt.models.parsed import DenseModel, OffersTrees, TreeModel, UnreadableError
from recopt.models.torch_model import TorchModel


def parse(estimator: Any, inputs: Any) -> TreeModel | DenseModel:
    """Parse `estimator`, given a sample of the `inputs` that it is handed."""
    from recopt.models.readers import lightgbm, sklearn_dense, sklearn_trees, torch_stack, xgboost

    def is_a(module: str, *classes: str) -> bool:
        # An estimator's library is already loaded, so no other needs importing to rule it out.
        found = (getattr(sys.modules.get(module), name, None) for name in classes)
        return isinstance(estimator, tuple(cls for cls in found if cls is not None))

    if isinstance(estimator, OffersTrees):
        return estimator.tree_model()
    if isinstance(estimator, TorchModel):
        return torch_stack.read_torch(estimator, inputs)
    if is_a("sklearn.tree", "DecisionTreeClassifier") or is_a("sklearn.ensemble", *_FORESTS):
        return sklearn_trees.read_averaged(estimator)
    if is_a("sklearn.ensemble", "AdaBoostClassifier"):
        return sklearn_trees.read_adaboost(estimator)
    if is_a("sklearn.ensemble", "GradientBoostingClassifier"):
        return sklearn_trees.read_gradient_boosting(estimator)
    if is_a("sklearn.ensemble", "HistGradientBoostingClassifier"):
        return sklearn_trees.read_histogram_boosting(estimator)
    if is_a("xgboost", "XGBClassifier"):
        return xgboost.read_xgboost(estimator, inputs)
    if is_a("lightgbm", "LGBMClassifier"):
        return lightgbm.read_lightgbm(estimator, inputs)
    if is_a("sklearn.neural_network", "MLPClassifier"):
        return sklearn_dense.read_perceptron(estimator, inputs)
    if any(is_a(module, *classes) for module, classes in _LINEAR.items()):
        return sklearn_dense.read_linear(estimator, inputs)
    name = getattr(estimator, "__name__", type(estimator).__name__)
    raise UnreadableError(f"{name} is not a tree ensemble, a linear model or a ReLU network")


_FORESTS = ("RandomForestClassifier", "ExtraTreesClassifier")
_LINEAR = {
    "sklearn.linear_model": (
        "LogisticRegression",
        "PassiveAggressiveClassifier",
        "Perceptron",
        "RidgeClassifier",
        "RidgeClassifierCV",
        "SGDClassifier",
    ),
    "sklearn.svm": ("LinearSVC", "NuSVC", "SVC"),
    "sklearn.discriminant_analysis": ("LinearDiscriminantAnalysis",),
}
