"""The small simplex method against SciPy's."""

import numpy as np
import pytest
from scipy.optimize import linprog

from recopt.backends.search.kernels.trees import simplex

pytestmark = pytest.mark.usefixtures("plain")


def drawn(rng, is_whole):
    """Whole numbers make ties and degenerate corners; the others have columns of any scale."""
    m, n = rng.integers(1, 7, 2)
    if is_whole:
        A, b, c = rng.integers(-2, 3, (m, n)), rng.integers(-3, 3, m), rng.integers(0, 3, n)
        return A * 1.0, b * 1.0, c * 1.0, rng.integers(1, 4, n) * 1.0, np.ones(n)
    A, b = rng.normal(size=(m, n)) * (rng.random((m, n)) < 0.7), rng.normal(-0.3, 1, m)
    return A, b, rng.random(n), rng.uniform(0, 5, n), 10.0 ** rng.integers(-6, 7, n)


@pytest.mark.parametrize("is_whole", [True, False])
def test_the_optimum_and_the_verdict_are_those_of_linprog(is_whole):
    rng, outcomes = np.random.default_rng(0), set()
    for _ in range(120):
        A, b, c, upper, unit = drawn(rng, is_whole)
        program, x = np.block([[A / unit, -b[:, None]], [c / unit, 0.0]]), np.empty(len(c))
        bound = simplex.minimise(program, upper * unit, x)
        expected = linprog(c, -A, -b, bounds=[(0, end) for end in upper])
        outcomes.add(expected.status)
        assert bound == (pytest.approx(expected.fun, abs=1e-9) if expected.success else np.inf)
        if expected.success:
            assert c @ (x / unit) == pytest.approx(bound, abs=1e-9)
            assert (
                (A @ (x / unit) >= b - 1e-9).all() and (x >= 0).all() and (x <= upper * unit).all()
            )
    assert outcomes == {0, 2}
