"""What an audit's report calls its features, groups, conditions and rules."""

from functools import cached_property
from typing import Any

import pandas as pd

from recopt.audits.audited import AuditedRows
from recopt.audits.causes import BUDGET
from recopt.audits.default_bounds import ALL_DEFAULT_BOUNDS
from recopt.audits.lifting import Lifter
from recopt.report.groups import group_names
from recopt.report.words import condition_in_words, joint_actions_in_words, rule_in_words
from recopt.spec.conditions import top_level
from recopt.spec.label import Labels
from recopt.spec.tiers import Tiers

_DEFAULT = "That is the default, from the reference data; stated bounds replace it."


class WrittenNames:
    """Everything by the name that it has in the code, which is all that a record holds."""

    def __init__(self) -> None:
        self.labels: Labels = {}

    def groups(self, index: pd.Index) -> list[str]:
        return group_names(index, self.labels)

    def feature(self, name: Any) -> str:
        return str(self.labels.get(name, name))

    def condition(self, name: str) -> str:
        return name

    def rule(self, name: str) -> str:
        return name


class LabelledNames(WrittenNames):
    """Everything in plain words, with the problem's labels."""

    def __init__(self, audit: AuditedRows) -> None:
        self.labels = audit.problem.labels
        self._problem = audit.problem
        self._budget = audit.budget

    def feature(self, name: Any) -> str:
        # An action on several features at once is listed under the text of its rule.
        rules = self._problem.compiled.space.rules
        return joint_actions_in_words(rules, self.labels).get(name) or super().feature(name)

    def condition(self, name: str) -> str:
        """A top-level condition by its own name, and without one in words."""
        condition = top_level(self._problem.policy)[name]
        if isinstance(self._problem.policy, Tiers):
            return f"Tier {name}"
        if isinstance(condition, Tiers) and not condition.label:
            return f"one of the tiers {', '.join(condition.tier_names)} is reached"
        return condition.label or self.condition_in_full(name)

    def condition_in_full(self, name: str) -> str:
        return condition_in_words(top_level(self._problem.policy)[name], self.labels)

    def rule(self, name: str) -> str:
        return self.rule_in_full(name).removesuffix(f" {_DEFAULT}")

    def rule_in_full(self, name: str) -> str:
        """A rule in words. Of default bounds, it also says where they come from."""
        return self._rules[name]

    @cached_property
    def _rules(self) -> dict[str, str]:
        """The words for each line that `Audit.blockers` can have."""
        lifter = Lifter(self._problem)
        words = {repr(rule): rule_in_words(rule, self.labels) for rule in lifter.rules}
        for bounds in lifter.defaults:
            words[repr(bounds)] = f"{rule_in_words(bounds, self.labels)} {_DEFAULT}"
        words[ALL_DEFAULT_BOUNDS] = f"Every number stays within its usual range. {_DEFAULT}"
        words[BUDGET] = f"The budget: an action may cost at most {self._budget}."
        return words
