"""What an applicant receives: the decision, its reasons, and actions to be accepted."""

import pickle
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from recopt.errors import SpecError
from recopt.explanations.findings import Findings
from recopt.files import Destination, replacing
from recopt.problem.problem import Problem
from recopt.report import paragraphs
from recopt.report.notice_template import NoticeTemplate, TemplateSource
from recopt.report.notice_words import Phrasing
from recopt.report.reason_words import ReasonWords
from recopt.report.vocabulary import vocabulary_for
from recopt.results.plain_json import jsonable
from recopt.results.solutions import Solutions
from recopt.storage.pickling import stored

FORMAT_VERSION = 2

Fields = Mapping[str, Any] | None


@stored
@dataclass(frozen=True, eq=False, init=False)
class Notice:
    """The result of `notice`. It prints as its text.

    Attributes
    ----------
    accepted
        Whether the row is accepted as it is. Then there are no reasons and no options, unless a
        better tier was asked about.
    options
        The actions that are offered, cheapest first, in the very values that are shown.
    nothing_helps
        Whether it is proved that no allowed action within `limits` will do, and there is no offer.
    """

    accepted: bool
    options: Solutions
    nothing_helps: bool
    _content: dict[str, Any] = field(repr=False)
    _tabulate_reasons: Callable[[], pd.DataFrame] = field(repr=False)

    def __init__(
        self,
        accepted: bool,
        reasons: pd.DataFrame | Callable[[], pd.DataFrame],
        options: Solutions,
        nothing_helps: bool,
        _content: dict[str, Any],
    ) -> None:
        """`reasons` is the table, or a function that makes it."""
        self.__dict__.update(
            accepted=accepted, options=options, nothing_helps=nothing_helps, _content=_content
        )
        if callable(reasons):
            self.__dict__["_tabulate_reasons"] = reasons
        else:
            self.__dict__["reasons"] = reasons

    @cached_property
    def reasons(self) -> pd.DataFrame:
        """The row's lines from `reasons`. They call the model, so they are made on first use."""
        return self._tabulate_reasons()

    @property
    def language(self) -> str:
        return str(self._content["language"])

    @property
    def tier(self) -> str | None:
        """The row's own best tier. It is None if the row is refused, or the policy has no tiers."""
        tier: str | None = self._content["tier"]
        return tier

    @property
    def offer(self) -> dict[str, Any] | None:
        """The counter-offer, if there is one: `name`, `label`, `old`, `value`, `tier`, `text`."""
        offer = self._content["offer"]
        return None if offer is None else dict(offer)

    @property
    def limits(self) -> list[str]:
        """What bounded a search that found nothing.

        Each is "person" (the limits of `for_person`), "budget", "changes", "wait" or "range".
        """
        return list(self._content["limits"])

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
            **pickle.loads(pickle.dumps(self._content)),  # a copy, much faster than by deepcopy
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

    def __getstate__(self) -> dict[str, Any]:
        state = self.__dict__ | {"reasons": self.reasons}
        state.pop("_tabulate_reasons", None)
        return state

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


def require_language(problem: Problem, language: str) -> None:
    """Refuse a language that has no catalogue, or that any text of the problem lacks."""
    vocabulary_for(problem, language)


def worded(findings: Findings, language: str) -> Notice:
    """The notice that states `findings` in `language`."""
    vocabulary = vocabulary_for(findings.problem, language)
    phrasing = Phrasing(vocabulary, findings.space, findings.row, findings.reasons)
    translator = phrasing.translator
    reasons = ReasonWords(phrasing, findings.reasons)
    decision = paragraphs.decision(
        translator,
        accepted=findings.accepted,
        tier=findings.tier,
        missed_tier=None if findings.has_asked_tier else findings.asked_tier,
        has_offer=findings.offer is not None,
    )
    has_wait = any(option.spans for option in findings.options)
    content: dict[str, Any] = {
        "language": translator.language,
        "decision": decision,
        "tier": findings.tier,
        "asked_tier": findings.asked_tier,
        "offer": None if findings.offer is None else phrasing.offer(findings.offer),
        "reasons": reasons.entries,
        "reasons_are_estimated": bool(findings.reasons_are_estimated),
        "options": [
            {"tier": option.tier, "steps": phrasing.steps(option)} for option in findings.options
        ],
        "caution": paragraphs.caution(translator, has_wait=has_wait) if findings.options else None,
        "why_no_options": paragraphs.why_no_options(findings, phrasing),
        "limits": [limit.kind for limit in findings.limits],
        "timed_out": findings.timed_out,
    }
    moved_by_waiting = [phrasing.moved_by_waiting(option) for option in findings.options]
    content["layout"] = paragraphs.layout(translator, content, reasons.lines, moved_by_waiting)
    return Notice(
        accepted=bool(findings.accepted),
        reasons=findings.tabulate_reasons,
        options=findings.solutions,
        nothing_helps=bool(findings.nothing_helps),
        _content=content,
    )
