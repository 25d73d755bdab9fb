"""What a reader for `register_reader` is written with."""

from recopt.models.parsed import DenseModel, Tree, TreeModel, UnreadableError
from recopt.models.registry import Calls
from recopt.models.responses import logistic, number, softmax
from recopt.models.tables import table_tree

__all__ = [
    "Calls",
    "DenseModel",
    "Tree",
    "TreeModel",
    "UnreadableError",
    "logistic",
    "number",
    "softmax",
    "table_tree",
]
