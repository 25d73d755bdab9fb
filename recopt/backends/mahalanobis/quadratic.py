"""A positive definite quadratic form: a diagonal below it, and its minimum over boxes."""

from functools import cached_property

import numpy as np

from recopt.numerics import Bools, Floats

# The weight of the barrier that keeps the diagonal below the form. A lower one gives a diagonal
# that is a little larger, after more Newton steps.
_BARRIER_WEIGHT = 0.05
_MOST_NEWTON_STEPS = 60
_CONVERGED_DECREMENT = 0.05


class QuadraticForm:
    """``|mixing @ change|^2``, where `mixing` has independent columns.

    Inside, each change is multiplied by its `scale`, so that the matrix has ones on its diagonal.
    """

    def __init__(self, mixing: Floats) -> None:
        self.matrix = mixing.T @ mixing
        self.scale = np.sqrt(np.diag(self.matrix))
        self._scaled = self.matrix / np.outer(self.scale, self.scale)

    @cached_property
    def diagonal(self) -> Floats:
        """Weights d for which ``matrix - diag(d)`` is positive definite, with a large product.

        The least eigenvalue would do, but two nearly collinear features would then make all others
        nearly free. Newton's method maximises ``sum(log d) / weight + log det(matrix - diag(d))``.
        That is self-concordant, so a step of length ``1 / (1 + decrement)`` stays in its domain.
        """
        if len(self.scale) == 0:
            return np.zeros(0)
        weights = np.full(len(self.scale), np.linalg.eigvalsh(self._scaled)[0] / 2)
        for _ in range(_MOST_NEWTON_STEPS):
            # The step is a share of each weight, which keeps the equations well scaled.
            root = np.sqrt(weights)
            inverse = np.linalg.inv(self._scaled - np.diag(weights)) * np.outer(root, root)
            gradient = 1 / _BARRIER_WEIGHT - np.diag(inverse)
            hessian = np.eye(len(weights)) / _BARRIER_WEIGHT + inverse**2
            step = np.linalg.solve(hessian, gradient)
            decrement = np.sqrt(step @ gradient)
            if decrement < _CONVERGED_DECREMENT:
                break
            weights = self._stepped(weights, step, 1 / (1 + decrement))
        return weights * self.scale**2

    def _stepped(self, weights: Floats, step: Floats, safe_length: float) -> Floats:
        """Take a longer step than the safe one, if twice that step would stay in the domain."""
        length = 1.0
        while length > safe_length:
            further = weights * (1 + 2 * length * step)
            if further.min() > 0 and np.linalg.eigvalsh(self._scaled - np.diag(further))[0] > 0:
                break
            length /= 2
        return weights * (1 + max(length, safe_length) * step)

    def minimisers(self, low: Floats, high: Floats, start: Floats) -> Floats:
        """The least change in each of some boxes. All arrays are boxes by features.

        This is the primal active-set method, on all boxes at once. Should it not finish, the result
        is still in its box.
        """
        low, high = low * self.scale, high * self.scale
        point = np.clip(start * self.scale, low, high)
        is_held = (point == low) | (point == high)
        at = np.arange(len(point))
        for _ in range(3 * len(self.scale)):
            if len(at) == 0:
                break
            step = self._minimisers_holding(point[at], is_held[at]) - point[at]
            end = np.where(step > 0, high[at], low[at])
            with np.errstate(divide="ignore", invalid="ignore"):
                room = np.where(step != 0, (end - point[at]) / step, np.inf)
            length = np.minimum(room.min(axis=1, keepdims=True), 1.0)
            is_blocking = room <= length
            point[at] = np.where(is_blocking, end, point[at] + length * step)
            is_held[at] |= is_blocking

            # After a whole step, release the feature that would gain most by leaving its bound.
            gradient = point[at] @ self._scaled
            can_descend = np.where(gradient > 0, point[at] > low[at], point[at] < high[at])
            gain = np.where(is_held[at] & can_descend & (length == 1), np.abs(gradient), 0.0)
            is_releasing = gain.max(axis=1) > 0
            is_held[at[is_releasing], gain.argmax(axis=1)[is_releasing]] = False
            at = at[is_releasing | (length[:, 0] < 1)]
        return np.clip(point, low, high) / self.scale

    def _minimisers_holding(self, points: Floats, is_held: Bools) -> Floats:
        """The minimisers if the held features keep their values, and the others have no bounds."""
        equations = np.where(is_held[:, :, None], np.eye(len(self.scale)), self._scaled)
        solved = np.linalg.solve(equations, np.where(is_held, points, 0.0)[..., None])[..., 0]
        return np.where(is_held, points, solved)
