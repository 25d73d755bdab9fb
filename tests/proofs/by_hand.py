"""A small statement whose claims and proofs are written by hand, and need no part of recopt.

The score is 1 if a >= 3, plus 1 if b >= 2, and 1.5 passes. From (0, 0), with a cost of 1 for each
unit, the optimum is (3, 2) at a cost of 5.
"""

import gzip
import json

from recopt.proofs import check

PASSES = {"model": "m", "direction": "at least", "cut_off": [1.5, 1.5], "observed": []}
TREES = [["a", [3], 0, 0, 1], ["b", [2], 0, 0, 1]]
BY_SCORE = ["bound", 0, [[0, 1, []]]]
STEPS = [["split", 0, 3], BY_SCORE, ["split", 1, 2], BY_SCORE, ["cost"]]
ACCEPTED = {"status": "accepted", "cost": 0, "lower_bound": 0, "point": None}
INFEASIBLE = {"status": "infeasible", "cost": None, "lower_bound": None, "point": None}


def feature(name, kind="integer", **more):
    return {"name": name, "kind": kind, "columns": [name]} | more


def slopes(name, up=1, down=1, jump=0):
    return {"feature": name, "kind": "slopes", "jump": jump, "up": up, "down": down}


def total(*curves, combine="sum"):
    return [{"combine": combine, "curves": list(curves)}]


def model(trees=(), terms=(), offset=0):
    return {"m": {"offset": offset, "trees": list(trees), "terms": list(terms)}}


def rule(kind, name="a", **more):
    return {"kind": kind, "feature": name} | more


def at_most(left, right):
    return {"left": left, "is": "<=", "right": right}


def statement(**changes):
    return {
        "format": "recopt-proof",
        "version": 1,
        "features": [feature("a"), feature("b")],
        "rules": [],
        "cost": total(slopes("a"), slopes("b")),
        "budget": None,
        "policy": PASSES,
        "models": model(TREES),
        "columns": ["a", "b"],
        "rows": [[0, 0]],
    } | changes


def claim(**changes):
    optimum = {"status": "optimal", "cost": 5, "lower_bound": 5, "point": {"a": 3, "b": 2}}
    return {"row": 0} | optimum | changes


def action(cost, **point):
    """A claim that needs no proof."""
    return claim(status="feasible", cost=cost, lower_bound=0, point=point)


def complaint(stated, claimed, steps=None):
    """Why the checker refuses a claim about the first row; None if it holds."""
    try:
        read = check.Statement(stated)
        check.check_claim(read, read.rows[0], claimed, steps)
    except check.Failure as failure:
        return str(failure)
    return None


def write(folder, stated=None, claims=None, proofs=None):
    def lines(records):
        return "".join(json.dumps(record) + "\n" for record in records).encode()

    proofs = [{"row": 0, "steps": STEPS}] if proofs is None else proofs
    (folder / "statement.json").write_text(json.dumps(stated or statement()), encoding="utf-8")
    (folder / "claims.jsonl").write_bytes(lines([claim()] if claims is None else claims))
    (folder / "proofs.jsonl.gz").write_bytes(gzip.compress(lines(proofs), 1))
    return folder
