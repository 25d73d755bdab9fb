"""The scores of a curve sum and the envelopes of their curves, against every point listed."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.spatial import ConvexHull
from sklearn.calibration import CalibratedClassifierCV

import recopt as ro
from recopt.backends.search.kernels.trees import curve_sums, derived
from tests.support.kernels import Scene, X, accepts

pytestmark = pytest.mark.usefixtures("plain")


@cache
def calibrated():
    booster = accepts("boosting").model
    labels = booster.predict(X) ^ (np.arange(len(X)) % 7 == 0)
    return CalibratedClassifierCV(booster, cv=2).fit(X, labels)


@pytest.fixture
def scene(plain):
    return Scene(ro.Accepts(calibrated(), ro.Probability(True, at_least=0.7)))


def score_constraints(scene):
    return [
        (t, constraint)
        for t, constraint in enumerate(scene.goals.constraints)
        if constraint.curve_sum >= 0
    ]


def corners(scene, within, score_constraint):
    """Score and height at both ends of each piece that the node leaves open."""
    term = scene.joint.terms[score_constraint.curve_term]
    for p in scene.open_pieces(within)[term.variable]:
        piece, entry = scene.joint.pieces[p], scene.joint.entries[term.offset + p]
        for position in (piece.near, piece.far):
            score = piece.value + derived.stride_of(piece) * position
            yield score, entry.base + entry.slope * position


def feature_points(scene):
    """Each choice of the features' pieces once."""
    return scene.points[np.unique(scene.points[:, :3], axis=0, return_index=True)[1]]


def test_the_heights_add_up_to_just_over_the_models_probability(scene):
    points = feature_points(scene)
    values = pd.DataFrame(scene.relaxation.value[0][points[:, :3]], columns=X.columns)
    for point, chance in zip(points, calibrated().predict_proba(values)[:, 1], strict=True):
        total = sum(
            curve_sums.height_at(
                scene.joint, scene.state.box, score_constraint, scene.activity(t, point)
            )
            for t, score_constraint in score_constraints(scene)
        )
        assert chance <= total <= chance + 0.01


@pytest.mark.parametrize("room", [1.2, 100.0])
def test_confined_scores_keep_those_of_every_accepted_point(scene, room):
    points = feature_points(scene)
    checked = scene.verified(scene.relaxation.value[0][points])
    cost_cutoff = room * checked.cost[checked.accepted].min()
    live, variables = scene.node(cost_cutoff)
    curve_sums.confine_scores(live, scene.joint, scene.goals.constraints, variables.box)
    points = points[checked.accepted & (checked.cost <= cost_cutoff)]
    for t, score_constraint in score_constraints(scene):
        kept = [score for score, _ in corners(scene, variables.box, score_constraint)]
        made = [scene.activity(t, point) for point in points]
        forest = scene.relaxation.arrays.constraints[t].forest
        assert min(kept) <= min(made) and max(made) <= max(kept) <= forest.extent[1] + 1e-4


@pytest.mark.parametrize("slope", [0.0, 0.02, 0.1, 0.5])
def test_the_tangent_is_the_lowest_above_every_corner(scene, slope):
    within = scene.node(100.0)[1].box
    for _, score_constraint in score_constraints(scene):
        scores, heights = np.transpose(list(corners(scene, within, score_constraint)))
        touching, line = curve_sums._tangent(scene.joint, within, score_constraint, slope)
        assert line == pytest.approx(max(heights - slope * scores))
        assert touching == pytest.approx(scores[np.argmax(heights - slope * scores)])


def test_the_envelopes_slope_is_that_of_the_convex_hull(scene):
    within = scene.node(100.0)[1].box
    for _, score_constraint in score_constraints(scene):
        ends = np.array(list(corners(scene, within, score_constraint)))
        across, up, offset = ConvexHull(ends).equations.T
        slopes, offsets = -across[up > 0] / up[up > 0], -offset[up > 0] / up[up > 0]
        for score in np.linspace(ends[:, 0].min(), ends[:, 0].max(), 6)[1:-1]:
            expected = slopes[np.argmin(slopes * score + offsets)]
            found = curve_sums._envelope_slope(
                scene.joint, within, score_constraint, score, 3 * expected
            )
            assert found == pytest.approx(expected, rel=0.01)
