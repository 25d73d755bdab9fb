"""Algorithmic recourse with proofs: cheapest actions, audits, and trees that guarantee a way out."""

from recopt import backends, datasets
from recopt.analysis.audit import Audit, audit
from recopt.analysis.compare import Comparison, compare
from recopt.errors import DataError, RecoptError, RecoptWarning, SpecError, UnsupportedError
from recopt.models.torch_model import TorchModel
from recopt.problem.gate import verify
from recopt.problem.problem import Problem
from recopt.problem.results import Solution, Solutions, Status
from recopt.solving.solve import solve
from recopt.spec.costs import (
    L0,
    L1,
    L2,
    Hinge,
    LInf,
    Mahalanobis,
    MaxPercentileShift,
    Separable,
    TotalLogPercentileShift,
)
from recopt.spec.expressions import If, delta, new, old
from recopt.spec.features import Categorical, Integer, OneHot, Ordinal, Real, Special, Thermometer
from recopt.spec.rules import (
    Actionable,
    ActionBox,
    Allowed,
    Bounds,
    Decrease,
    Immutable,
    Increase,
    Indirect,
    Link,
    MaxChanges,
    Step,
    Transitions,
)
from recopt.spec.target import Probability

__version__ = "0.1.0"

__all__ = [
    "L0",
    "L1",
    "L2",
    "ActionBox",
    "Actionable",
    "Allowed",
    "Audit",
    "Bounds",
    "Categorical",
    "Comparison",
    "DataError",
    "Decrease",
    "Hinge",
    "If",
    "Immutable",
    "Increase",
    "Indirect",
    "Integer",
    "LInf",
    "Link",
    "Mahalanobis",
    "MaxChanges",
    "MaxPercentileShift",
    "OneHot",
    "Ordinal",
    "Probability",
    "Problem",
    "Real",
    "RecoptError",
    "RecoptWarning",
    "Separable",
    "Solution",
    "Solutions",
    "SpecError",
    "Special",
    "Status",
    "Step",
    "Thermometer",
    "TorchModel",
    "TotalLogPercentileShift",
    "Transitions",
    "UnsupportedError",
    "audit",
    "backends",
    "compare",
    "datasets",
    "delta",
    "new",
    "old",
    "solve",
    "verify",
]
