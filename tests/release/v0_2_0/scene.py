"""The policies and models behind the files of 0.2.0. Changing them breaks those files."""

import numpy as np
from sklearn.ensemble import VotingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures
from sklearn.tree import DecisionTreeClassifier

import recopt as ro
from tests.release import scene
from tests.release.scene import NUMBERS, RULES, X, weighted, y
from tests.release.stored import SECOND

ROWS = X[:12].assign(people=1 + np.arange(12) % 3, is_young=X["age"][:12] < 23)
LABELS = {
    "income": ro.Label("Monthly pay", unit="$"),
    "debt": ro.Label("Open loans", values={0: "no loan"}),
    "job": ro.Label("Trade", values={"pilot": "airline pilot"}),
    "age": "Age",
}
KINDS = (
    *scene.KINDS,
    *("policy", "conditions", "network", "pool", "logarithm", "products", "regressor", "xgboost"),
)
SPECS = {
    "old": "from tests.release import scene\nproblem = scene.problem('tree_pipeline')",
    "new": scene.SPEC,
}


def linear(shift=0.0):
    return weighted(LogisticRegression().fit(NUMBERS, y), [1.0, -0.75, 0.0], -5.1 + shift)


def refits():
    return [linear(shift) for shift in np.linspace(-1.2, 0.4, 9)]


def tree():
    return DecisionTreeClassifier(random_state=0).fit(NUMBERS, y)


def policy(second):
    """Every kind of condition, around the linear model and a `second` one."""
    return ro.AllOf(
        ro.Accepts(linear(), ro.Probability(1, at_least=0.4), margin=0.01).named("score"),
        ro.AnyOf(ro.Accepts(second, 1), ro.new("job").isin(["pilot"])).named("second look"),
        ro.If(ro.new("job") != "nurse", then=ro.new("debt") < 3),
        (ro.new("income") - ro.new("debt") > 3).named("affordable"),
    )


def policy_problem(second):
    cost = ro.L1(scale=None, weights={"debt": 1.25, "job": 1.75})
    return ro.Problem(policy(second), X, rules=RULES, cost=cost, labels=LABELS)


def network():
    model = MLPClassifier((2,), solver="lbfgs", random_state=0).fit(NUMBERS, y)
    model.coefs_ = [np.array([[1.0, 0.0], [-0.5, 1.0], [0.0, 0.0]]), np.array([[1.0], [-2.0]])]
    model.intercepts_ = [np.array([-2.0, -2.0]), np.array([-2.75])]
    return model


def pool():
    members = [("linear", LogisticRegression()), ("tree", DecisionTreeClassifier(random_state=0))]
    model = VotingClassifier(members, voting="soft", weights=[3, 1]).fit(NUMBERS, y)
    weighted(model.estimators_[0], [1.0, -0.75, 0.0], -5.1)
    return model


def behind(step, weights, offset):
    model = make_pipeline(step, LogisticRegression(max_iter=1000)).fit(NUMBERS, y)
    weighted(model[-1], weights, offset)
    return model


def xgboost():
    from xgboost import XGBClassifier

    model = XGBClassifier()
    model.load_model(SECOND.files / "xgboost.json")
    return model


def problem(kind):
    """A problem for each way in which 0.2.0 took a model's digest."""
    if kind in scene.KINDS:
        return scene.problem(kind)
    if kind == "policy":
        return policy_problem(tree())
    terms = {"rules": RULES, "cost": ro.L1(scale=None)}
    if kind == "conditions":
        return ro.Problem(ro.new("income") - ro.new("debt") >= 6, NUMBERS, **terms)
    if kind == "regressor":
        model = LinearRegression().fit(NUMBERS, y)
        model.coef_, model.intercept_ = np.array([10.0, -7.5, 0.0]), 500.0
        return ro.Problem(model, NUMBERS, target=ro.Score(at_least=551, below=580), **terms)
    if kind == "logarithm":
        model = behind(FunctionTransformer(np.log1p), [4.0, -1.0, 0.0], -7.1)
    elif kind == "products":
        products = PolynomialFeatures(interaction_only=True, include_bias=False)
        model = behind(products, [1.0, -0.25, 0.0, -0.125, 0.0, 0.0], -5.1)
    else:
        model = {"network": network, "pool": pool, "xgboost": xgboost}[kind]()
    return ro.Problem(model, NUMBERS, target=1, **terms)


def audit(problem, **settings):
    grouping = {"by": ["job", "is_young"], "weights": "people"}
    return ro.audit(problem, ROWS, budget=3, costs=True, **grouping, **settings)


def rules():
    """Those of the first release, and each kind that the second added."""
    income, debt = ro.new("income"), ro.new("debt")
    return [
        *scene.rules(),
        [ro.Round("income", 4)],
        [ro.Derived("burden", debt / (income + 1)), ro.new("burden") <= 0.1],
        [ro.Together("income", "job")],
        [ro.Wait("income", at_most=1, unit="years"), ro.Bounds("income", 0, 9)],
        [ro.Ensure(ro.AnyOf(income >= 8, ro.AllOf(debt < 1, ro.new("job") != "pilot")))],
        [ro.Ensure(ro.new("job").isin(["clerk", "nurse"]).named("grounded"))],
    ]


def targets():
    return [
        *scene.targets(),
        ro.Probability([1], above=0.4, at_most=0.7),
        ro.Score(above=551),
        ro.Score(at_least=551, below=560),
    ]


def backends():
    named = ro.backends
    small = {"steps": 30, "learning_rate": 0.01}
    return [
        named.Search(),
        named.Enumerate(max_actions=5000),
        named.ORTools("cp-sat"),
        named.PuLP(),
        named.CVXPY("HIGHS"),
        named.GrowingSpheres(samples=50),
        named.Face("knn", k=30, max_rows=100),
        named.FeatureTweaking(),
        named.Wachter(distance_weights=(0.1, 0.01), max_steps=30),
        named.Revise(distance_weights=(0.01,), max_steps=30, latent=2, **small),
        named.CCHVAE(samples=50, latent=2, **small),
        named.DEAR("income", encoder=(4,), decoder=(4,), max_steps=30, **small),
    ]


def torch_model():
    import torch

    layer = torch.nn.Linear(3, 1)
    weights = {"weight": torch.tensor([[1.0, -0.75, 0.0]]), "bias": torch.tensor([-5.1])}
    layer.load_state_dict(weights)
    return ro.TorchModel(layer, output="logit")
