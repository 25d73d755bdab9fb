"""Write a set of one feature's values in the labels' words, and for `DataFrame.query`."""

import keyword
import math
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from recopt.audits.segment_tree import MISSING, ValueSet
from recopt.data.features import Feature
from recopt.results.numerals import listed, shown, value_in_words
from recopt.spec.arguments import Name, plain
from recopt.spec.expressions import OPERATIONS
from recopt.spec.label import Label

# pandas reads these as its own syntax, even inside a quoted text.
_ESCAPES = {ord(character): f"\\x{ord(character):02x}" for character in "`@#&|"}


def in_words(feature: Feature, label: Label, values: ValueSet) -> str:
    """A clause such as "income is at most $500 or missing"."""

    def words(code: float) -> str:
        if code == MISSING:
            return label.words_for(None) or "missing"
        value = feature.label(code)
        if code in feature.special_codes and feature.is_numeric:
            return label.words_for(value) or f"the code {shown(value)}"
        return value_in_words(label, value)

    if not feature.is_numeric or values.amounts is None:
        codes, is_negated = _shorter_listing(feature, values)
    elif values.amounts == (-math.inf, math.inf):
        codes, is_negated = sorted(values.all_codes - values.codes), True
    else:
        low, high = values.amounts
        # As in letters: a bare number of four digits may be a year.
        is_large = any(10_000 <= abs(end) < math.inf for end in (low, high))
        amount = partial(label.with_unit, is_grouped=label.unit is not None or is_large)
        ends = []
        if low > -math.inf:
            ends.append(f"above {amount(shown(low))}")
        if high < math.inf:
            ends.append(f"at most {amount(shown(high))}")
        options = [" but ".join(ends), *map(words, sorted(values.codes))]
        return f"{label.text} is {listed(options, 'or')}"
    return f"{label.text} is {'not ' if is_negated else ''}{listed(map(words, codes), 'or')}"


def as_query(feature: Feature, values: ValueSet, X: pd.DataFrame, encoded: Any) -> str:
    """A condition that holds for the rows of `X` whose `encoded` value is among `values`."""
    if feature.is_numeric:
        return _numbers_query(feature, values, X)
    codes, is_negated = _shorter_listing(feature, values)
    levels = [code for code in codes if code != MISSING]
    if feature.encoding != "plain":
        options = [_pattern_query(feature, int(code), X) for code in levels]
    elif levels:
        options = [_levels_query(X[feature.name], np.isin(encoded, levels))]
    else:
        options = []
    if MISSING in codes:
        options.append(f"{column_reference(feature.columns[0])}.isna()")
    either = " or ".join(options)
    if is_negated:
        return f"not ({either})"
    return f"({either})" if len(options) > 1 else either


def column_reference(name: Name) -> str:
    """How a query names a column. One that pandas cannot quote is taken from the variable `X`."""
    text = str(name)
    if not text.isidentifier() or keyword.iskeyword(text):
        text = "`" + text.replace("`", "``") + "`"
    # Which names can be quoted depends on the version of pandas, whose errors have many types.
    try:
        is_understood = len(pd.DataFrame({name: [1]}).query(f"{text}.isin([1])")) == 1
    except Exception:
        is_understood = False
    return text if is_understood else f"@X.get({_literal(plain(name))})"


def number_reference(feature: Feature, X: pd.DataFrame) -> str:
    """A numeric feature as a query's expression. One without a column is written as its formula."""
    if feature.columns:
        return _as_double(feature.name, X)
    assert feature.formula is not None
    operations = {sign: f"({{}} {sign} {{}})".format for sign in OPERATIONS}
    return str(
        feature.formula.expression.evaluate(lambda term: _as_double(term.name, X), operations)
    )


def _shorter_listing(feature: Feature, values: ValueSet) -> tuple[list[float], bool]:
    """The set's values or, if they are fewer, the others; and whether it is the others."""
    every = np.array(sorted(values.all_codes))
    if feature.is_ordered and not feature.is_numeric:
        every = np.union1d(every, np.arange(len(feature.levels)))
    is_held = values.holds(every)
    is_negated = not feature.is_ordered and 0 < (~is_held).sum() < is_held.sum()
    return every[is_held != is_negated].tolist(), bool(is_negated)


def _numbers_query(feature: Feature, values: ValueSet, X: pd.DataFrame) -> str:
    number = number_reference(feature, X)
    if feature.columns:
        is_missing, is_present = f"{number}.isna()", f"{number}.notna()"
    else:  # a formula counts as missing where it is infinite, too
        is_missing, is_present = f"not (abs({number}) < inf)", f"abs({number}) < inf"
    options = []
    if values.amounts is not None:
        low, high = values.amounts
        parts = []
        if low > -math.inf:
            parts.append(f"{number} > {shown(low)}")
        if high < math.inf:
            parts.append(f"{number} <= {shown(high)}")
        if not parts or not feature.columns:
            parts.append(is_present)
        left_out = sorted(values.all_codes - values.codes - {MISSING})
        parts += [f"{number} != {shown(code)}" for code in left_out if low < code <= high]
        options.append(" and ".join(parts))
    options += [f"{number} == {shown(code)}" for code in sorted(values.codes - {MISSING})]
    if MISSING in values.codes:
        options.append(is_missing)
    return f"({' or '.join(options)})" if len(options) > 1 else options[0]


def _as_double(name: Name, X: pd.DataFrame) -> str:
    """A column in a type that compares as the encoded rows do, and never gives `pd.NA`."""
    column, dtype = column_reference(name), X[name].dtype
    if isinstance(dtype, np.dtype) and dtype in (np.float64, np.int64):
        return column
    if pd.api.types.is_object_dtype(dtype):  # pd.NA among objects cannot be cast
        column = f"{column}.fillna(inf)"
        return f"{column}.astype('float64').mask({column_reference(name)}.isna())"
    return f"{column}.astype('float64')"


def _pattern_query(feature: Feature, level: int, X: pd.DataFrame) -> str:
    """The condition under which a group of 0/1 columns spells a level."""
    count_set = int(feature.patterns[level].sum())
    if feature.encoding == "thermometer":
        deciding = [k for k in (count_set - 1, count_set) if 0 <= k < len(feature.columns)]
    elif count_set:
        deciding = [int(feature.patterns[level].argmax())]
    else:
        deciding = list(range(len(feature.columns)))
    return " and ".join(
        f"{_as_double(feature.columns[k], X)} == {feature.patterns[level, k]:g}" for k in deciding
    )


def _levels_query(column: pd.Series, is_chosen: Any) -> str:
    """The condition that `column` holds one of the values that it has in the chosen rows."""
    reference = column_reference(column.name)
    chosen = column[is_chosen]
    levels = [plain(level) for level in chosen.drop_duplicates()]
    if not all(type(level) in (str, int, float, bool) for level in levels):
        # A date or an interval has no literal, so it is compared as text.
        reference += ".astype('object').astype('str')"
        levels = chosen.drop_duplicates().astype("object").astype("str").tolist()
    return f"{reference}.isin([{', '.join(sorted(map(_literal, levels)))}])"


def _literal(value: Any) -> str:
    return repr(value).translate(_ESCAPES)
