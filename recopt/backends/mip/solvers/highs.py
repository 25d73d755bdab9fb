"""HiGHS's options and reports, which are the same through PuLP and through cvxpy."""

from typing import Any

from recopt.backends.mip.program import Program
from recopt.tolerances import SOLVER_FEASIBILITY

HAS_SOLUTION = 2  # a value of `primal_solution_status`

_EXACT = {
    "mip_rel_gap": 0,
    "mip_abs_gap": 0,
    "presolve": "off",  # at these tolerances it has cut off the optimum
    "mip_feasibility_tolerance": SOLVER_FEASIBILITY,
    "primal_feasibility_tolerance": SOLVER_FEASIBILITY,
}

# The trees' relaxation is tight, so heuristics, cuts and strong branching cost more than they save.
_FOR_TREES = {
    "mip_heuristic_effort": 0.0,
    "mip_heuristic_run_feasibility_jump": False,
    "mip_heuristic_run_rens": False,
    "mip_heuristic_run_rins": False,
    "mip_heuristic_run_root_reduced_cost": False,
    "mip_find_analytic_centre": False,
    "mip_detect_symmetry": False,
    "mip_allow_cut_separation_at_nodes": False,
    "mip_pool_soft_limit": 1,  # no option turns off the cuts at the root; this keeps them few
    "mip_pscost_minreliable": 0,
}


def options(program: Program, seconds: float) -> dict[str, Any]:
    chosen = _EXACT | _FOR_TREES if program.has_trees else _EXACT
    return chosen | {"time_limit": seconds}


def effort(info: Any) -> tuple[int, int]:
    """The nodes and the iterations. HiGHS counts -1 for what it did not use."""
    return max(info.mip_node_count, 0), max(info.simplex_iteration_count, 0)
