"""The costs, from the manual's definitions alone."""

import numpy as np
from scipy.stats import gaussian_kde

import recopt as ro


class Charges:
    """`seen` has each feature's values in the data: the amounts "a", "b" and "r" first, and then
    positions among `levels`. Of those, only "c" has no order."""

    def __init__(self, cost, seen, levels):
        self.cost, self.seen, self.levels = cost, seen, levels

    def __call__(self, old, new):
        return sum(factor * self._part(part, old, new) for factor, part in self.cost.parts)

    def _part(self, part, old, new):
        terms = []
        for name in self.seen:
            moved = np.nan_to_num(new[name] - old[name]) != 0
            term = self._term(part, name, old[name], new[name]) if moved.any() else 0.0
            terms.append(part.weights.get(name, 1) * np.where(moved, term, 0.0))
        if isinstance(part, ro.Mahalanobis):
            data = np.column_stack([self.seen[name] for name in "abr"])
            change = np.column_stack([new[name] - old[name] for name in "abr"])
            form = np.einsum("ni,ij,nj->n", change, np.linalg.inv(np.cov(data.T, ddof=0)), change)
            return np.sqrt(form + sum(term**2 for term in terms[3:]))
        if isinstance(part, ro.L2):
            return np.linalg.norm(terms, axis=0)
        is_max = isinstance(part, ro.LInf | ro.MaxPercentileShift)
        return np.max(terms, 0) if is_max or getattr(part, "combine", "") == "max" else sum(terms)

    def _term(self, part, name, old, new):
        seen = self.seen[name]
        if isinstance(part, ro.L0):
            return 1.0
        if isinstance(part, ro.Separable):
            label = self.levels[name].__getitem__ if name in self.levels else None
            values, inverse = np.unique(new, return_inverse=True)
            pairs = [(label(int(old)), label(int(v))) if label else (old, v) for v in values]
            return np.array([part.fn(name, *pair) for pair in pairs])[inverse]
        if isinstance(part, ro.Hinge):
            against = old - new if part.direction == "up" else new - old
            return (name == part.name) * part.weight * np.maximum(against, 0) / np.ptp(seen)
        if isinstance(part, ro.MaxPercentileShift | ro.TotalLogPercentileShift):
            if name == "c":
                shares = np.bincount(seen.astype(int), minlength=3) / len(seen)
                return np.maximum(shares[int(old)], shares[new.astype(int)])
            before, after = (_percentile(seen, value, part.smooth) for value in (old, new))
            first, last = np.minimum(old, new), np.maximum(old, new)
            under = np.maximum(np.minimum(last, seen.min()) - first, 0)
            over = np.maximum(last - np.maximum(first, seen.max()), 0)
            outside = (under + over) / (np.ptp(seen) or 1)
            if isinstance(part, ro.MaxPercentileShift):
                return np.abs(after - before) + outside
            shrink = len(seen) / (len(seen) + 1)
            return np.abs(np.log((1 - shrink * after) / (1 - shrink * before))) + outside
        spreads = {"range": np.ptp(seen), "std": seen.std(), None: 1}
        spreads["mad"] = np.median(np.abs(seen - np.median(seen)))
        return (
            1.0
            if name == "c"
            else np.abs(new - old) / (spreads[getattr(part, "scale", "std")] or 1)
        )


def _percentile(seen, value, smooth):
    if not smooth:
        observed = np.unique(seen)
        return np.interp(value, observed, [np.mean(seen <= each) for each in observed])
    grid = np.linspace(*np.quantile(seen, [0.001, 0.999]), 100)
    mass = np.cumsum(gaussian_kde(seen)(grid))
    return np.interp(value, grid, mass / mass[-1], left=0, right=1)
