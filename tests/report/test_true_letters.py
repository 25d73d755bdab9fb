"""Every sentence of a letter is true under random policies, by the referee and brute force.

RECOPT_LETTERS takes a range of seeds, such as 0:2000.
"""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import recopt as ro
from benchmarks.letters.referee.judge import Referee
from benchmarks.letters.referee.planted import PLANTS, Planting
from benchmarks.letters.referee.policy import All, Either, Limit, at_tier, nearest_ways
from benchmarks.letters.referee.reading import UnreadableError, read
from tests.support.random_lenders import MODEL_NAME, random_lender
from tests.support.seeds import seeds

pytestmark = pytest.mark.filterwarnings("ignore::recopt.RecoptWarning")

RARE_SEEDS = (
    503,  # one cut-off stands under an `If`, and outside it
    603,  # one way in asks `tenure < 2`, and another `tenure <= 2`
)


def letters_of(lender):
    notices = ro.notices(lender.problem, lender.rows, **lender.arguments)
    for row, notice in zip(lender.rows.to_dict("records"), notices, strict=True):
        yield row, notice.to_dict(), notice.to_text()


@pytest.mark.parametrize("seed", sorted({*seeds("RECOPT_LETTERS", "0:15"), *RARE_SEEDS}))
def test_letters_are_true(seed):
    lender = random_lender(seed)
    terms, tier = lender.terms, lender.arguments["tier"]
    referee = Referee(terms, lender.arguments["offer"])
    for row, content, text in letters_of(lender):
        claims = read(terms, content, text)
        context = f"{lender.problem.policy}\n{lender.problem.rules}\n{row}\n{text}"
        assert referee.untruths(row, claims) == [], context
        assert claims.asked_tier == tier
        assert MODEL_NAME not in text + str(content), context
        assert claims.reached or claims.offer or claims.options or claims.nothing_helps, context
        if claims.nothing_helps and lender.has_only_trees:
            for limit in claims.nothing_helps.limits:
                others = set(claims.nothing_helps.limits) - {limit}
                way_out = terms.way_out(at_tier(terms.policy, tier), row, others)
                assert way_out is not None, f"{limit} is listed needlessly\n{context}"


def test_the_referee_counts_a_strict_limit_as_the_larger_miss():
    def nearest(*ways):
        return nearest_ways(Either(tuple(map(All, ways))), {"x": 3, "y": 6}, data={})

    strict, loose = Limit("x", "<", 2), Limit("x", "<=", 2)
    assert nearest([strict], [loose]) == [[loose]]
    each_nearer_in_one = [[strict, Limit("y", "<=", 4)], [loose, Limit("y", "<=", 3)]]
    assert nearest(*each_nearer_in_one) == each_nearer_in_one


def test_the_referee_catches_each_planted_untruth():
    planting = Planting(most=3)
    for seed in (0, 8, 18, 28):  # between them, they leave room for every kind
        lender = random_lender(seed)
        referee = Referee(lender.terms, lender.arguments["offer"])
        for row, content, text in letters_of(lender):
            planting.try_on(referee, row, read(lender.terms, content, text))
    assert len(planting.planted) == len(PLANTS)
    assert planting.caught == planting.planted


@pytest.mark.parametrize("language", ["en", "es"])
def test_the_referee_reads_every_number_of_the_text(language):
    tried = 0
    for seed in range(4):
        lender = random_lender(seed)
        lender.arguments["language"] = language
        for _, content, text in letters_of(lender):
            numbering = r"^ +\d+\. |^(?:Option|Opción) \d+"
            for found in re.finditer(rf"{numbering}|(\d)", text, re.MULTILINE):
                if found[1]:
                    digit = str((int(found[1]) + 1) % 10)
                    with pytest.raises(UnreadableError):
                        read(
                            lender.terms,
                            content,
                            text[: found.start()] + digit + text[found.end() :],
                        )
                    tried += 1
    assert tried > 50


def test_the_referee_imports_nothing_from_recopt():
    program = (
        "import sys; from benchmarks.letters.referee import judge, lender, planted, reading; "
        "assert 'recopt' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], cwd=Path(__file__).parents[2], check=True)
