"""DEAR against known mechanisms and against formulations/dear.py."""

import json

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
from matplotlib.figure import Figure
from sklearn.linear_model import LogisticRegression

import recopt as ro
from benchmarks.dear_mechanisms import measure, problem_on, world
from recopt.backends import DEAR
from recopt.problem.query import read_query

torch = pytest.importorskip("torch")

from formulations import dear as literal  # noqa: E402
from recopt.backends.dear.gradient import SmoothMechanism  # noqa: E402
from recopt.backends.heuristics.base import unlimited_task  # noqa: E402
from recopt.backends.heuristics.state import HeuristicState  # noqa: E402


@pytest.fixture(scope="module")
def known():
    problem = problem_on(world(0))
    return problem, DEAR("x1").fit(problem)


@pytest.mark.parametrize("seed", range(3))
def test_it_learns_known_mechanisms(seed, known):
    problem, dear = known
    if seed:
        problem = problem_on(world(seed))
        dear = DEAR("x1").fit(problem, random_state=seed)
    figures = measure(dear, problem, seed)
    assert figures["slope"] == pytest.approx(0.8, abs=0.05)
    assert dear.elasticities(problem, problem.data).linear["x1"] == pytest.approx(0.8, abs=0.05)
    assert figures["independent moves"] <= 0.1
    assert figures["quadratic / true"] == pytest.approx(1, abs=0.1)
    assert figures["category right"] >= 0.9
    assert figures["unrelated switched"] == 0


def test_the_papers_loss_alone_does_not(known):
    problem, ours = known
    paper = DEAR("x1", loss="paper", encoder=(16, 32), decoder=(16, 32), latent=10).fit(problem)
    assert measure(paper, problem, 0)["slope"] < 0.6
    X = problem.data[:200]
    drift = [
        each.cost_split(problem, X, {"x1": X.x1 + 1}).entanglement.mean() for each in (ours, paper)
    ]
    assert 10 * drift[0] < drift[1]


def test_no_action_means_no_change(known):
    problem, dear = known
    X = problem.data[:200]
    pd.testing.assert_frame_equal(dear.follow(problem, X, {"x1": X.x1}), X, check_exact=True)


def test_answers_have_a_direct_and_an_indirect_part(known, verified):
    """The model is a plain function, so this is the scan."""
    problem, dear = known
    X = problem.data[problem.data.eval("x1 + linear").between(-3, -1)][:20]
    solutions = ro.solve(problem, X, backend=dear)
    assert verified(problem, X, solutions).all()
    change = solutions.points[["x1", "linear"]] - X[["x1", "linear"]]
    assert (change.linear / change.x1).mean() == pytest.approx(0.8, abs=0.05)
    assert (solutions.points.eval("x1 + linear") < 0.001).all()
    for each in solutions:
        assert set(each.changes) - set(each.indirect) == {"x1"}
        assert each.direct_cost + each.indirect_cost == pytest.approx(each.cost)
    ax = dear.plot_cost_split(solutions, Figure().subplots())
    assert [label.get_text() for label in ax.get_xticklabels()] == ["direct", "indirect"]
    assert len(dear.plot_entanglement(problem, X, Figure().subplots()).patches) == 1


@pytest.fixture(scope="module")
def small():
    """Three features from 0 to 1 and the direct set {a, b}, in our form and the literal one."""
    a, b, noise = np.random.default_rng(0).normal(size=(3, 1000))
    X = pd.DataFrame({"a": a, "b": b, "c": a - 0.5 * b + 0.5 * noise})
    X = (X - X.min()) / (X.max() - X.min())
    model = LogisticRegression(C=10).fit(X, X.sum(axis=1) > 1.55)
    problem = ro.Problem(model, X, target=True, rules=[ro.Decrease("c")], cost=ro.L1())
    dear = DEAR(["a", "b"], steps=300).fit(problem)
    networks, coordinates = dear._mechanism.networks, dear._mechanism.coordinates
    mean, std = (torch.tensor(each).float() for each in (coordinates.origin, coordinates.scale))

    def encode(x):
        return networks.encode(((x - mean) / std).reshape(1, -1, 3), slice(None))[0]

    def g(v, x_S):
        given = (torch.cat([x_S, torch.zeros(1)]) - mean) / std
        return networks.decode(v[None, None], given[None, None], slice(None))[0, 0] * std + mean

    def f(x):
        return x @ torch.tensor(model.coef_[0]).float() + model.intercept_[0]

    one = X[pd.Series(model.decision_function(X)).between(-1.2, -0.8)][:1]
    x = torch.tensor(one.to_numpy()[0]).float()
    return problem, dear, one, literal.Row(f, g, x, encode(x)[0], [0, 1]), encode


def relaxation(problem, dear, X):
    state = HeuristicState(
        unlimited_task(problem, read_query(problem.compiled, X), np.arange(len(X)))
    )
    return SmoothMechanism(state, dear._mechanism, np.zeros(len(X), dtype=int))


def test_proposition_1_against_autograd_and_a_real_step(small):
    problem, dear, X, row, encode = small
    d = torch.tensor([0.004, -0.002])
    data = torch.tensor(problem.data.to_numpy()).float()
    slopes = torch.linalg.lstsq(data[:, :2] - data[:, :2].mean(0), encode(data)).solution.T
    split = dear.cost_split(problem, X, {"a": X.a + 0.004, "b": X.b - 0.002}).iloc[0]
    assert (split.direct, split.indirect) == pytest.approx(
        literal.proposition_1(row, d, slopes), rel=1e-3
    )
    real = float(((row.moved(d) - row.x) ** 2).sum())
    assert split.direct + split.elasticity == pytest.approx(real, rel=0.02)


def test_entanglement_is_the_mixed_hessian(small):
    problem, dear, X, row, _ = small
    jacobian, std = (
        torch.autograd.functional.jacobian,
        torch.tensor(problem.data.std(ddof=0).values),
    )
    mixed = jacobian(lambda v: jacobian(lambda s: row.g(v, s), row.x[:2], create_graph=True), row.v)
    expected = (mixed[..., 0] * std[:2] / std[:, None]).abs().mean()
    assert dear.entanglement(problem, X)["a + b"].item() == pytest.approx(float(expected), rel=1e-3)


def test_proposition_2_against_autograd_and_a_numeric_optimum(small):
    problem, dear, X, row, _ = small
    action = dear.closed_form(problem.replace(rules=[]), X)
    expected = literal.proposition_2(row, 0.5, 0.1)
    np.testing.assert_allclose((action - X[["a", "b"]]).iloc[0], expected, rtol=1e-3)

    def equation_8(d):
        return 0.1 * d @ d + (0.5 - float(row.f(row.moved(torch.tensor(d).float())))) ** 2

    optimum = scipy.optimize.minimize(equation_8, np.zeros(2), method="Nelder-Mead", tol=1e-7).x
    assert np.linalg.norm(optimum - expected.numpy()) < 0.15 * np.linalg.norm(optimum)


def test_the_closed_form_is_an_action_within_the_rules(small):
    problem, dear, *_ = small
    problem, X = problem.replace(rules=[ro.Round("a", 0.05)]), problem.data[:30]
    action, accepted = dear.closed_form(problem, X, "a"), problem.accepts(X)
    after = dear.follow(problem, X, action)
    assert after[["a", "b"]].equals(action) and after[accepted].equals(X[accepted])
    assert ro.verify(problem, X, after)["allowed"].all()
    assert (problem.score(after) > problem.score(X))[~accepted].all()
    with pytest.raises(ro.SpecError, match="No direct set holds"):
        dear.closed_form(problem, X, "c")
    with pytest.raises(ro.SpecError, match="one set"):
        dear.closed_form(problem, X, [["a"], ["b"]])
    with pytest.raises(ro.UnsupportedError, match="no gradient"):
        dear.closed_form(ro.Problem(lambda X: X["a"], problem.data, target=1), X)


def test_the_lagrangian_is_the_literal_one(small):
    problem, dear, X, row, _ = small
    relaxed, at = relaxation(problem, dear, X), torch.tensor([0])
    for d in (torch.tensor([-0.05, 0.02]), torch.tensor([0.05, 0.02])):
        change = relaxed.change(at, torch.cat([d, torch.zeros(1)])[None])
        point = row.moved(d)
        kept = torch.minimum(point, torch.tensor([1, 1, row.x[2]]))
        hinge = literal.lagrangian(row, point, 0.5, 0.1, torch.tensor([0, 0, -1.0]))
        hinge -= literal.lagrangian(row, point, 0.5, 0.1)
        assert (hinge > 0) == (d[0] > 0)
        expected = float(literal.lagrangian(row, kept, 0.5, 0.1) + hinge)
        assert relaxed.lagrangian(at, change, 0.5, 0.1)[0].item() == pytest.approx(
            expected, rel=1e-4
        )


def test_it_is_no_dearer_than_the_literal_loop(small):
    problem, dear, X, row, _ = small
    problem = problem.replace(rules=[])
    point = literal.algorithm_1(row, torch.zeros(3), torch.ones(3))
    cost = ro.solve(problem, X, backend=dear)[0].cost
    assert ro.solve(problem, X)[0].cost <= cost <= float((point - row.x).abs().sum())


def test_direct_sets_are_kept_to_without_a_gradient(loans, verified):
    model = loans.problem.model
    problem = ro.Problem(lambda rows: model.predict_proba(rows)[:, 1], loans.X, target=1)
    dear, X = DEAR([["income", "job"], "debt"], steps=30), loans.refused[:4]
    solutions = ro.solve(problem, X, backend=dear)
    assert verified(problem, X, solutions).all()
    for each in solutions:
        acted = set(each.changes) - set(each.indirect)
        assert acted <= {"income", "job"} or acted == {"debt"}
    assert ("income + job", "job=full") in dear.elasticities(problem, X).index


def test_support_buys_accepted_neighbours(loans):
    entries = {"plain": DEAR(steps=60), "supported": DEAR(steps=60, support=1.0)}
    table = ro.compare(loans.problem, loans.refused, entries, optimum=False).table
    assert table.ynn["plain"] < table.ynn["supported"] == 1
    assert table.median_cost["plain"] < table.median_cost["supported"]


def test_a_fitted_one_is_reused_and_torchs_seed_is_left_alone(loans):
    state = torch.get_rng_state()
    dear = DEAR(steps=5).fit(loans.problem)
    assert torch.equal(state, torch.get_rng_state())
    learned = dear._mechanism
    other = ro.Problem(loans.problem.model, loans.X[:300], target=1, rules=[ro.Immutable("age")])
    ro.solve(other, loans.refused[:1], backend=dear)
    assert dear._mechanism is learned


def test_save_and_load(known, loans, tmp_path):
    safetensors = pytest.importorskip("safetensors.torch")
    (problem, dear), path = known, tmp_path / "dear.safetensors"
    dear.save(path)
    loaded, X = DEAR.load(path), problem.data[:10]
    assert repr(loaded) == repr(dear)
    answers = [ro.solve(problem, X, backend=each).points for each in (dear, loaded)]
    pd.testing.assert_frame_equal(*answers, check_exact=True)
    with pytest.raises(ro.SpecError, match="unknown feature 'x1'"):
        ro.solve(loans.problem, loans.refused, backend=loaded)
    with pytest.raises(ro.SpecError, match="other features.*'quadratic' differs"):
        ro.solve(problem_on(problem.data.drop(columns="quadratic")), X, backend=loaded)
    with pytest.raises(ro.DataError, match="cannot be written"):
        dear.save(tmp_path)
    assert list(tmp_path.iterdir()) == [path]
    newer = safetensors.save({}, {"recopt.dear": json.dumps({"version": 2})})
    for content, message in [
        (path.read_bytes()[:-9], "damaged"),
        (b"", "damaged"),
        (newer, "version 2"),
    ]:
        path.write_bytes(content)
        with pytest.raises(ro.DataError, match=message):
            DEAR.load(path)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda p: DEAR("incme").fit(p), "Did you mean 'income'"),
        (lambda p: DEAR("age").fit(p.replace(rules=[ro.Immutable("age")])), "allow no action"),
        (lambda p: DEAR([]), "empty set"),
        (lambda p: DEAR(support=4), "share from 0 to 1"),
        (lambda p: DEAR(learning_rate=1e4, steps=60).fit(p), "diverged.*learning_rate"),
        (lambda p: DEAR().elasticities(p, p.data), "Call fit"),
        (lambda p: DEAR("age", steps=1).fit(p).follow(p, p.data, {"debt": 0}), "No direct set"),
        (lambda p: DEAR.load("no such file"), "cannot be read"),
    ],
)
def test_bad_input_is_named(loans, use, message):
    with pytest.raises(ro.RecoptError, match=message):
        use(loans.problem)
