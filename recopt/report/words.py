"""Rules and targets in plain words."""

import re
from collections.abc import Iterable
from typing import Any

from recopt.models.files.base import model_name
from recopt.results.numerals import listed, value_in_words
from recopt.spec import features as declared
from recopt.spec import rules as spec
from recopt.spec.arguments import Name
from recopt.spec.base import Condition, Rule
from recopt.spec.conditions import Accepts, AllOf, Ensure
from recopt.spec.expressions import Expression, FeatureComparison, If
from recopt.spec.label import Label, Labels, label_of
from recopt.spec.personal import Cannot, Within
from recopt.spec.target import Limited, Probability
from recopt.spec.tiers import Tiers

# The rules that have no parameters. Each sentence is filled with the names of the features.
_SENTENCES: dict[type[Rule], str] = {
    spec.Immutable: "{} cannot change.",
    spec.Actionable: "Only {} may be acted on.",
    spec.Indirect: "{} can only follow other changes.",
    Cannot: "This person cannot act on {}.",
    spec.Increase: "{} may only rise.",
    spec.Decrease: "{} may only fall.",
    declared.Integer: "{} must be whole.",
    declared.Real: "{} may be any number.",
    declared.Categorical: "The values of {} have no order.",
    declared.OneHot: "The columns of {} are one category.",
    declared.Thermometer: "The columns of {} are one ordered feature.",
}
_MOST_FEATURES_NAMED = 3
_REFERENCES = {"new": "{}", "old": "the old {}", "delta": "the change in {}"}
_SENSES = {
    "<=": "is at most",
    ">=": "is at least",
    "<": "is below",
    ">": "is above",
    "==": "is",
    "!=": "is not",
    "in": "is",
}


def rule_in_words(rule: Rule, labels: Labels) -> str:
    """A rule in words, in which features go by their labels."""
    names = [f"“{labels.get(name, name)}”" for name in rule.names]
    who = listed(names, "and")
    if type(rule) in _SENTENCES:
        return _SENTENCES[type(rule)].format(who) if who else "This rule names no feature."
    label = label_of(labels, rule.names[0]) if rule.names else Label("")
    # Words for values do not apply to the size of a change.
    amount = Label(label.text, unit=label.unit, scale=label.scale)

    def values(given: Iterable[Any], conjunction: str = "or") -> str:
        return listed((value_in_words(label, each) for each in given), conjunction)

    match rule:
        case spec.ActionBox():
            return f"{who} may change by {_limits(amount, rule.low, rule.high, 'any amount')}."
        case spec.Bounds() | Within():
            return f"{who} may move to {_limits(label, rule.low, rule.high, 'any value')}."
        case spec.Step():
            return f"{who} moves in steps of {value_in_words(amount, rule.size)}."
        case spec.Round():
            return f"{who} may move only to a multiple of {value_in_words(amount, rule.size)}."
        case spec.Derived():
            return f"{names[0]} is computed as {_formula_in_words(rule.expression, labels)}."
        case spec.AssumeMonotone():
            but = f", except at {listed(rule.edges, 'and')}" if rule.edges else ""
            return (
                f"It is assumed that the model's own steps treat {who} "
                f"{'each ' if len(names) > 1 else ''}alone, and never reverse direction{but}."
            )
        case spec.Together():
            return f"{who} may move only to a combination that the data has, as one change."
        case spec.Wait():
            sentences = [
                f"{who} may move only by waiting, for at most {rule.duration(rule.at_most)}."
            ]
            for name, length in rule.clears.items():
                count = names[rule.names.index(name)]
                sentences.append(f"{count} is 0 after {rule.duration(length)}.")
            return " ".join(sentences)
        case spec.Allowed():
            return f"{who} may move only to {values(rule.values) or 'its own value'}."
        case spec.Transitions():
            moves = [f"from {values([old])} to {values(new)}" for old, new in rule.moves if new]
            return f"{who} may move only {'; '.join(moves) or 'to its own value'}."
        case spec.MaxChanges():
            return f"At most {rule.k} of {who or 'the features'} may be acted on."
        case spec.Link():
            return f"Each unit added to {names[0]} adds {rule.rate} to {names[1]}."
        case Ensure():
            return f"After any action, {condition_in_words(rule.condition, labels)}."
        case declared.Ordinal():
            return f"{who} rises through {', '.join(values([each]) for each in rule.levels)}."
        case declared.Special():
            return f"In {who}, a code of {listed(rule.codes, 'or')} is kept, and is never moved to."
        case If():
            return f"An implication must hold: {rule!r}."
        case FeatureComparison():
            return f"A comparison must hold: {rule!r}."
    raise NotImplementedError(f"There are no words for the rule {rule!r}.")


def joint_actions_in_words(rules: Iterable[Rule], labels: Labels) -> dict[str, str]:
    """A name for the one action of each `Wait` and `Together`, under the rule's `repr`."""
    actions = {}
    for rule in rules:
        if isinstance(rule, spec.Wait | spec.Together):
            names = [labels.get(name, name) for name in rule.names]
            if len(names) > _MOST_FEATURES_NAMED:
                names = [names[0], f"{len(names) - 1} more"]
            who = listed(names, "and")
            actions[repr(rule)] = f"waiting ({who})" if isinstance(rule, spec.Wait) else who
    return actions


def condition_in_words(condition: Condition, labels: Labels) -> str:
    """A condition as a clause. A named part of it is given as its name, then its words."""
    parts = []
    for part in condition.parts:
        text = condition_in_words(part, labels)
        if part.parts or part.label:
            text = f"({text})"
        parts.append(f"{part.label} {text}" if part.label else text)
    if isinstance(condition, Accepts):
        name = model_name(condition.model)
        spare = f", with {condition.margin:g} to spare" if condition.margin else ""
        return target_in_words(condition.target, name) + spare
    if isinstance(condition, FeatureComparison):
        return _comparison_in_words(condition, labels)
    if isinstance(condition, If):
        return f"if {parts[0]}, then {parts[1]}"
    if isinstance(condition, Tiers):
        tiers = zip(condition.tier_names, parts, strict=True)
        return " or ".join(f"tier {name}: {words}" for name, words in tiers)
    return (" and " if isinstance(condition, AllOf) else " or ").join(parts)


def _formula_in_words(expression: Expression, labels: Labels) -> str:
    """The expression's text, with words for each reference such as ``new('age')``."""
    words = {
        f"{when}({name!r})": _REFERENCES[when].format(f"“{labels.get(name, name)}”")
        for _, when, name in expression.terms
    }
    references = re.compile("|".join(map(re.escape, words)))
    return references.sub(lambda found: words.get(found[0], ""), expression.text)


def _comparison_in_words(comparison: FeatureComparison, labels: Labels) -> str:
    return f"{_formula_in_words(comparison.left, labels)} {demand_in_words(comparison, labels)}"


def demand_in_words(comparison: FeatureComparison, labels: Labels) -> str:
    """What is asked of the left side, such as "is at most 40%"."""
    sense = _SENSES[comparison.sense]
    right = comparison.right
    if isinstance(right, Expression):
        return f"{sense} {_formula_in_words(right, labels)}"
    name = lone_name(comparison.left)
    label = Label("") if name is None else label_of(labels, name)
    values = right if comparison.sense == "in" else [right]
    words = [value_in_words(label, value) for value in values]
    return f"{sense} {listed(words, 'or')}"


def lone_name(expression: Expression) -> Name | None:
    """The feature's name, if the expression is nothing but that feature's new value."""
    if len(expression.terms) != 1 or expression.constant:
        return None
    coefficient, when, name = expression.terms[0]
    return name if coefficient == 1 and when == "new" else None


def target_in_words(target: Any, model: str = "the model") -> str:
    """A target as a clause, such as "the model's score is at least 600"."""
    if not isinstance(target, Limited):
        return f"{model} predicts {_classes_in_words(target)}"
    limits = " and ".join(
        f"{side.relation.replace('_', ' ')} {side.cutoff}" for side in target.sides
    )
    if isinstance(target, Probability):
        return f"{model}'s probability of {_classes_in_words(target.label)} is {limits}"
    return f"{model}'s score is {limits}"


def _classes_in_words(classes: Any) -> str:
    """One class, or a list of them."""
    if not isinstance(classes, list):
        classes = [classes]
    return listed([f"“{each}”" for each in classes], "or")


def _limits(label: Label, low: Any, high: Any, unlimited: str) -> str:
    """An interval in words. An open end is None, and `unlimited` is said if both are open."""
    if low is None and high is None:
        return unlimited
    if low is None:
        return f"{value_in_words(label, high)} or less"
    if high is None:
        return f"{value_in_words(label, low)} or more"
    return f"between {value_in_words(label, low)} and {value_in_words(label, high)}"
