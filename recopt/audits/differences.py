"""Which parts of two problems differ, and of which that cannot be told."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from recopt.audits.early_digests import early_digest, is_settled, varies_by_processor
from recopt.audits.provenance import BLACK_BOX, PARTS, compiled_models_in_order, describe
from recopt.problem.problem import Problem

Description: TypeAlias = Mapping[str, Any]


def uncompared(part: str) -> str:
    """How a list of differences names a part that may or may not be the same."""
    return f"{part} (cannot be compared)"


def differing(first: Description, second: Description) -> list[str]:
    """The parts that are not known to be the same in two results of `describe`."""
    changed = _changed(first, second)
    doubtful = {*first["unidentified"], *second["unidentified"]}
    if first["model_digest_version"] != second["model_digest_version"]:
        changed.discard("model")
        doubtful.add("model")
    elif not changed & {"data", "target", "rules"}:
        # Only then were both models asked for the same score of the same rows.
        scores = [each.get("model_scores_digest") for each in (first, second)]
        if None not in scores and scores[0] != scores[1]:
            changed.add("model")
    return _listed(changed, doubtful)


def differing_from_record(record: Description, problem: Problem) -> list[str]:
    """As `differing`, between a problem and the record of any release."""
    now = describe(problem)
    if "model_digest_version" in record:
        return differing(record, now)
    return _differing_from_early_record(record, now, problem)


def _differing_from_early_record(
    record: Description, now: Description, problem: Problem
) -> list[str]:
    """For a record of 0.1.0 or 0.2.0, whose model is compared by `early_digest`."""
    changed = _changed(record, now) - {"model"}
    doubtful = set(now["unidentified"])
    models = compiled_models_in_order(problem)
    read_as = zip(problem.compiled.models, record["model_read_as"].split("; "), strict=False)
    black_boxes = [model for model, kind in read_as if kind == BLACK_BOX]
    were_unread = [model in black_boxes for model in models]
    has_same_name = record["model"] == now["model"]
    if early_digest(problem.compiled, models, were_unread) == record["model_digest"]:
        was_read_whole = not black_boxes and not record.get("probed_steps")
        # Under another name, it may have lost a step whose effect no reference row showed.
        if not (was_read_whole and has_same_name and all(map(is_settled, models))):
            doubtful.add("model")
    elif changed & {"data", "target"} or problem.assumed:
        # That digest also moved with the cut-off, the reference rows and the grouping of columns.
        doubtful.add("model")
    elif has_same_name and any(map(varies_by_processor, models)):
        doubtful.add("model")
    else:
        changed.add("model")
    return _listed(changed, doubtful)


def _changed(first: Description, second: Description) -> set[str]:
    """The parts whose entries differ. An early record is compared by the entries that it has."""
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
