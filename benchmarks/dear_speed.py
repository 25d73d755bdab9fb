"""A fitted DEAR against the one-row loop of formulations/dear.py, on Adult.

    python -m benchmarks.dear_speed

Both use the same networks, classifier, direct sets and settings. The loop takes the same time for
each row however many there are, so it is run on fewer.
"""

import time

import numpy as np
import torch

import recopt as ro
from benchmarks.dear_models import fitted_dear, setting
from formulations.dear import Row, cheapest
from recopt.backends.heuristics.autograd.surface import surface_of, tensor

ROWS = 500


def literal_rows(problem, mechanism, sets, row):
    """One row as the formulation takes it, in min-max units, and the ends of its box."""
    space, surface = problem.compiled.space, surface_of(problem.compiled, "cpu")
    ours, theirs, networks = mechanism.coordinates, surface.coordinates, mechanism.networks
    x = tensor(theirs.vectors(space, row[None])[0], "cpu")
    scale = tensor(theirs.scale / ours.scale, "cpu")
    shift = tensor((theirs.origin - ours.origin) / ours.scale, "cpu")
    # The classifier takes a binary category as its second column only, and categories first.
    order = [*np.flatnonzero(theirs.level == 1), *np.flatnonzero(theirs.level < 0)]
    order = torch.tensor(order)

    def for_set(k):
        S, which = np.flatnonzero(np.isin(ours.owner, mechanism.sets[k])).tolist(), slice(k, k + 1)
        spread = torch.eye(len(x))[S]

        def g(v, x_S):
            given = (x_S @ spread * scale + shift)[None, None]
            return (networks.decode(v[None, None], given, which)[0, 0] - shift) / scale

        v = networks.encode((x * scale + shift)[None, None], which)[0, 0]
        return Row(lambda point: problem.model.module(point[order])[0], g, x, v, S)

    fixed = torch.as_tensor(~space.movable[theirs.owner])
    return [for_set(k) for k in sets], torch.where(fixed, x, 0.0), torch.where(fixed, x, 1.0)


def race(classifier, direct, loop_rows):
    problem, refused, _ = setting("adult", classifier)
    dear, X, schema = fitted_dear("adult", problem), refused[:ROWS], problem.compiled.space.schema
    mechanism = dear._mechanism
    sets = range(len(mechanism.sets))
    if direct:
        dear.direct, sets = ((direct,),), [mechanism.sets.index((schema.positions[direct],))]
    rows = [literal_rows(problem, mechanism, sets, row) for row in schema.encode(X[:loop_rows])]
    ro.solve(problem, X[:5], backend=dear)
    cheapest(*rows[0])
    started = time.perf_counter()
    solved = np.isfinite(ro.solve(problem, X, backend=dear).cost).mean()
    ours, started = (time.perf_counter() - started) / len(X), time.perf_counter()
    found = np.mean([cheapest(*row) is not None for row in rows])
    loop = (time.perf_counter() - started) / len(rows)
    print(
        f"| {classifier} | {direct or 'each of 11 features'} | {ours * 1e3:.2f} ms ({solved:.2f}) "
        f"| {loop * 1e3:.0f} ms ({found:.2f}, {len(rows)} rows) | {loop / ours:.0f} |"
    )


if __name__ == "__main__":
    print(
        "| Classifier | Direct sets | DEAR a row (success) | Loop a row | Ratio |\n"
        + "|---" * 5
        + "|"
    )
    for name in ("logistic", "network"):
        race(name, None, 10)
        race(name, "capital-gain", 50)
