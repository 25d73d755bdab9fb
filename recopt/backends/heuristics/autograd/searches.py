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
from recopt.numerics import Floats, Ints

_INPUT_RATE, _LATENT_RATE = 0.02, 0.05
_RESTARTS = 8
_LATENT_RADII = np.geomspace(0.1, 30.0, 20)


def descend_on_inputs(
    state: HeuristicState, weights: Sequence[float], steps: int, device: Any
) -> None:
    """From the row with each weight; then, since ReLUs go flat, from random points of its box."""
    switches = any(d.acts and not d.feature.is_ordered for d in state.space.domains)
    rows = np.tile(np.arange(len(state.old)).repeat(len(weights)), 1 + switches)
    branch = state.branch(rows)
    lagrangian = Lagrangian(branch, device)
    # A fraction of a category looks cheaper than the switch is, so half of the runs do without.
    for columns in lagrangian.coordinates.categories.values():
        lagrangian.high[len(rows) // 2 :, columns] = 0.0
    start, each = torch.zeros_like(lagrangian.low), np.resize(weights, len(rows))
    descend(lagrangian, start, _itself, lagrangian.boxed, each, _INPUT_RATE, steps, to_the_end=True)
    state.adopt(rows, branch)
    if len(rows := np.flatnonzero(np.isinf(state.cost)).repeat(_RESTARTS)) and not state.is_late:
        branch = state.branch(rows)
        lagrangian = Lagrangian(branch, device)
        shares = np.random.default_rng(state.task.random_state).random((_RESTARTS, start.shape[1]))
        shares = np.resize(shares, lagrangian.low.shape)
        start = lagrangian.low.lerp(lagrangian.high, tensor(shares, device))
        each = np.full(len(rows), min(weights))
        descend(lagrangian, start, _itself, lagrangian.boxed, each, _INPUT_RATE, steps)
        state.adopt(rows, branch)
    tighten(state)


def descend_on_code(state: HeuristicState, vae: VAE, weights: Sequence[float], steps: int) -> None:
    """From the row's own code with each weight; then, where that fails, from codes around it."""
    rows = np.arange(len(state.old)).repeat(len(weights))
    _descend_from(state, vae, rows, np.zeros((1, 1)), np.resize(weights, len(rows)), steps)
    if len(rows := np.flatnonzero(np.isinf(state.cost)).repeat(_RESTARTS)) and not state.is_late:
        noise = np.random.default_rng(state.task.random_state).normal(size=(_RESTARTS, vae.latent))
        shifts = np.resize(
            noise * np.geomspace(0.5, 4, _RESTARTS)[:, None], (len(rows), vae.latent)
        )
        _descend_from(state, vae, rows, shifts, np.full(len(rows), np.median(weights)), steps)


def _descend_from(
    state: HeuristicState, vae: VAE, rows: Ints, shifts: Floats, weights: Floats, steps: int
) -> None:
    branch, device = state.branch(rows), vae.fixed.device
    lagrangian, x = Lagrangian(branch, device), vae.vectors(state.space, branch.old)
    to_min_max = tensor(vae.coordinates.scale / lagrangian.coordinates.scale, device)

    def decode(at: torch.Tensor, code: torch.Tensor) -> torch.Tensor:
        return vae.change(code, x[at]) * to_min_max

    start = vae.encode(x)[0] + tensor(shifts, device)
    descend(lagrangian, start, decode, _itself, weights, _LATENT_RATE, steps)
    state.adopt(rows, branch)


def sample_codes(state: HeuristicState, vae: VAE, samples: int) -> None:
    """Try codes on growing L1 spheres around each row's own, then close in on the best."""
    x, random = vae.vectors(state.space, state.old), np.random.default_rng(state.task.random_state)
    code = vae.encode(x)[0]

    def wishes(owner: Ints, shifts: Floats) -> Floats:
        change = vae.change(code[owner] + tensor(shifts, x.device), x[owner])
        return vae.coordinates.moved(state.old[owner], doubles(change))

    best = np.zeros(code.shape)
    for radius in _LATENT_RADII:
        if len(rows := state.unsolved) == 0 or state.is_late:
            break
        shifts = random.laplace(size=(samples, code.shape[1]))
        shifts = np.tile(
            radius * shifts / np.abs(shifts).sum(axis=1, keepdims=True), (len(rows), 1)
        )
        owner = rows.repeat(samples)
        tried = wishes(owner, shifts)
        won = state.attempt(owner, tried, cheaper_only=True)
        won &= np.isclose(tried, state.wishes[owner], rtol=0, atol=0, equal_nan=True).all(axis=1)
        best[owner[won]] = shifts[won]
    rows = np.flatnonzero(np.isfinite(state.cost))
    bisect(state, rows, lambda share: wishes(rows, share * best[rows]))


def _itself(at: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    return values
