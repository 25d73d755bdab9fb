"""`Special` for the codes that the models declare, and for those that stand apart in `data`."""

from collections import defaultdict
from numbers import Real

import numpy as np

from recopt.problem.assuming import codes_of
from recopt.problem.problem import Problem
from recopt.space.codes import Family, Tally, code_families
from recopt.space.space import Space
from recopt.spec.arguments import Name
from recopt.spec.features import Special
from recopt.suggest.evidence import Finding, has_rule, numbers, written


def declared_codes(problem: Problem, space: Space) -> list[Finding]:
    """One `Special` for each set of codes that a model declares, naming all columns with it."""
    declared = codes_of(reader.model for reader in problem.compiled.readers.values())
    names_by_codes: dict[tuple[float, ...], list[Name]] = defaultdict(list)
    for i in _open_numbers(space):
        name = space.schema.features[i].name
        codes = sorted(code for code in declared.get(name, ()) if isinstance(code, Real))
        is_flag = set(space.seen[i].values[:3].tolist()) == {0, 1}
        if codes and not is_flag and not has_rule(space, i, Special):
            exact_codes = tuple(written(float(code), digits=17) for code in codes)
            names_by_codes[exact_codes].append(name)
    evidence = "The model declares these codes."
    return [
        Finding(Special(*names, codes=codes), evidence) for codes, names in names_by_codes.items()
    ]


def special_codes(space: Space) -> list[Finding]:
    """One `Special` for each family of values that stand apart from a column's amounts."""
    tallies = {
        space.schema.features[i].name: Tally(space.seen[i].values, space.seen[i].counts)
        for i in _open_numbers(space)
    }
    return [_finding(space, family) for family in code_families(tallies)]


def _open_numbers(space: Space) -> list[int]:
    """The numeric columns, but for those that are stated to have no codes."""
    return [
        i
        for i in numbers(space)
        if not any(isinstance(rule, Special) and not rule.codes for rule in space.rules_about[i])
    ]


def _finding(space: Space, family: Family) -> Finding:
    codes = sorted(int(code) for code in family.codes)
    positions = [space.schema.positions[name] for name in family.names]
    has_code = np.isin(space.data[:, positions], codes).any(axis=1)
    return Finding(
        Special(*family.names, codes=codes),
        f"{has_code.sum():,} of {len(space.data):,} rows hold such a value, which stands "
        f"apart from the amounts ({written(family.low, 7)} to {written(family.high, 7)}).",
    )
