"""Derivatives of the learned decoder: elasticities, entanglement, and Proposition 1's costs."""

from collections.abc import Callable

import numpy as np
import torch

from recopt.backends.dear.mechanism import Mechanism
from recopt.backends.heuristics.autograd.surface import doubles, tensor
from recopt.backends.heuristics.coordinates import Coordinates
from recopt.data.sampling import subsample
from recopt.numerics import Floats
from recopt.space.space import Space

_REGRESSION_ROWS = 20_000


def elasticities(mechanism: Mechanism, space: Space, rows: Floats, k: int, column: int) -> Floats:
    """Rows by columns: the derivative of g by one direct column, in the user's units."""
    x, code, decode = _encoded(mechanism, space, rows, k)
    along = torch.zeros_like(x)
    along[..., column] = 1.0
    scale = mechanism.coordinates.scale
    return doubles(_derivative(lambda s: decode(code, s), x, along)[0]) * scale / scale[column]


def entanglement(mechanism: Mechanism, space: Space, rows: Floats, k: int) -> Floats:
    """For each row, the mean size of the decoder's mixed second derivatives, on z-scores."""
    x, code, decode = _encoded(mechanism, space, rows, k)
    networks = mechanism.networks
    sizes = []
    for column in networks.direct[k, 0].nonzero()[:, 0]:
        along_x = torch.zeros_like(x).index_fill(2, column, 1.0)

        def slope(v: torch.Tensor, along: torch.Tensor = along_x) -> torch.Tensor:
            return _derivative(lambda s: decode(v, s), x, along)

        for entry in networks.used[k, 0].nonzero()[:, 0]:
            along_code = torch.zeros_like(code).index_fill(2, entry, 1.0)
            sizes.append(doubles(_derivative(slope, code, along_code)[0].abs().mean(dim=1)))
    return np.mean(sizes, axis=0)


def jacobian_costs(
    mechanism: Mechanism, space: Space, old: Floats, acted: Floats, k: int
) -> dict[str, Floats]:
    """By row, the costs that `DEAR.cost_split` lists for the action from `old` to `acted` on set k.

    They are those of the paper's Proposition 1, in squared min-max units.
    """
    x, code, decode = _encoded(mechanism, space, old, k)
    action = mechanism.vectors(space, acted)[None] - x
    drift = action @ tensor(_code_slopes(mechanism, space, k), x.device)
    to_min_max = mechanism.coordinates.scale / Coordinates.min_max(space).scale
    elastic = doubles(_derivative(lambda s: decode(code, s), x, action)[0]) * to_min_max
    entangled = doubles(_derivative(lambda v: decode(v, x), code, drift)[0]) * to_min_max
    is_direct = doubles(mechanism.networks.direct[k, 0]) > 0
    return {
        "direct": ((elastic + entangled)[:, is_direct] ** 2).sum(axis=1),
        "indirect": ((elastic + entangled)[:, ~is_direct] ** 2).sum(axis=1),
        "elasticity": (elastic[:, ~is_direct] ** 2).sum(axis=1),
        "entanglement": (entangled**2).sum(axis=1),
    }


def _code_slopes(mechanism: Mechanism, space: Space, k: int) -> Floats:
    """Columns by code entries: dv/dx_S, as the slope of a regression on the reference rows."""
    x, code, _ = _encoded(
        mechanism, space, subsample(space.data, _REGRESSION_ROWS, "random_in_order"), k
    )
    given = doubles((x * mechanism.networks.direct[k])[0])
    return np.linalg.lstsq(given - given.mean(axis=0), doubles(code[0]), rcond=1e-5)[0]


def _encoded(
    mechanism: Mechanism, space: Space, rows: Floats, k: int
) -> tuple[torch.Tensor, torch.Tensor, Callable[..., torch.Tensor]]:
    """The rows' z-scores and their codes, each (1, rows, columns), and the decoder of set k."""
    networks = mechanism.networks
    which = slice(k, k + 1)
    x = mechanism.vectors(space, rows)[None]
    return x, networks.encode(x, which), lambda code, given: networks.decode(code, given, which)


def _derivative(
    function: Callable[..., torch.Tensor], at: torch.Tensor, along: torch.Tensor
) -> torch.Tensor:
    """The directional derivative of `function`, which can itself be differentiated."""
    return torch.autograd.functional.jvp(function, at, along, create_graph=True)[1]
