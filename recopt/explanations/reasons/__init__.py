"""Why a row is refused: the conditions that it fails, and the features that hold its score down."""

from recopt.explanations.reasons.ranking import Ranking, ranked, reasons, tabulated

__all__ = ["Ranking", "ranked", "reasons", "tabulated"]
