"""What the second release stored still opens whole, and still works."""

from functools import cache

import numpy as np
import pytest

import recopt as ro
from tests.release.scene import X
from tests.release.stored import SECOND
from tests.release.v0_2_0 import scene, uses

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*accepted rows were not checked"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning"),
    pytest.mark.filterwarnings("ignore:.*reference rows.*:recopt.RecoptWarning"),
]
VALUES = SECOND.json("values")
unpickled = cache(SECOND.unpickled)
_NEEDS = {
    "torch": ("torch: ", "Wachter", "Revise", "CCHVAE", "DEAR"),
    "xgboost": ("learners: booster",),
}


def assert_kept(then, now, where="it"):
    """All that was there is there still, though a mapping may have gained keys."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert key in now, f"{where} lacks {key!r}"
            assert_kept(value, now[key], f"{where}[{key!r}]")
    elif isinstance(then, list):
        assert len(now) == len(then), where
        for at, (old, new) in enumerate(zip(then, now, strict=True)):
            assert_kept(old, new, f"{where}[{at}]")
    else:
        assert now == then, where


@pytest.mark.parametrize("key", [key for key in VALUES if ": " in key])
def test_a_pickled_object_does_what_it_did(key):
    for package, signs in _NEEDS.items():
        if any(sign in f"{key} {VALUES[key]}" for sign in signs):
            pytest.importorskip(package)
    file, name = key.split(": ")
    assert_kept(VALUES[key], uses.seen(name, unpickled(file)[name]))


@pytest.mark.parametrize("kind", scene.KINDS)
def test_a_saved_audit_has_its_figures_and_matches_its_model(kind):
    if kind == "xgboost":
        pytest.importorskip("xgboost")
    saved, problem = ro.Audit.from_json(SECOND.files / f"audit_{kind}.json"), scene.problem(kind)
    assert saved.record["format_version"] == 2
    assert_kept(VALUES[f"audit {kind}"], uses.plain(uses.figures(saved)))
    # The digest of these was taken on a sample of the reference rows.
    unproved = ["model (cannot be compared)"] if kind in ("function", "logarithm") else []
    assert saved.differences(problem, scene.ROWS) == unproved
    holds = saved.verify(problem, scene.ROWS)["holds"]
    assert len(holds) == len(scene.ROWS) - saved.counts["infeasible"] and holds.all()
    again = ro.solve(problem, scene.ROWS, budget=3, backend="enumerate")
    assert list(saved.rows["status"]) == list(again.status)
    np.testing.assert_allclose(saved.rows["cost"], again.cost)


def test_an_early_record_tells_what_its_digest_can():
    saved, problem = ro.Audit.from_json(SECOND.files / "audit_linear.json"), scene.problem("linear")
    other = problem.replace(policy=ro.Accepts(scene.linear(shift=0.5), 1))
    assert saved.differences(other) == ["model"]
    stricter = problem.replace(target=ro.Probability(1, at_least=0.6))
    assert saved.differences(stricter) == ["model (cannot be compared)", "target"]
    with pytest.warns(ro.RecoptWarning, match="accepted rows were not checked"):
        assert set(saved.verify(problem)["checked"]) == {"witness"}


def test_the_json_of_a_diff_keeps_its_keys_and_values(tmp_path):
    assert_kept(uses.plain(SECOND.json("diff")), uses.plain(uses.diff_json(tmp_path)))


def keys(value):
    """The path of each key in a JSON value."""
    if isinstance(value, list):
        return set().union(*map(keys, value))
    if isinstance(value, dict):
        return {(key, *rest) for key, each in value.items() for rest in {(), *keys(each)}}
    return set()


def test_the_json_of_a_notice_keeps_its_keys():
    then, now = SECOND.json("notice"), ro.notice(scene.problem("policy"), X.iloc[2]).to_dict()
    assert keys(then) <= keys(now)
    assert all(now[key] == then[key] for key in ("format", "accepted", "nothing_helps"))


def test_advice_that_waits_rounds_and_derives_prints_as_it_did():
    kept = unpickled("advice")
    assert [str(each) for each in kept["solutions"]] == kept["printed"]
    assert str(kept["solution"]) == kept["printed"][0] and "wait" in kept["printed"][0].lower()
    assert kept["cost"] == 2 * ro.L1(weights={"age": 0.01, "tenure": 0.01})
    assert kept["scorer"].budget == 0.3
