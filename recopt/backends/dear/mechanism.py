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
        networks = Autoencoders(
            direct, training.latent, training.encoder, training.decoder, generator
        )
        return cls(sets, coordinates, networks.float(), training)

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
        networks = mechanism.networks.to(device)
        rows = subsample(space.data, MOST_TRAINING_ROWS, "random_in_order", seed)
        fit_autoencoders(
            networks,
            data=mechanism.vectors(space, rows),
            present=tensor(mechanism.coordinates.present(space, rows), device),
            as_printed=training.loss == "paper",
            steps=training.steps,
            rate=training.learning_rate,
            generator=generator,
        )
        return mechanism

    @property
    def device(self) -> Any:
        return self.networks.direct.device

    @cached_property
    def is_direct(self) -> Bools:
        """Sets by features: whether the set has the feature."""
        features = np.arange(self.coordinates.owner[-1] + 1)
        return np.array([np.isin(features, each) for each in self.sets])

    def vectors(self, space: Space, rows: Floats) -> torch.Tensor:
        return tensor(self.coordinates.vectors(space, rows), self.device)

    def points(self, space: Space, old: Floats, proposals: Floats, which: Ints) -> Floats:
        """The allowed points that follow when each row acts on its set `which`, as proposed."""
        is_direct = self.is_direct[which]
        acted = self._rounded(space, old, proposals, which)
        points = self._with_followers(space, old, acted, which)
        if space.is_coupled or space.limits or space.requirements:
            # Where a joint rule cut the action short, the rest follows what is left of it.
            left = np.where(is_direct, old + space.own_actions(old, points), old)
            at = np.flatnonzero(differs(left, acted).any(axis=1))
            shortened = self._rounded(space, old[at], left[at], which[at])
            points[at] = self._with_followers(space, old[at], shortened, which[at])
            has_no_action = ~(is_direct & differs(old, points)).any(axis=1)
            points[has_no_action] = old[has_no_action]
        return points

    def _rounded(self, space: Space, old: Floats, proposals: Floats, which: Ints) -> Floats:
        """The rows with their direct features at the allowed values nearest to `proposals`."""
        is_direct = self.is_direct[which]
        rounded = old.copy()
        for i in np.flatnonzero(is_direct.any(axis=0)).tolist():
            at = np.flatnonzero(is_direct[:, i])
            rounded[at, i] = space.domains[i].project(old[at, i], proposals[at, i])
        return space.project_joint_actions(old, rounded)

    def _with_followers(self, space: Space, old: Floats, acted: Floats, which: Ints) -> Floats:
        """The rows `acted` with all that follows, by the decoder and by links, within the rules."""
        new = acted.copy()
        for k in np.unique(which).tolist():
            at = np.flatnonzero((which == k) & differs(old, acted).any(axis=1))
            if len(at):
                new[at] = self.followed(space, old[at], acted[at], k)
        new[:, space.in_joint_action] = acted[:, space.in_joint_action]  # these never follow
        if space.followers:  # a stated link replaces a learned one
            followers = list(space.followers)
            new[:, followers] = acted[:, followers]
            new = space.follow(old, new, np.nan_to_num(new - old))
        return repaired(space, old, new, self.is_direct[which])

    def followed(self, space: Space, old: Floats, acted: Floats, k: int) -> Floats:
        """The encoded rows ``x + g(v, x_S + d) - g(v, x_S)`` for the set k, before any rule.

        x is `old`, and ``x_S + d`` is in `acted`. Taking the difference cancels the decoder's own
        error, so that no action means no change.
        """
        networks = self.networks
        which = slice(k, k + 1)
        # A search asks about a row many times in succession, and it is encoded only once.
        is_first = np.append(True, differs(old[1:], old[:-1]).any(axis=1))
        row = np.cumsum(is_first) - 1
        before = self.vectors(space, old[is_first])[None]
        after = self.vectors(space, acted)[None]
        code = networks.encode(before, which)
        anchor = networks.decode(code, before, which)[:, row]
        change = networks.decode(code[:, row], after, which) - anchor
        action_size = (after - before[:, row]).norm(dim=2, keepdim=True).clamp(max=1.0)
        change = change * (change.abs() > _NOISE * action_size)
        new = self.coordinates.moved(old, doubles(change[0]))

        categories = [i for i in self.coordinates.categories if space.domains[i].acts]
        if categories and self.training.loss != "paper":  # that loss learns no probabilities
            shares_before = self._level_shares(before, which)[row]
            shares_after = self._level_shares(after, which)
            for i in categories:
                own = self.coordinates.categories[i]
                new[:, i] = likeliest_level(old[:, i], shares_before[:, own], shares_after[:, own])
        return np.where(self.is_direct[k], acted, new)

    def _level_shares(self, x: torch.Tensor, which: slice) -> Floats:
        """Rows by columns: each level's probability, given the direct features of `x`.

        Training makes g(mean v, x_S) the mean of x given x_S, which for a level is its share.
        """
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
