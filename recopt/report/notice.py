"""What an applicant receives: the decision, its reasons, and actions to be accepted."""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from recopt.backends.options import Options
from recopt.errors import SpecError
from recopt.explanations.alternatives import ways_out
from recopt.explanations.reasons import Ranking, ranked, tabulated
from recopt.files import Destination, replacing
from recopt.problem.problem import Problem
from recopt.problem.query import read_query
from recopt.report.notice_template import NoticeTemplate, TemplateSource
from recopt.report.notice_words import Phrasing
from recopt.results.answers import Status
from recopt.results.plain_json import jsonable
from recopt.results.solutions import Solutions
from recopt.solving.arguments import one_row
from recopt.spec.arguments import checked_count
from recopt.storage.pickling import stored

FORMAT_VERSION = 1

_CAUTION = (
    "We checked each option as a whole, with the figures exactly as shown and everything else "
    "unchanged. Part of an option, or other figures, may not work. This is not a promise: we "
    "decide a new application on the information and the criteria that apply at the time."
)
_NOTHING_HELPS = (
    "We checked every change that we could ask of you, and none would get this application "
    "approved."
)
_NOTHING_NEAR_HELPS = (
    "We checked every change up to the size that we would ask of you, and none would get this "
    "application approved. We did not look at larger changes."
)
_MISSING_NOT_CHECKED = (
    " Some of your details are not on file, and we did not check whether they would help."
)
_NOT_FOUND = "We did not find a change to suggest. This does not mean that there is none."

Fields = Mapping[str, Any] | None


@stored
@dataclass(frozen=True, eq=False)
class Notice:
    """The result of `notice`. It prints as its text.

    Attributes
    ----------
    accepted
        Whether the row is accepted as it is. Then there are no reasons and no options.
    reasons
        The row's lines from `reasons`.
    options
        The actions that are offered, cheapest first, in the very values that are shown.
    nothing_helps
        Whether it is proved that no allowed action within the budget will do.
    """

    accepted: bool
    reasons: pd.DataFrame
    options: Solutions
    nothing_helps: bool
    _content: dict[str, Any] = field(repr=False)

    def to_dict(self, *, fields: Fields = None) -> dict[str, Any]:
        """All that the notice says, as plain JSON. `fields` are your own, such as a name."""
        if not isinstance(fields, Mapping | None):
            raise SpecError(f"fields must be {{name: value}}, not {fields!r}.")
        return {
            "format": "recopt-notice",
            "format_version": FORMAT_VERSION,
            "fields": jsonable(dict(fields or {})),
            "accepted": self.accepted,
            "nothing_helps": self.nothing_helps,
            **copy.deepcopy(self._content),
        }

    def to_text(
        self,
        path: Destination | None = None,
        *,
        template: TemplateSource = None,
        fields: Fields = None,
    ) -> str:
        """The notice as plain text, which is also written to `path` if that is given.

        `template` is your own Jinja source, or a file of it. It gets the keys of `to_dict`.
        """
        return self._filled(NoticeTemplate(template, is_html=False), path, fields)

    def to_html(
        self,
        path: Destination | None = None,
        *,
        template: TemplateSource = None,
        fields: Fields = None,
    ) -> str:
        """As `to_text`, for one page that needs no other file. Every value is escaped."""
        return self._filled(NoticeTemplate(template, is_html=True), path, fields)

    def __str__(self) -> str:
        return self.to_text().rstrip("\n")

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def _filled(self, template: NoticeTemplate, path: Destination | None, fields: Fields) -> str:
        text = template.filled(self.to_dict(fields=fields))
        if path is not None:
            with replacing(path) as scratch:
                scratch.write_text(text, encoding="utf-8", errors="replace")
        return text


def notice(
    problem: Problem,
    row: Any,
    *,
    reasons: int = 4,
    options: int = 3,
    budget: float | None = None,
    margin: float = 0.0,
    time_limit: float = 10.0,
) -> Notice:
    """The notice for one applicant.

    Parameters
    ----------
    reasons
        The most reasons to give. Failed conditions of a policy are all given.
    options
        The most actions to offer. They share as few features as can be found. Their values are
        round, and were verified as they are shown.
    budget, margin, time_limit
        As in `solve`; they hold for each option.
    """
    frame = one_row(problem, row, "notice")
    settings = Options(budget, margin, time_limit)
    return next(notices(problem, frame, reasons, options, settings))


def notices(
    problem: Problem, frame: pd.DataFrame, reasons: int, options: int, settings: Options
) -> Iterator[Notice]:
    """The notice for each row of `frame`. The reasons of all are found at once."""
    checked_count(reasons, "reasons", least=1)
    checked_count(options, "options")
    query = read_query(problem.compiled, frame)
    ranking = ranked(problem, query, reasons)
    row_settings = replace(settings, n_jobs=1, progress=False)
    table = tabulated(ranking, query)
    # Row k has the lines from ends[k] up to ends[k + 1] of the ranking.
    ends = ranking.position.searchsorted(np.arange(len(frame) + 1))

    def notice_of(k: int) -> Notice:
        row = frame.iloc[[k]]
        lines = slice(ends[k], ends[k + 1])
        actions, status = ways_out(problem, row, options, row_settings)
        phrasing = Phrasing(problem, row)
        why = _why_no_options(status, settings.budget, phrasing.has_missing) if options else None
        content = _content(phrasing, ranking, lines, actions) | {"why_no_options": why}
        return Notice(
            accepted=status == Status.ACCEPTED,
            reasons=table[lines].reset_index(drop=True),
            options=actions,
            nothing_helps=status == Status.INFEASIBLE,
            _content=content,
        )

    if settings.n_jobs in (None, 1):
        return map(notice_of, range(len(frame)))
    threads = Parallel(settings.n_jobs, require="sharedmem", return_as="generator")
    return threads(map(delayed(notice_of), range(len(frame))))


def _content(
    phrasing: Phrasing, ranking: Ranking, lines: slice, actions: Solutions
) -> dict[str, Any]:
    """The reasons and options of one notice, as plain JSON."""
    reasons = [
        phrasing.factor(name) if condition is None else phrasing.requirement(name, condition)
        for name, condition in zip(ranking.name[lines], ranking.condition[lines], strict=True)
    ]
    moves = zip(actions.answers.new, actions.answers.indirect, strict=True)
    return {
        "reasons": reasons,
        "reasons_are_estimated": ranking.is_sampled and any(r["kind"] == "factor" for r in reasons),
        "options": [{"steps": phrasing.steps(new, indirect)} for new, indirect in moves],
        "caution": _CAUTION if len(actions) else None,
    }


def _why_no_options(status: Status, budget: float | None, has_missing: bool) -> str | None:
    if status == Status.INFEASIBLE:
        words = _NOTHING_HELPS if budget in (None, np.inf) else _NOTHING_NEAR_HELPS
        if has_missing:
            words += _MISSING_NOT_CHECKED
        return words
    return _NOT_FOUND if status == Status.UNKNOWN else None
