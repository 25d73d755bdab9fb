"""The searches of Wachter, REVISE and C-CHVAE."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from recopt.backends.heuristics.autograd.descent import Lagrangian, descend
from recopt.backends.heuristics.autograd.surface import doubles, tensor
from recopt.backends.heuristics.autograd.vae import VAE
from recopt.backends.heuristics.state import HeuristicState
from recopt.backends.heuristics.tighten import bisect, tighten
from recopt.numerics import Floats, Ints, differs

_INPUT_RATE = 0.02
_LATENT_RATE = 0.05
_RESTARTS = 8
_LATENT_RADII = np.geomspace(0.1, 30.0, 20)


def descend_on_inputs(
    state: HeuristicState, weights: Sequence[float], steps: int, device: Any
) -> None:
    """Wachter's search: descend from each row with each weight, and restart where that fails."""
    _descend_from_rows(state, weights, steps, device)
    without_point = np.flatnonzero(np.isinf(state.cost))
    if state.has_time_for(without_point):
        _descend_from_random_points(state, without_point, min(weights), steps, device)
    tighten(state)


def _descend_from_rows(
    state: HeuristicState, weights: Sequence[float], steps: int, device: Any
) -> None:
    rows = np.arange(len(state.old)).repeat(len(weights))
    # A fraction of a category looks cheaper than the switch is, so a second set of runs has none.
    if any(domain.acts and not domain.feature.is_ordered for domain in state.space.domains):
        rows = np.tile(rows, 2)
    branch = state.branch(rows)
    lagrangian = Lagrangian(branch, device)
    for columns in lagrangian.coordinates.categories.values():
        lagrangian.high[len(rows) // 2 :, columns] = 0.0
    start = torch.zeros_like(lagrangian.low)
    by_run = np.resize(weights, len(rows))
    descend(
        lagrangian, start, _itself, lagrangian.boxed, by_run, _INPUT_RATE, steps, to_the_end=True
    )
    state.adopt(rows, branch)


def _descend_from_random_points(
    state: HeuristicState, rows: Ints, weight: float, steps: int, device: Any
) -> None:
    """Start from random points of each row's box: at the row itself, ReLUs may all be flat."""
    rows = rows.repeat(_RESTARTS)
    branch = state.branch(rows)
    lagrangian = Lagrangian(branch, device)
    random = np.random.default_rng(state.task.random_state)
    shares = random.random((_RESTARTS, len(lagrangian.coordinates)))
    shares = np.resize(shares, lagrangian.low.shape)
    start = lagrangian.low.lerp(lagrangian.high, tensor(shares, device))
    by_run = np.full(len(rows), weight)
    descend(lagrangian, start, _itself, lagrangian.boxed, by_run, _INPUT_RATE, steps)
    state.adopt(rows, branch)


def descend_on_code(state: HeuristicState, vae: VAE, weights: Sequence[float], steps: int) -> None:
    """REVISE: descend from each row's code with each weight; failing that, from codes near it."""
    rows = np.arange(len(state.old)).repeat(len(weights))
    _descend_from(state, vae, rows, np.zeros((1, 1)), np.resize(weights, len(rows)), steps)
    rows = np.flatnonzero(np.isinf(state.cost)).repeat(_RESTARTS)
    if not state.has_time_for(rows):
        return
    noise = np.random.default_rng(state.task.random_state).normal(size=(_RESTARTS, vae.latent))
    sizes = np.geomspace(0.5, 4, _RESTARTS)[:, None]
    shifts = np.resize(noise * sizes, (len(rows), vae.latent))
    _descend_from(state, vae, rows, shifts, np.full(len(rows), np.median(weights)), steps)


def _descend_from(
    state: HeuristicState, vae: VAE, rows: Ints, shifts: Floats, weights: Floats, steps: int
) -> None:
    """One descent for each of `rows`, which may repeat, from the row's code plus its shift."""
    device = vae.fixed.device
    branch = state.branch(rows)
    lagrangian = Lagrangian(branch, device)
    x = vae.vectors(state.space, branch.old)
    to_min_max = tensor(vae.coordinates.scale / lagrangian.coordinates.scale, device)

    def decode(at: torch.Tensor, code: torch.Tensor) -> torch.Tensor:
        return vae.change(code, x[at]) * to_min_max

    start = vae.encode(x)[0] + tensor(shifts, device)
    descend(lagrangian, start, decode, _itself, weights, _LATENT_RATE, steps)
    state.adopt(rows, branch)


def sample_codes(state: HeuristicState, vae: VAE, samples: int) -> None:
    """C-CHVAE: try codes on growing L1 spheres around each row's own, then bisect to the best."""
    random = np.random.default_rng(state.task.random_state)
    x = vae.vectors(state.space, state.old)
    code = vae.encode(x)[0]

    def proposals(owner: Ints, shifts: Floats) -> Floats:
        change = vae.change(code[owner] + tensor(shifts, x.device), x[owner])
        return vae.coordinates.moved(state.old[owner], doubles(change))

    best_shift = np.zeros(code.shape)
    for radius in _LATENT_RADII:
        rows = state.unsolved
        if not state.has_time_for(rows):
            break
        noise = random.laplace(size=(samples, code.shape[1]))
        on_sphere = radius * noise / np.abs(noise).sum(axis=1, keepdims=True)
        shifts = np.tile(on_sphere, (len(rows), 1))
        owner = rows.repeat(samples)
        tried = proposals(owner, shifts)
        is_accepted = state.attempt(owner, tried, cheaper_only=True)
        was_kept = is_accepted & ~differs(tried, state.proposals[owner]).any(axis=1)
        best_shift[owner[was_kept]] = shifts[was_kept]
    rows = np.flatnonzero(np.isfinite(state.cost))
    bisect(state, rows, lambda share: proposals(rows, share * best_shift[rows]))


def _itself(at: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    return values
