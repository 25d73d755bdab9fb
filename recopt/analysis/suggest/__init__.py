"""Rules that the reference rows and the model imply: one module for each kind of rule."""

from recopt.analysis.suggest.stages import suggest_rules
from recopt.analysis.suggest.suggestions import Suggestions

__all__ = ["Suggestions", "suggest_rules"]
