"""What `what_if` tells an applicant: what is not met, what we cannot suggest, and what follows."""

from collections.abc import Iterator, Sequence
from decimal import Decimal

import numpy as np

from recopt.explanations.reasons.failures import failures
from recopt.numerics import Bools, Floats, differs
from recopt.problem.problem import Problem
from recopt.problem.query import Query
from recopt.report.notice_words import Entry, Phrasing
from recopt.report.reason_words import ReasonWords
from recopt.report.translator import Translator, translator_for
from recopt.report.vocabulary import Vocabulary
from recopt.space.joint_action import JointAction, Shift
from recopt.space.space import Space
from recopt.spec import features as declared
from recopt.spec import rules as spec
from recopt.spec.base import Rule
from recopt.spec.personal import Cannot, Within


def failed_texts(problem: Problem, query: Query, vocabulary: Vocabulary) -> list[str]:
    """A sentence for each requirement that the one row of `query` fails, and for its models."""
    say = _planner_translator(vocabulary).say
    if query.accepted[0]:
        return []
    (failed,) = failures(problem.original, query)
    phrasing = Phrasing(vocabulary, query.compiled.space, query.rows[0])
    entries = ReasonWords(phrasing, failed.requirements).entries
    texts = [say("{statement}.", statement=_capitalized(entry["text"])) for entry in entries]
    if failed.models:
        texts.append(say("Taken together, your details do not meet our criteria."))
    return list(dict.fromkeys(texts))


def follows(
    space: Space, old: Floats, new: Floats, is_given: Bools, vocabulary: Vocabulary
) -> list[Entry]:
    """An entry for each feature that changes although it was not given."""
    phrasing = Phrasing(vocabulary, space, old)
    entries = []
    for i in np.flatnonzero(differs(old, new) & ~is_given).tolist():
        feature = space.schema.features[i]
        if not feature.is_hidden:
            values = feature.label(old[i]), feature.label(new[i])
            step = phrasing.step("follows", feature.name, *values)
            entries.append({key: step[key] for key in ("name", "label", "new", "new_text", "text")})
    return entries


def broken_texts(
    space: Space, old: Floats, new: Floats, broken: Sequence[Rule], vocabulary: Vocabulary
) -> list[str]:
    """Sentences that say why the move from `old` to `new` is not one that we could suggest."""
    words = _BrokenRuleWords(space, old, new, vocabulary)
    return list(dict.fromkeys(text for rule in broken for text in words.sentences(rule)))


class _BrokenRuleWords:
    """Sentences on the rules that one move breaks. Of the lender's limits, they give only steps.

    A lender's bounds may come from other applications, and a condition may name a model.
    """

    def __init__(self, space: Space, old: Floats, new: Floats, vocabulary: Vocabulary) -> None:
        self._space, self._old, self._new = space, old, new
        self._vocabulary, self._translator = vocabulary, _planner_translator(vocabulary)
        self._own = space.own_actions(old, new)
        self._changed = np.flatnonzero(differs(old, new) | (self._own != 0)).tolist()

    def sentences(self, rule: Rule) -> Iterator[str]:
        space, say = self._space, self._translator.say
        named = list(dict.fromkeys(space.schema.positions[name] for name in rule.names))
        action = next((each for each in space.joint_actions if each.rule == rule), None)
        if action is not None:
            yield self._of_joint_action(action)
        elif isinstance(rule, spec.MaxChanges):
            yield self._translator.say_counted(
                "These are too many changes: we suggest at most {count} such change at a time.",
                "These are too many changes: we suggest at most {count} such changes at a time.",
                rule.k,
            )
        elif isinstance(rule, spec.Actionable):
            for i in self._changed:
                if not space.movable[i]:
                    yield say("“{label}” cannot be changed.", label=self._label(i))
        elif isinstance(rule, spec.Link):
            follower = space.schema.positions[rule.follower]
            yield say("“{label}” changes only with other items.", label=self._label(follower))
        elif isinstance(rule, spec.Derived):
            yield say(
                "“{label}” cannot be calculated from these values.", label=self._label(named[0])
            )
        elif not rule.spans_features and (moved := [i for i in named if i in self._changed]):
            yield from (text for i in moved if (text := self._of_feature(rule, i)))
        else:
            yield say("We could not suggest these values together.")

    def _of_feature(self, rule: Rule, i: int) -> str | None:
        """None if feature i keeps the rule, which then names another that does not."""
        say, label = self._translator.say, self._label(i)
        feature = self._space.schema.features[i]
        if feature.is_stuck(np.array([self._old[i], self._new[i]])).any():
            return say("We cannot suggest adding or removing “{label}”.", label=label)
        own = self._own[i]
        match rule:
            case Cannot():
                return say("You told us that you cannot change “{label}”.", label=label)
            case Within():
                return say("“{label}” is outside the range that you gave us.", label=label)
            case spec.Immutable():
                return say("“{label}” cannot be changed.", label=label)
            case spec.Indirect():
                return say("“{label}” changes only with other items.", label=label) if own else None
            case spec.Increase():
                return say("“{label}” can only go up.", label=label) if own < 0 else None
            case spec.Decrease():
                return say("“{label}” can only go down.", label=label) if own > 0 else None
            case spec.ActionBox() if own < 0 and rule.low == 0 and rule.high != 0:
                return say("“{label}” can only go up.", label=label)
            case spec.ActionBox() if own > 0 and rule.high == 0 and rule.low != 0:
                return say("“{label}” can only go down.", label=label)
            case spec.ActionBox():
                return say("We would not suggest so large a change in “{label}”.", label=label)
            case spec.Bounds():
                return say("“{label}” is outside the range that we could suggest.", label=label)
            case declared.Integer():
                return say("“{label}” must be a whole number.", label=label)
            case spec.Step() if feature.is_numeric:
                size = self._vocabulary.amount(feature.name, rule.size)
                return say("“{label}” changes in steps of {size}.", label=label, size=size)
            case spec.Round():
                size = self._vocabulary.amount(feature.name, rule.size)
                return say("“{label}” must be a multiple of {size}.", label=label, size=size)
        return say("We could not suggest this value for “{label}”.", label=label)

    def _of_joint_action(self, action: JointAction) -> str:
        translator, say = self._vocabulary.translator, self._translator.say
        labels = translator.listed(translator.quoted(self._label(i)) for i in action.features)
        if not isinstance(action, Shift):
            return say("We have not seen this combination of {labels}.", labels=labels)
        if action.length(self._old, self._new) > action.at_most:
            unit = self._vocabulary.unit_of(action.rule)
            duration = self._vocabulary.quantity(Decimal(action.at_most), unit)
            return say("This takes a longer wait than {duration}.", duration=duration)
        return say("No wait leads to these values of {labels}.", labels=labels)

    def _label(self, i: int) -> str:
        return self._vocabulary.label(self._space.schema.features[i].name)


def _planner_translator(vocabulary: Vocabulary) -> Translator:
    return translator_for(vocabulary.translator.language, "planner")


def _capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]
