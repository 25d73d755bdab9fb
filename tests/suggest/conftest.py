import warnings

import numpy as np
import pytest

import recopt as ro


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def suggest():
    """Suggest for a table, and check what every result must keep.

    Without a `model`, the problem has one that uses every column and answers to none.
    """

    def run(data, model=None, **options):
        model = (lambda X: np.full(len(X), 0.4)) if model is None else model
        if not isinstance(model, ro.AllOf | ro.AnyOf):
            options.setdefault("target", 1)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ro.RecoptWarning)
            problem = ro.Problem(model, data, **options)
            with warnings.catch_warnings():
                warnings.simplefilter("error")
                suggested = ro.suggest_rules(problem)
            completed = problem.replace(rules=[*problem.rules, *suggested])
        names = {}
        exec(str(suggested), names)
        assert names["suggested"] == list(suggested)
        assert len(suggested.evidence) == len(suggested)
        assert list(ro.suggest_rules(completed)) == []
        return suggested

    return run
