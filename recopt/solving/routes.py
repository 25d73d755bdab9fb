"""The list of backends, and the choice among them."""

from collections.abc import Callable
from functools import partial
from typing import Any

from recopt import backends
from recopt.backends.base import Backend
from recopt.backends.enumerate import EnumerateWhereFew
from recopt.backends.linear import LinearShortcut
from recopt.backends.proposer import Proposer
from recopt.errors import SpecError, UnsupportedError, warn
from recopt.numerics import Floats
from recopt.problem.compiled import Compiled
from recopt.problem.confirming import unread_steps
from recopt.spec.arguments import suggestion

BACKENDS: dict[str, Callable[[], Backend]] = {
    "search": backends.Search,
    "ortools": backends.ORTools,
    "pulp": backends.PuLP,
    "cvxpy": backends.CVXPY,
    "enumerate": backends.Enumerate,
    "dear": backends.DEAR,
    "wachter": backends.Wachter,
    "revise": backends.Revise,
    "growing_spheres": backends.GrowingSpheres,
    "cchvae": backends.CCHVAE,
    "face_knn": partial(backends.Face, "knn"),
    "face_epsilon": partial(backends.Face, "epsilon"),
    "tweak": backends.FeatureTweaking,
}

# The heuristics that `auto` falls back on, in order of preference.
_FALLBACKS: tuple[str, ...] = ("wachter", "growing_spheres")


def choose_route(
    backend: Any, compiled: Compiled, rows: Floats, cost_cutoff: float
) -> list[Backend]:
    """The backends to run in turn; each gets the rows that those before it left open."""

    def obstacle(method: Backend) -> str | None:
        return method.obstacle(compiled) or method.row_obstacle(compiled, rows, cost_cutoff)

    if isinstance(backend, str) and backend in ("auto", "exact"):
        route = _exact_route(compiled, obstacle)
        return route or _fallback(backend, compiled, obstacle)
    method = _named_or_given(backend)
    if (why := obstacle(method)) is not None:
        raise UnsupportedError(
            f"The {method.name} backend cannot be used: {why}. {_others(obstacle)}"
        )
    return [method]


def _named_or_given(backend: Any) -> Backend:
    if isinstance(backend, Backend):
        return backend
    if isinstance(backend, str):
        if backend not in BACKENDS:
            hint = suggestion(backend, ["auto", "exact", *BACKENDS])
            raise SpecError(f"There is no backend {backend!r}. {hint}")
        return BACKENDS[backend]()
    if isinstance(backend, type) or not hasattr(backend, "propose"):
        raise SpecError(
            f"backend must be a name, an instance from recopt.backends, or an object with "
            f"propose(problem, X, *, random_state); not {backend!r}."
        )
    return Proposer(backend)


def _exact_route(compiled: Compiled, obstacle: Callable[[Backend], str | None]) -> list[Backend]:
    methods = [backends.Search(), _fastest_solver(compiled)][:: -1 if _is_conic(compiled) else 1]
    if any(feature.is_hidden for feature in compiled.space.schema.features):
        methods.insert(0, backends.Enumerate())  # products bound weakly, and a list is sure to end
    for method in methods:
        if obstacle(method) is None:
            route = [LinearShortcut(), method] if obstacle(LinearShortcut()) is None else [method]
            if method.trusts_reading and unread_steps(compiled):
                route.append(EnumerateWhereFew())
            return route
    return [backends.Enumerate()] if obstacle(backends.Enumerate()) is None else []


def _is_conic(compiled: Compiled) -> bool:
    """Under a root, linear models make a cone program, whose smooth optimum a solver finds at once.

    Beside trees, that outweighs the speed of the search only if the root is not the whole cost.
    """
    space, networks = compiled.space, [compiled_model.network for compiled_model in compiled.models]
    is_linear = [network is not None and network.is_linear for network in networks]
    if space.cost.is_linear or space.derived or not any(is_linear):
        return False
    return all(is_linear) or len(space.cost.terms) > 1


def _fastest_solver(compiled: Compiled) -> Backend:
    if _is_conic(compiled) and backends.CVXPY().obstacle(compiled) is None:
        return backends.CVXPY()
    return backends.ORTools()


def _fallback(
    backend: str, compiled: Compiled, obstacle: Callable[[Backend], str | None]
) -> list[Backend]:
    unlisted = obstacle(backends.Enumerate())
    why = f"{obstacle(backends.ORTools())}; nor can the actions be listed: {unlisted}"
    names = _FALLBACKS if compiled.sole else _FALLBACKS[::-1]  # a gradient sees no comparison
    usable = (each for name in names if obstacle(each := BACKENDS[name]()) is None)
    method = next(usable, None) if backend == "auto" else None
    if method is None:
        raise UnsupportedError(f"No exact backend can be used: {why}. {_others(obstacle)}")
    warn(
        f"No exact backend can be used: {why}. Falling back on the heuristic {method.name!r}, "
        "whose actions are verified but not proved cheapest."
    )
    return [method]


def _others(obstacle: Callable[[Backend], str | None]) -> str:
    usable = [name for name, make in BACKENDS.items() if obstacle(make()) is None]
    return f"These would do: {', '.join(usable)}." if usable else "No other backend would do."
