"""Rules that the reference rows and the model imply: one module for each kind of rule."""

from recopt.suggest.stages import suggest_rules
from recopt.suggest.suggestions import Suggestions

__all__ = ["Suggestions", "suggest_rules"]
