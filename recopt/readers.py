"""What a reader for `register_reader` is written with."""

from recopt.models.readers.parsed import DenseModel, Tree, TreeModel, UnreadableError
from recopt.models.readers.registry import Calls
from recopt.models.readers.tables import table_tree
from recopt.models.structures.responses import logistic, number, softmax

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
