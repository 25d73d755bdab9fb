"""On drawn Pipelines, a proof about a region holds for the reference rows that lie in it.

RECOPT_PIPELINE_REGIONS takes a range of seeds, such as 0:500.
"""

import numpy as np
import pytest

import recopt as ro
from recopt.errors import UnsupportedError
from tests.exact.test_pipelines import make_problem
from tests.support.pipelines.forms import FormScene
from tests.support.pipelines.lenders import scene_kind
from tests.support.pipelines.scene import Scene, draw_scene
from tests.support.seeds import seeds

pytestmark = pytest.mark.filterwarnings("ignore")
SEEDS = sorted({*seeds("RECOPT_PIPELINE_REGIONS", "5:8"), 35})  # 35 draws a network


@pytest.mark.parametrize("seed", SEEDS)
def test_a_proof_holds_for_the_reference_rows(seed):
    kind = scene_kind(seed)
    scene = draw_scene(seed, FormScene if kind is Scene and seed % 3 == 0 else kind)
    if scene.needs_batch or scene.family == "opaque":
        pytest.skip("this model cannot be read")
    with scene.settings():
        problem = make_problem(scene)
        if ro.backends.Search().obstacle(problem.compiled):
            pytest.skip("the search does not take this model")
        rows = scene.data[:60]
        costs = ro.solve(problem, rows, time_limit=600).cost
        budget = 1.2 * costs[np.isfinite(costs)].max(initial=0)
        try:
            certificate = ro.certify(problem, {}, budget=budget, time_limit=3)
        except UnsupportedError as refusal:
            # The search takes a network row by row, so only a small region can be decided.
            assert scene.family == "dense", scene
            assert "under a ReLU network" in str(refusal)
            return
    assert certificate.verdict != "all" or np.isfinite(costs).all(), scene
    assert certificate.verdict != "none" or np.isinf(costs).all(), scene
