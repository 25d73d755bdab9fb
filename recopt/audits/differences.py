"""Which parts of two problems differ, and of which that cannot be told."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from recopt.audits.early_digests import early_digest, is_settled
from recopt.audits.provenance import BLACK_BOX, PARTS, compiled_models_in_order, describe
from recopt.problem.problem import Problem

Description: TypeAlias = Mapping[str, Any]


def uncompared(part: str) -> str:
    """How a list of differences names a part that may or may not be the same."""
    return f"{part} (cannot be compared)"


def differing(first: Description, second: Description) -> list[str]:
    """The parts that are not known to be the same in two descriptions."""
    changed = _changed(first, second)
    doubtful = {*first["unidentified"], *second["unidentified"]}
    if first["model_digest_version"] != second["model_digest_version"]:
        changed.discard("model")
        doubtful.add("model")
    elif not changed & {"data", "target", "rules"}:  # else the scores are of other questions
        scores = [each.get("model_scores_digest") for each in (first, second)]
        if None not in scores and scores[0] != scores[1]:
            changed.add("model")
    return _listed(changed, doubtful)


def differing_from_record(record: Description, problem: Problem) -> list[str]:
    """As `differing`, for a record of any release."""
    now = describe(problem)
    if "model_digest_version" in record:
        return differing(record, now)
    changed, doubtful = _changed(record, now) - {"model"}, set(now["unidentified"])
    compiled_models = compiled_models_in_order(problem)
    read_as = record["model_read_as"].split("; ")
    unread = [
        compiled_model
        for compiled_model, kind in zip(problem.compiled.models, read_as, strict=False)
        if kind == BLACK_BOX
    ]
    were_unread = [compiled_model in unread for compiled_model in compiled_models]
    is_same = early_digest(problem.compiled, compiled_models, were_unread) == record["model_digest"]
    was_read_whole = not unread and not record.get("probed_steps")
    # Under another name, it may have lost a step whose effect no reference row showed.
    is_proved = (
        was_read_whole and record["model"] == now["model"] and all(map(is_settled, compiled_models))
    )
    # That digest also moved with the cut-off, the reference rows and the grouping of columns.
    if not is_same and not changed & {"data", "target"} and not problem.assumed:
        changed.add("model")
    elif not is_same or not is_proved:
        doubtful.add("model")
    return _listed(changed, doubtful)


def _changed(first: Description, second: Description) -> set[str]:
    """An early record lacks some entries, and is compared by those that it has."""
    return {
        part
        for part, keys in PARTS.items()
        if any(key in first and first[key] != second[key] for key in keys)
    }


def _listed(changed: set[str], doubtful: set[str]) -> list[str]:
    return [
        part if part in changed else uncompared(part)
        for part in PARTS
        if part in changed | doubtful
    ]
