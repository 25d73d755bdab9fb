"""The `search` backend: batches rows into the compiled branch and bound."""

from recopt.backends.base import Backend, Findings, Task, unreadable
from recopt.models.network import Network
from recopt.problem.compiled import Compiled

_MOST_SLOPED = 300  # its linear programs are dense


class Search(Backend):
    """Exact for trees and linear models, alone or in a policy, under every rule."""

    name = "search"
    exact = True

    def obstacle(self, compiled: Compiled) -> str | None:
        if (why := unreadable(compiled)) is not None:
            return why
        space = compiled.space
        networks = [p for m in compiled.members for p in m.reading.parts if isinstance(p, Network)]
        if not all(network.is_linear for network in networks):
            return "it takes trees and linear models, and no network"
        if not space.cost.is_separable:
            return "it does not take Mahalanobis"
        amounts = [
            d.feature.is_numeric and len(s.values) > 2
            for d, s in zip(space.domains, space.seen, strict=True)
        ]
        if networks and (space.movable & amounts).sum() > _MOST_SLOPED:
            return f"it takes a linear model with up to {_MOST_SLOPED} amounts that can move"
        return None

    def run(self, task: Task) -> Findings:
        from recopt.backends.search.rows import search_rows  # imports numba

        return search_rows(task)
