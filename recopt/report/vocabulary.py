"""The user's own words for a problem's features, values, codes and conditions, in one language."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import Any, Literal, NamedTuple
from weakref import WeakKeyDictionary

import pandas as pd

from recopt.errors import SpecError
from recopt.problem.labels import feature_label
from recopt.problem.problem import Problem
from recopt.report.translator import Translator, is_currency, translator_for
from recopt.results.numerals import abridged, is_amount, shown
from recopt.spec.arguments import Name
from recopt.spec.base import Condition, Rule
from recopt.spec.conditions import Accepts, AllOf
from recopt.spec.label import Label, label_of
from recopt.spec.texts import Text, in_language

_LEAST_GROUPED = 10_000  # a bare number of four digits may be a year

_made: WeakKeyDictionary[Problem, dict[Translator, "Vocabulary"]] = WeakKeyDictionary()


class ValueWords(NamedTuple):
    """A value as it is shown. It is "absent" if it is missing or a special code."""

    text: str
    kind: Literal["number", "level", "absent"]
    is_rounded: bool = False


def vocabulary_for(problem: Problem, language: str) -> "Vocabulary":
    """The problem's vocabulary, made once. Any text that lacks the language is a `SpecError`."""
    translator = translator_for(language)
    known = _made.setdefault(problem.original, {})
    if translator not in known:
        known[translator] = Vocabulary(problem.original, translator)
    return known[translator]


class Vocabulary:
    """It keeps no reference to the problem, and is dropped with it.

    Attributes
    ----------
    codes, code_names
        By key, the text of each code, and the features and conditions that it covers.
    withheld
        The comparisons whose limits the user keeps from applicants.
    withheld_features
        The features that only withheld models read, each with the name to give in its place.
    """

    def __init__(self, problem: Problem, translator: Translator) -> None:
        self.translator = translator
        space = problem.compiled.space
        self._features = {feature.name: feature for feature in space.schema.features}
        self._given = {
            name: self._translated_label(name, label_of(problem.labels, name))
            for name in problem.labels
        }
        self._labels = self._given | {
            name: feature_label(self._given, feature) for name, feature in self._features.items()
        }
        for name, feature in self._features.items():
            if name not in self._given and name == " / ".join(map(str, feature.columns)):
                # An unnamed group of dummies goes by its columns, whose labels may be translated.
                text = " / ".join(label_of(self._given, each).text for each in feature.columns)
                self._labels[name] = Label(text, self._labels[name].values)
        self._grouped = {
            feature.name
            for feature, seen in zip(space.schema.features, space.seen, strict=True)
            if feature.is_numeric and not feature.is_ignored and seen.high >= _LEAST_GROUPED
        }
        self.codes = {
            key: self._translated(code.text, f"The code {key!r}")
            for key, code in problem.codes.items()
        }
        self.code_names = {key: tuple(code.names) for key, code in problem.codes.items()}
        self.withheld: set[Condition] = set()
        self.withheld_features: dict[Name, str] = {}
        told_features = set()
        for condition, wrapper in _with_wrappers(problem.policy):
            self.name_of(condition)  # so that a missing translation is refused at once
            if isinstance(condition, Accepts):
                read = _features_read(problem, condition)
                if wrapper is None:
                    told_features.update(read)
                else:
                    self.withheld_features |= dict.fromkeys(read, self.name_of(wrapper))
            elif wrapper is not None and not condition.parts:
                self.withheld.add(condition)
        for name in told_features:
            self.withheld_features.pop(name, None)
        for rule in problem.rules:
            self.unit_of(rule)  # likewise
        # Applicants share most of their values, and Babel takes a while to write one.
        self.exact = lru_cache(maxsize=50_000, typed=True)(self._exact)
        self._number = lru_cache(maxsize=50_000)(self._written_number)
        self.quantity = lru_cache(maxsize=1_000)(translator.quantity)

    def forget_values(self) -> None:
        """Drop the applicants' values that are kept for speed, as a server must."""
        for cached in (self.exact, self._number, self.quantity):
            cached.cache_clear()

    def has_label(self, name: Name) -> bool:
        return name in self._given

    def label(self, name: Name) -> str:
        return self._labels[name].text if name in self._labels else str(name)

    def name_of(self, condition: Condition) -> str:
        return self._translated(condition.given_text or "", "The name of a condition")

    def unit_of(self, rule: Rule) -> str:
        return self._translated(rule.given_unit, "The unit of a rule")

    def _exact(self, name: Name, value: Any) -> ValueWords:
        """A value with every digit."""
        say = self.translator.say
        label, feature = self._labels[name], self._features[name]
        words = label.words_for(value)
        if pd.isna(value):
            return ValueWords(say("not on file") if words is None else words, "absent")
        is_special = value in feature.special
        if words is not None:
            return ValueWords(words, "absent" if is_special else "level")
        if isinstance(value, bool):
            return ValueWords(say("yes") if value else say("no"), "level")
        if not is_amount(value):
            return ValueWords(str(value), "level")
        if is_special:
            return ValueWords(say("recorded as code {code}", code=shown(value)), "absent")
        return ValueWords(self._number(name, label.scaled(str(value))), "number")

    def amount(self, name: Name, size: float) -> str:
        """The size of a change, with every digit. Words for values do not apply to it."""
        return self._number(name, self._labels[name].scaled(str(size)))

    def shortened(self, name: Name, value: Any, others: Sequence[Any] = ()) -> ValueWords:
        """A value in about four digits, or in as many as keep its order with each of `others`."""
        label = self._labels[name]
        is_whole = not isinstance(value, float) and label.scale == 1
        if is_whole or not is_amount(value) or self._is_code(name, value):
            return self.exact(name, value)
        scaled = float(label.scaled(str(value)))
        apart = [float(label.scaled(str(other))) for other in others if is_amount(other)]
        has_cents = isinstance(label.unit, str) and is_currency(label.unit)
        short = scaled if scaled in apart else abridged(scaled, *apart, has_cents=has_cents)
        if short == scaled:
            return self.exact(name, value)
        return ValueWords(self._number(name, Decimal(str(short))), "number", is_rounded=True)

    def in_sentence(self, words: ValueWords) -> str:
        """Quotes keep a level such as "100 to 499" apart from the sentence around it."""
        return words.text if words.kind == "number" else self.translator.quoted(words.text)

    def _is_code(self, name: Name, value: Any) -> bool:
        has_words = self._labels[name].words_for(value) is not None
        return has_words or value in self._features[name].special

    def _written_number(self, name: Name, number: Decimal) -> str:
        unit = self._labels[name].unit
        if isinstance(unit, str):
            return self.translator.quantity(number, unit)
        is_no_year = name in self._grouped or abs(number) >= _LEAST_GROUPED
        return self.translator.number(number, is_grouped=is_no_year)

    def _translated(self, text: Text, what: str) -> str:
        try:
            return in_language(text, self.translator.language)
        except SpecError as error:
            raise SpecError(f"{what} lacks a translation: {error}") from None

    def _translated_label(self, name: Name, label: Label) -> Label:
        try:
            return label.in_language(self.translator.language)
        except SpecError as error:
            raise SpecError(f"The label of {name!r} lacks a translation: {error}") from None


def is_wrapper(condition: Condition | None) -> bool:
    """Whether it is a named `AllOf` of one part, which keeps what is inside it from letters."""
    return isinstance(condition, AllOf) and len(condition.parts) == 1 and bool(condition.label)


def _with_wrappers(
    condition: Condition, wrapper: Condition | None = None
) -> Iterator[tuple[Condition, Condition | None]]:
    """Each condition at any depth, with the outermost wrapper around it, if there is one."""
    if wrapper is None and is_wrapper(condition):
        wrapper = condition
    yield condition, wrapper
    for part in condition.parts:
        yield from _with_wrappers(part, wrapper)


def _features_read(problem: Problem, accepts: Accepts) -> list[Name]:
    schema, model = problem.compiled.space.schema, problem.compiled.model_of(accepts).scorer.model
    columns = (name for name in model.columns if name not in model.unused)
    return [schema.features[schema.positions[name]].name for name in columns]
