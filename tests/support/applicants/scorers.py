"""The models of a drawn lender, each with the edges at which its score may jump."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from feature_engine import discretisation, encoding
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, OneHotEncoder, StandardScaler

import recopt as ro
from tests.support.applicants.population import AMOUNTS, COUNTS
from tests.support.pipelines.columns import pick


@dataclass
class Scorer:
    """`rules` are what the user must declare. `is_provable` is False if they have not."""

    model: Any
    edges: dict = field(default_factory=dict)
    rules: list = field(default_factory=list)
    is_provable: bool = True


def linear(rng, people):
    model = _fitted(people, pick(rng, StandardScaler, MinMaxScaler)(), LogisticRegression())
    # Far from 0, float32 arithmetic moves the score by so much that no proof may exist.
    return Scorer(model, is_provable=not people.origin)


def trees(rng, people):
    forest = RandomForestClassifier(pick(rng, 1, 3), max_depth=4, random_state=0)
    model = _fitted(people, "passthrough", forest)
    edges = {
        name: np.concatenate([_thresholds(tree, i) for tree in forest.estimators_])
        for i, name in enumerate(AMOUNTS)
    }
    return Scorer(model, edges)


def library_bins(rng, people):
    """A scorecard of feature-engine's bins, with a weight of evidence or a mean for each."""
    if rng.random() < 0.5:
        bins = discretisation.EqualFrequencyDiscretiser(AMOUNTS, q=4, return_object=True)
        values = encoding.WoEEncoder(AMOUNTS)
    else:
        cuts = {name: [-np.inf, *each, np.inf] for name, each in _cuts(people).items()}
        bins = discretisation.ArbitraryDiscretiser(cuts, return_object=True)
        values = encoding.MeanEncoder(AMOUNTS)
    model = _fitted(people, StandardScaler(), LogisticRegression(), before=[bins, values])
    return Scorer(model, {name: np.array(bins.binner_dict_[name][1:-1]) for name in AMOUNTS})


def tree_bins(rng, people):
    bins = discretisation.DecisionTreeDiscretiser(
        ["income"], regression=False, scoring="accuracy", cv=2, param_grid={"max_depth": [5]}
    )
    model = _fitted(people, StandardScaler(), LogisticRegression(), before=[bins])
    edges = {"income": _thresholds(bins.binner_dict_["income"].best_estimator_, 0)}
    return Scorer(model, edges, is_provable=not people.origin)  # the debt is read linearly


def own_bins(rng, people):
    """The user's own staircase. It is mostly declared, and must never give a false proof."""
    cuts, is_right = _cuts(people), bool(rng.random() < 0.5)

    def bins(name, values):
        return np.digitize(np.asarray(values), cuts[name], right=is_right)

    points = {}
    for name in AMOUNTS:
        at, size = bins(name, people.train[name]), len(cuts[name]) + 1
        good, every = np.bincount(at, people.repaid, size), np.bincount(at, minlength=size)
        points[name] = np.log((good + 1) / (every - good + 1))
    if people.band:  # with the same points on both sides, no bisection finds the band
        inside = bins("income", np.mean(people.band))
        points["income"][inside + 1] = points["income"][inside - 1]

    def staircase(table):
        return np.column_stack([points[name][bins(name, table[name])] for name in AMOUNTS])

    model = _fitted(people, FunctionTransformer(staircase), LogisticRegression())
    if rng.random() < 0.25:
        return Scorer(model, cuts, is_provable=False)
    return Scorer(model, cuts, [ro.AssumeMonotone(name, edges=cuts[name]) for name in AMOUNTS])


NEED_PANDAS = (library_bins, tree_bins)
KINDS = (*[linear] * 5, *[trees] * 4, *[library_bins] * 2, tree_bins, own_bins)


def _fitted(people, amounts, final, before=()):
    parts = [(amounts, AMOUNTS), (StandardScaler(), COUNTS)]
    if people.job == "dummies":
        parts.append(("passthrough", people.job_columns))
    elif people.job:
        parts.append((OneHotEncoder(handle_unknown="ignore"), people.job_columns))
    model = make_pipeline(*before, make_column_transformer(*parts), final)
    return model.fit(people.table(people.train), people.repaid.astype(int))


def _cuts(people):
    """Three round cuts of each amount, and the ends of the narrow band."""
    cuts = {name: np.quantile(people.train[name], [0.2, 0.5, 0.8]).round(1) for name in AMOUNTS}
    if people.band:  # a cut beside it might leave a bin without rows
        is_apart = np.abs(cuts["income"] - people.band[0]) > 200
        cuts["income"] = np.append(cuts["income"][is_apart], people.band)
    return {name: np.unique(each) for name, each in cuts.items()}


def _thresholds(tree, feature):
    return tree.tree_.threshold[tree.tree_.feature == feature]
