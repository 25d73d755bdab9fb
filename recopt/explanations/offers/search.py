"""The highest accepted value of one feature within a range, for many rows at once.

The range is searched from the top, a window at a time. Where the readings give every breakpoint,
a window is cut at those, and each piece is tried. Otherwise every value in it is tried.
"""

from typing import NoReturn

import numpy as np

from recopt.errors import UnsupportedError
from recopt.explanations.reasons.moves import NEAR_CUT_OFF, FeatureMoves
from recopt.explanations.reasons.pieces import MovePieces
from recopt.explanations.reasons.points import BaseRows, Points
from recopt.models.read import Reading
from recopt.numerics import Bools, Floats, Ints, above, below
from recopt.problem.classify import classify_actions

MOST_TRIED = 1_000_000  # values for one row, where each must be tried
_TRIED_AT_ONCE = 256  # for one row
# These two are in units of the largest size that the feature has in `data`. Crossings are found to
# a share of a window's length, so values far beyond `data` get windows of their own.
_WINDOW_BORDERS = np.array([-np.inf, -2e6, -2e3, -2.0, 2.0, 2e3, 2e6])
_FARTHEST = 1e9  # where an open side ends
_SECTIONS = 8  # into which each round cuts the gap between an accepted value and a refused one
_STEPS_BACK = 10.0 ** np.arange(-14, -4)  # as shares of a value's size


class OfferSearch:
    """Searches feature i for the rows of `base`, whose rules must be those of an offer.

    The methods take positions in `base.rows`. A row's own value is never a result of the search.
    """

    def __init__(self, base: BaseRows, i: int) -> None:
        compiled = base.compiled
        self.base = base
        self.moves = compiled.cached((FeatureMoves, i), lambda: FeatureMoves(compiled, i))
        self.domain = self.moves.followers.domain
        self.old = base.rows[:, i]
        seen = base.space.seen[i].values
        self._size = float(np.abs(seen).max(initial=0.0)) or 1.0
        self._must_ask_models = any(
            not isinstance(model.reading, Reading) or model.reading.unread
            for model in compiled.models
        )

    def below_own(self, rows: Ints) -> Floats:
        """The highest accepted value below each row's own; NaN if there is none."""
        old = self.old[rows]
        low, high = self.domain.span(old)
        return self._highest(rows, low, np.minimum(high, below(old)))

    def above_own(self, rows: Ints) -> Floats:
        """The highest accepted value above each row's own; NaN if there is none.

        It is infinite if that side is open, and the farthest value is accepted.
        """
        old = self.old[rows]
        low, high = self.domain.span(old)
        found = self._highest(rows, np.maximum(low, above(old)), high)
        if self.domain.is_listed:
            return found
        is_endless = np.isinf(high) & (found >= self._farthest(rows) / 2)
        return np.where(is_endless, np.inf, found)

    def accepted_points(self, owner: Ints, values: Floats) -> tuple[Floats, Ints]:
        """The accepted encoded points that these values lead to, and each one's place in `values`.

        The user's own models are asked about every one.
        """
        points, which = self.moves.followers.outcomes(self.base, owner, values[:, None])
        is_allowed = self.base.space.allows(points.old, points.new)
        passes = self._models_accept(points, is_allowed)
        # A link into a group may have several outcomes, of which one is enough.
        places, first = np.unique(which[passes], return_index=True)
        return points.new[passes][first], places

    def _farthest(self, rows: Ints) -> Floats:
        return np.maximum(_FARTHEST * self._size, 4 * np.abs(self.old[rows]))

    def _highest(self, rows: Ints, low: Floats, high: Floats) -> Floats:
        """The highest accepted value in [low, high] of each row, where an end may be infinite."""
        found = np.full(len(self.old), np.nan)
        has_room = low <= high
        searched, ends = rows[has_room], np.array([low, high])[:, has_room]
        if len(searched) == 0:
            return found[rows]
        if self.domain.is_listed:
            self._try_listed(searched, ends, found)
        elif self.moves.breakpoints.doubt:
            self._try_each(searched, ends, found, self.moves.breakpoints.doubt)
        else:
            self._trace(searched, ends, found)
        return found[rows]

    def _try_listed(self, rows: Ints, ends: Floats, found: Floats) -> None:
        """Try each of the listed values within `ends`, and write the results into `found`."""
        low, high = np.zeros((2, len(self.old)))
        low[rows], high[rows] = ends
        for trial in self.moves.listed(self.base, rows):
            owner, values = trial.owner, trial.own[:, 0]
            is_within = (low[owner] <= values) & (values <= high[owner])
            self._keep_highest(owner[is_within], values[is_within], found)

    def _try_each(self, rows: Ints, ends: Floats, found: Floats, doubt: str) -> None:
        """Try each value of the grid within `ends`, and write the results into `found`."""
        spacing = self.domain.spacing
        low, top = ends
        if not spacing or (top - low).max() > MOST_TRIED * spacing:
            self._refuse(doubt)
        while len(rows):
            bottom = np.maximum(low, top - _TRIED_AT_ONCE * spacing)
            for at in self.moves.chunks(np.arange(len(rows)), _TRIED_AT_ONCE):
                pieces = self._window(rows[at], bottom[at], top[at])
                pieces = pieces.cut_evenly(pieces.sizes)
                self._keep_highest(pieces.owner, pieces.low, found)
            goes_on = np.isnan(found[rows]) & (low < bottom)
            rows, low, top = rows[goes_on], low[goes_on], below(bottom[goes_on])

    def _trace(self, rows: Ints, ends: Floats, found: Floats) -> None:
        """Try the pieces between breakpoints within `ends`, and write the results into `found`."""
        farthest = self._farthest(rows)
        low = np.where(np.isinf(ends[0]), -farthest, ends[0])
        top = np.where(np.isinf(ends[1]), farthest, ends[1])
        for border in _WINDOW_BORDERS[::-1] * self._size:
            bottom = np.maximum(low, border)
            pending = np.flatnonzero(np.isnan(found[rows]) & (bottom <= top))
            for at in self.moves.chunks(pending, 3 * self.moves.pieces_a_row):
                window = self._window(rows[at], bottom[at], top[at])
                pieces, is_traced = self.moves.cut(self.base, window)
                if is_traced:
                    self._try_pieces(pieces, found)
                else:
                    self._try_each(rows[at], np.array([bottom[at], top[at]]), found, NEAR_CUT_OFF)
            top = np.minimum(top, below(np.array(border)))

    def _window(self, rows: Ints, low: Floats, high: Floats) -> MovePieces:
        return MovePieces.around(self.domain, self.old, rows, np.array([low, high]))

    def _try_pieces(self, pieces: MovePieces, found: Floats) -> None:
        """Try the ends and the middle of each piece, and write the results into `found`.

        A crossing is placed only to rounding, so the verdict at an end may not be the middle's.
        """
        old = self.old[pieces.owner]
        low, high = self.domain.ceil(old, pieces.low), self.domain.floor(old, pieces.high)
        middles = pieces.middles
        values = np.concatenate([low, middles, high])
        owner = np.tile(pieces.owner, 3)
        has_middle = (low < middles) & (middles < high)
        is_new = np.concatenate([low <= high, has_middle, low < high])
        owner, values = owner[is_new], values[is_new]
        self._keep_highest(owner, values, found)

        refused_from = np.full(len(self.old), np.inf)
        is_higher = values > found[owner]
        np.minimum.at(refused_from, owner[is_higher], values[is_higher])
        self._close_gaps(found, refused_from)
        if not self.domain.spacing:
            rows = np.unique(owner)
            self._step_back_from_rounding(rows[~np.isnan(found[rows])], found)

    def _close_gaps(self, found: Floats, refused_from: Floats) -> None:
        """Raise each of `found` until no allowed value lies between it and a refused one."""
        rows = np.flatnonzero(np.isfinite(refused_from))
        shares = np.arange(1, _SECTIONS) / _SECTIONS
        while True:
            following = self.domain.ceil(self.old[rows], above(found[rows]))
            has_gap = following < refused_from[rows]
            rows, following = rows[has_gap], following[has_gap]
            if len(rows) == 0:
                return
            gap = refused_from[rows] - following
            values = following[:, None] + gap[:, None] * np.append(0.0, shares)
            owner = rows.repeat(_SECTIONS)
            values = self.domain.floor(self.old[owner], values.ravel())
            is_inside = values < refused_from[owner]
            owner, values = owner[is_inside], values[is_inside]
            self._keep_highest(owner, values, found)
            is_higher = values > found[owner]
            np.minimum.at(refused_from, owner[is_higher], values[is_higher])

    def _step_back_from_rounding(self, rows: Ints, found: Floats) -> None:
        """Lower each real at which a model's rounding decides, to one nearby at which it does not.

        A model's last bits depend on the batch, so it might refuse the very last value next time.
        """
        if len(rows) == 0:
            return
        factors = self.moves.followers.points(self.base, rows, found[rows, None]).allowance_factors
        for factor in np.unique(factors).tolist():
            self._step_back(rows[factors == factor], found, factor)

    def _step_back(self, rows: Ints, found: Floats, error_factor: float) -> None:
        """Step back in rows where the models round `error_factor` times as much as in `data`."""
        compiled, followers = self.base.compiled, self.moves.followers
        least_size = error_factor * self.domain.feature.scale
        for share in (0.0, *_STEPS_BACK):
            if len(rows) == 0:
                return
            step = share * np.maximum(np.abs(found[rows]), least_size)
            values = self.domain.floor(self.old[rows], found[rows] - step)
            values = np.where(np.isfinite(values), values, found[rows])
            points = followers.points(self.base, rows, values[:, None])
            is_sure = classify_actions(compiled, points.old, points.new, 0.0, error_factor).sure
            is_sure = is_sure & followers.allows(points)
            found[rows[is_sure]] = values[is_sure]
            rows = rows[~is_sure]

    def _keep_highest(self, owner: Ints, values: Floats, found: Floats) -> None:
        """Raise each row's entry in `found` to the highest of its `values` that is accepted."""
        if len(owner) == 0:
            return
        followers = self.moves.followers
        points, which = followers.outcomes(self.base, owner, values[:, None])
        if len(which) == 0:
            return
        if self._must_ask_models:
            is_accepted = self._models_accept(points, followers.allows(points))
        else:
            _, is_accepted = points.verdicts(followers.allows(points))
        np.fmax.at(found, points.owner[is_accepted], values[which[is_accepted]])

    def _models_accept(self, points: Points, among: Bools) -> Bools:
        """Which points `among` the user's own models accept. An error is raised, not a refusal."""
        is_accepted = np.zeros(len(among), dtype=bool)
        owner = self.base.positions[points.owner[among]]
        is_accepted[among] = self.base.verifier.accepts(owner, points.new[among])
        return is_accepted

    def _refuse(self, doubt: str) -> NoReturn:
        name = self.domain.feature.name
        remedy = f"Round({name!r}, size) and Bounds({name!r}, low, high)"
        raise UnsupportedError(
            f"An offer on {name!r} must try every value, since {doubt}. But it has more than "
            f"{MOST_TRIED:,} values. Say which can be offered, with {remedy}, or with Allowed."
        )
