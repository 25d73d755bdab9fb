import pytest
from sklearn.preprocessing import StandardScaler

import recopt as ro
from tests.support.readings import assert_faithful, table

torch = pytest.importorskip("torch")
nn = torch.nn


class Written(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(3, 4), nn.Linear(4, 2)

    def forward(self, x):
        return self.second(torch.relu(self.first(x)))


@pytest.mark.parametrize("name", ["stack", "written", "linear"])
def test_torch_stacks_are_read_in_eval_mode(name):
    X, y = table()
    torch.manual_seed(0)
    layers = [
        nn.Linear(3, 5),
        nn.BatchNorm1d(5),
        nn.ReLU(),
        nn.Dropout(0.2),
        nn.Linear(5, 1),
        nn.Sigmoid(),
    ]
    module = {"stack": nn.Sequential(*layers), "written": Written(), "linear": nn.Linear(3, 1)}[
        name
    ]
    scaler, optimiser = StandardScaler().fit(X), torch.optim.Adam(module.parameters(), 0.05)
    for _ in range(60):
        out = module(torch.tensor(scaler.transform(X)).float())
        out = out[:, 1] - out[:, 0] if name == "written" else out[:, 0]
        chance = out if name == "stack" else out.sigmoid()
        optimiser.zero_grad()
        nn.functional.binary_cross_entropy(chance, torch.tensor(y.to_numpy()).float()).backward()
        optimiser.step()
    output = "probability" if name == "stack" else "logit"
    assert_faithful(ro.TorchModel(module, output=output, preprocess=scaler), X)
    assert module.training


def test_another_activation_is_refused_by_name():
    X, _ = table()
    model = ro.TorchModel(
        nn.Sequential(nn.Linear(3, 2), nn.Tanh(), nn.Linear(2, 1), nn.Sigmoid()),
        output="probability",
    )
    with pytest.raises(ro.UnsupportedError, match="Tanh"):
        ro.solve(ro.Problem(model, X, target=1), X, backend="ortools")


def test_a_bare_module_is_told_to_be_wrapped():
    with pytest.raises(ro.SpecError, match="TorchModel"):
        ro.Problem(nn.Linear(3, 1), table()[0], target=1)


def test_a_sigmoid_that_is_passed_as_a_logit_is_refused():
    model = ro.TorchModel(nn.Sequential(nn.Linear(3, 1), nn.Sigmoid()), output="logit")
    with pytest.raises(ro.SpecError, match="output='probability'"):
        ro.Problem(model, table()[0], target=1)
    small_logits = nn.Sequential(nn.Linear(3, 1), nn.Sigmoid(), nn.Linear(1, 1))
    nn.init.constant_(small_logits[2].weight, 0.5)
    nn.init.constant_(small_logits[2].bias, 0.25)
    problem = ro.Problem(ro.TorchModel(small_logits, output="logit"), table()[0], target=1)
    assert problem.accepts(table()[0]).all()


CHANGES = {
    "hook": lambda layer: layer.register_forward_hook(lambda *_: None),
    "early hook": lambda layer: layer.register_forward_pre_hook(lambda *_: None),
    "forward": lambda layer: setattr(layer, "forward", layer.forward),
    "weights": lambda layer: layer.weight.data.mul_(1.0001),
}


@pytest.mark.parametrize("name", CHANGES)
def test_hooks_and_changes_are_never_skipped(name):
    X, _ = table()
    module = nn.Sequential(nn.Linear(3, 1), nn.Sigmoid())
    model = ro.TorchModel(module, output="probability", preprocess=StandardScaler().fit(X))
    problem = ro.Problem(model, X, target=1)
    module.eval()
    assert ro.solve(problem, X[:1], backend="exact")[0].status != "unknown"
    CHANGES[name](module[0])
    with pytest.raises(ro.SpecError, match="new Problem"):
        ro.solve(problem, X[:1], backend="exact")
    if name != "weights":
        with pytest.raises(ro.UnsupportedError, match="torch layer Linear has a forward"):
            ro.solve(ro.Problem(model, X, target=1), X, backend="ortools")
