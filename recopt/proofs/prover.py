"""Find the steps of a proof, by branch and bound."""

from fractions import Fraction
from typing import Any

from recopt.deadline import Deadline
from recopt.proofs import check


class NoProof(Exception):
    """No proof was found. `point` is one within the limit that the statement does not rule out."""

    def __init__(self, reason: str, point: list[float] | None = None) -> None:
        super().__init__(reason)
        self.reason, self.point = reason, point


def find_proof(row: check.Row, limit: Fraction | None, deadline: Deadline) -> list[Any]:
    """Steps that show that no allowed, accepted point costs `limit` or less."""
    raise NoProof("the search for proofs is not built yet")
