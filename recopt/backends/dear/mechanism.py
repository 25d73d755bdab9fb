"""The learned dependencies, applied to encoded rows: what follows from a direct action."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from recopt.backends.dear.autoencoder import Autoencoders, fit_autoencoders
from recopt.backends.dear.settings import Training
from recopt.backends.heuristics.autograd.surface import doubles, tensor
from recopt.backends.heuristics.autograd.training import MOST_TRAINING_ROWS
from recopt.backends.heuristics.coordinates import Coordinates
from recopt.backends.heuristics.repair import repaired
from recopt.data.sampling import subsample
from recopt.numerics import Bools, Floats, Ints, differs
from recopt.space.space import Space
from recopt.storage.pickling import stored

# A follower stays put if it would move by less than this many standard deviations for each one
# of the action (counted up to one). Training leaves about that much noise on independent features.
_NOISE = 0.05
# Added to a level's learned probability, whose error would otherwise swamp ratios of small ones.
_LEAST_PROBABILITY = 0.03


@stored
@dataclass(frozen=True)
class Mechanism:
    """`sets` holds the features of each direct set, in the order of the stacked `networks`."""

    sets: tuple[tuple[int, ...], ...]
    coordinates: Coordinates
    networks: Autoencoders
    training: Training

    @classmethod
    def untrained(
        cls,
        sets: tuple[tuple[int, ...], ...],
        coordinates: Coordinates,
        training: Training,
        generator: Any,
    ) -> "Mechanism":
        direct = torch.as_tensor(np.array([np.isin(coordinates.owner, each) for each in sets]))
        sizes = (training.latent, training.encoder, training.decoder)
        return cls(sets, coordinates, Autoencoders(direct, *sizes, generator).float(), training)

    @classmethod
    def trained(
        cls,
        space: Space,
        sets: tuple[tuple[int, ...], ...],
        training: Training,
        device: Any,
        seed: int,
    ) -> "Mechanism":
        generator = torch.Generator().manual_seed(seed % 2**63)
        mechanism = cls.untrained(sets, Coordinates.standard(space), training, generator)
        networks, rows = (
            mechanism.networks.to(device),
            subsample(space.data, MOST_TRAINING_ROWS, "random_in_order", seed),
        )
        data, present = mechanism.vectors(space, rows), mechanism.coordinates.present(space, rows)
        schedule = (training.loss == "paper", training.steps, training.learning_rate)
        fit_autoencoders(networks, data, tensor(present, device), *schedule, generator)
        return mechanism

    @property
    def device(self) -> Any:
        return self.networks.direct.device

    @cached_property
    def compiled_models(self) -> Bools:
        """Sets by features."""
        features = np.arange(self.coordinates.owner[-1] + 1)
        return np.array([np.isin(features, each) for each in self.sets])

    def vectors(self, space: Space, rows: Floats) -> torch.Tensor:
        return tensor(self.coordinates.vectors(space, rows), self.device)

    def realised(self, space: Space, old: Floats, proposals: Floats, which: Ints) -> Floats:
        """The allowed points that follow from proposals for each row's direct set `which`."""
        chosen = self.compiled_models[which]
        points, rounded = self._realised(space, old, proposals, which)
        if space.is_coupled or space.limits or space.requirements:
            # Where a joint rule cut the action short, the rest follows what is left of it.
            left = np.where(chosen, old + space.own_actions(old, points), old)
            at = np.flatnonzero(differs(left, rounded).any(axis=1))
            points[at] = self._realised(space, old[at], left[at], which[at])[0]
            idle = ~(chosen & differs(old, points)).any(axis=1)
            points[idle] = old[idle]
        return points

    def _realised(
        self, space: Space, old: Floats, proposals: Floats, which: Ints
    ) -> tuple[Floats, Floats]:
        chosen, rounded = self.compiled_models[which], old.copy()
        for i in np.flatnonzero(chosen.any(axis=0)).tolist():
            at = np.flatnonzero(chosen[:, i])
            rounded[at, i] = space.domains[i].project(old[at, i], proposals[at, i])
        for bundle in space.bundles:
            rounded[:, list(bundle.features)] = bundle.project(space.domains, old, rounded)
        new = rounded.copy()
        for k in np.unique(which).tolist():
            at = np.flatnonzero((which == k) & differs(old, rounded).any(axis=1))
            if len(at):
                new[at] = self.followed(space, old[at], rounded[at], k)
        for compiled_models in (list(bundle.features) for bundle in space.bundles):
            new[:, compiled_models] = rounded[:, compiled_models]  # these move only by an action
        if linked := list(space.followers):
            new[:, linked] = rounded[:, linked]  # a stated link replaces a learned one
            new = space.follow(old, new, np.nan_to_num(new - old))
        return repaired(space, old, new, chosen), rounded

    def followed(self, space: Space, old: Floats, acted: Floats, k: int) -> Floats:
        """``x + g(v, x_S + d) - g(v, x_S)``, before any rule. No action means no change."""
        networks, which = self.networks, slice(k, k + 1)
        # A search asks about each row many times in a run, and it is encoded once.
        is_first = np.append(True, differs(old[1:], old[:-1]).any(axis=1))
        row = np.cumsum(is_first) - 1
        before, after = self.vectors(space, old[is_first])[None], self.vectors(space, acted)[None]
        code = networks.encode(before, which)
        anchor = networks.decode(code, before, which)[:, row]
        change = networks.decode(code[:, row], after, which) - anchor
        size = (after - before[:, row]).norm(dim=2, keepdim=True).clamp(max=1.0)
        new = self.coordinates.moved(old, doubles((change * (change.abs() > _NOISE * size))[0]))
        movers = [i for i in self.coordinates.categories if space.domains[i].acts]
        if movers and self.training.loss != "paper":
            chances = self._chances(before, which)[row], self._chances(after, which)
            for i in movers:
                columns = self.coordinates.categories[i]
                new[:, i] = likeliest_level(old[:, i], *(each[:, columns] for each in chances))
        return np.where(self.compiled_models[k], acted, new)

    def _chances(self, x: torch.Tensor, which: slice) -> Floats:
        """Training makes g(mean v, x_S) the mean of x given x_S: for a level, its share."""
        usual = self.networks.usual[which].expand(1, x.shape[1], -1)
        predicted = self.networks.decode(usual, x, which)
        values = doubles(predicted[0]) * self.coordinates.scale + self.coordinates.origin
        return np.clip(values, 0, 1) + _LEAST_PROBABILITY


def likeliest_level(old: Floats, before: Floats, after: Floats) -> Floats:
    """Where a category most likely goes when its levels' probabilities move from before to after.

    As few rows switch as the two distributions allow: a level that shrinks keeps the share
    after / before of its rows, and the rest go to the growing levels in proportion to their growth.
    """
    is_own = old[:, None] == np.arange(before.shape[1])
    stays = np.where(is_own, after / before, np.inf).min(axis=1).clip(max=1.0)
    growth = np.maximum(after - before, 0.0)
    goes = (1 - stays) * growth.max(axis=1) / np.maximum(growth.sum(axis=1), 1e-12)
    return np.where(goes > stays, growth.argmax(axis=1), old)
