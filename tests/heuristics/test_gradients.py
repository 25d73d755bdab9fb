"""The differentiable view of a model, against the model's own scores."""

import numpy as np
import pytest
from scipy.special import logit
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import recopt as ro

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


class Residual(torch.nn.Module):
    def __init__(self, output):
        super().__init__()
        self.output, self.drop = output, torch.nn.Dropout(0.5)
        self.weights = torch.nn.Parameter(torch.linspace(-1, 1, 8, dtype=torch.float64))

    def forward(self, x):
        score = self.drop(x + torch.tanh(x)) @ self.weights
        return (
            torch.sigmoid(score)
            if self.output == "probability"
            else torch.stack([-score, score], 1)
        )


def model_of(kind, loans):
    steps = loans.problem.model[:-1]
    if kind in ("logit", "probability"):
        return ro.TorchModel(Residual(kind), output=kind, preprocess=steps)
    if kind in ("relu", "tanh"):
        mlp = MLPClassifier((8,), kind, max_iter=15, learning_rate_init=0.05, random_state=0)
        return loans.fitted(mlp)
    encoders = [(OneHotEncoder(), ["job"]), (FunctionTransformer(np.log1p), ["debt"])]
    columns = make_column_transformer(*encoders, remainder=StandardScaler())
    middle = [PCA(6)] if kind == "pca" else []
    return make_pipeline(columns, *middle, LogisticRegression()).fit(loans.X, loans.y)


@pytest.mark.parametrize("kind", ["logit", "probability", "relu", "tanh", "log", "pca"])
def test_the_view_gives_the_models_logit_and_leads_to_actions(kind, loans, verified):
    from recopt.backends.heuristics.autograd.surface import surface_of, tensor

    problem = ro.Problem(model_of(kind, loans), loans.X, target=ro.Probability(1, at_most=0.3))
    space, surface = problem.compiled.space, surface_of(problem.compiled, "cpu")
    old, new = space.data[:40], space.data[40:80]
    change = surface.coordinates.vectors(space, new) - surface.coordinates.vectors(space, old)
    gain = surface.around(old, 0.0)(slice(None), tensor(change, "cpu")).detach().numpy()
    expected = logit(0.3) - logit(problem.score(loans.X[40:80]))
    np.testing.assert_allclose(gain[abs(expected) < 8], expected[abs(expected) < 8], atol=0.02)
    X = loans.X[~problem.accepts(loans.X)][:4]
    wachter = ro.backends.Wachter(max_steps=50)
    assert verified(problem, X, ro.solve(problem, X, backend=wachter)).all()


def test_auto_prefers_gradients_and_leaves_the_module_as_it_was(loans, verified):
    model = model_of("logit", loans)
    problem = ro.Problem(model, loans.X, target=1)
    X = loans.X[~problem.accepts(loans.X)][:3]
    with pytest.warns(ro.RecoptWarning, match="heuristic 'wachter'"), torch.no_grad():
        assert verified(problem, X, ro.solve(problem, X)).all()
    assert model.module.training
    assert model.module.weights.grad is None


@pytest.mark.parametrize("backend", [ro.backends.Wachter(), ro.backends.DEAR(steps=20)], ids=repr)
def test_a_flat_start_is_left_and_a_constant_model_is_unknown(backend, verified):
    X = np.random.default_rng(0).uniform(0, 1, (200, 2))
    module = torch.nn.Sequential(torch.nn.Linear(2, 1), torch.nn.ReLU(), torch.nn.Linear(1, 1))
    for parameter, value in zip(module.parameters(), ([[1, 0]], [-0.7], [[20]], [-1]), strict=True):
        parameter.data = torch.tensor(value, dtype=torch.float32)
    problem = ro.Problem(ro.TorchModel(module, output="logit"), X, target=1, cost=ro.L1(scale=None))
    solutions = ro.solve(problem, [[0.1, 0.5]], backend=backend)
    assert verified(problem, [[0.1, 0.5]], solutions).all()
    assert solutions[0].changes["x0"][1] == pytest.approx(0.75, abs=0.002)
    module[2].weight.data.zero_()
    constant = ro.Problem(ro.TorchModel(module, output="logit"), X, target=1)
    assert set(ro.solve(constant, X[:3], backend=backend).status) == {"unknown"}


def test_a_device_that_is_not_there_is_named(loans):
    for backend in (ro.backends.Wachter(device="cuda:99"), ro.backends.DEAR(device="abacus")):
        with pytest.raises(ro.SpecError, match="device=.*device='cpu'"):
            ro.solve(loans.problem, loans.refused, backend=backend)
