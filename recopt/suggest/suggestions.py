"""The result of `suggest_rules`, and the Python that it prints as."""

import ast
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from recopt.spec.arguments import Name
from recopt.spec.base import Rule
from recopt.storage.pickling import stored
from recopt.suggest.evidence import Finding

_WIDTH = 100
_INDENT = "    "
_TWO_WAY = (
    "For you to settle: the effect of these features goes both ways, so advice may say to raise "
    "or to lower them. State Increase, Decrease or Immutable for each where only one makes sense."
)
_IMMUTABLE = "No table shows what a person cannot change. State that with Immutable or Actionable."


@stored
class Suggestions(Sequence[Rule]):
    """Rules to review. They print as a Python module that defines the list `suggested`.

    Attributes
    ----------
    evidence
        The words that speak for each rule, in the rules' order.
    two_way
        For each movable feature whose effect goes both ways, what was seen. It has no rule.
    remarks
        What the data implies but the problem cannot take, and why.
    """

    def __init__(self, sections: Mapping[str, list[Finding]], two_way: Mapping[Name, str]) -> None:
        findings = [finding for section in sections.values() for finding in section]
        self._sections = {
            title: [finding for finding in section if finding.rule is not None]
            for title, section in sections.items()
        }
        self._rules = tuple(each.rule for each in findings if each.rule is not None)
        self.evidence = tuple(each.evidence for each in findings if each.rule is not None)
        self.remarks = tuple(each.evidence for each in findings if each.rule is None)
        self.two_way = dict(two_way)

    def __len__(self) -> int:
        return len(self._rules)

    def __getitem__(self, index: Any) -> Any:
        return self._rules[index]

    def __repr__(self) -> str:
        modules = {"recopt as ro"}
        body = [line for title in self._sections for line in self._section(title, modules)]
        lines = [f"import {module}" for module in sorted(modules)]
        if body:
            lines += ["", "suggested = [", *body[1:], "]", ""]  # without the first empty line
        else:
            lines += ["", "suggested = []", ""]
        for remark in self.remarks:
            lines += [*_comment(remark), ""]
        if self.two_way:
            lines += _comment(_TWO_WAY)
            for name, seen in self.two_way.items():
                lines += _comment(f"{name!r}: {seen}", "#   ")
            lines.append("")
        return "\n".join([*lines, *_comment(_IMMUTABLE)])

    def _section(self, title: str, modules: set[str]) -> Iterator[str]:
        """A section's lines, starting with an empty one. The imports they need go into
        `modules`."""
        if self._sections[title]:
            yield from ("", f"{_INDENT}# {title}")
        for rule, evidence, _ in self._sections[title]:
            code = f"{_INDENT}{_qualified(rule, modules)},"
            line = f"{code}  # {evidence}"
            if len(line) <= _WIDTH:
                yield line
            else:
                yield from _comment(evidence, f"{_INDENT}# ")
                yield from _wrapped(code)


def _qualified(rule: Rule | None, modules: set[str]) -> str:
    """A rule's Python, with the module before each name. Those modules are added to `modules`.

    Any name that is not recopt's, NumPy's or datetime's is from pandas, such as a `Timestamp`.
    """
    tree = ast.parse(repr(rule), mode="eval")
    for node in ast.walk(tree):
        if not isinstance(node, ast.Name):
            continue
        if node.id in ("new", type(rule).__name__):
            node.id = f"ro.{node.id}"
        elif node.id in ("np", "datetime"):
            modules.add("numpy as np" if node.id == "np" else node.id)
        elif node.id in ("nan", "inf"):
            node.id = f"float({node.id!r})"
        else:
            node.id = f"pd.{node.id}"
            modules.add("pandas as pd")
    return ast.unparse(tree)


def _wrapped(code: str) -> list[str]:
    """A long call, with an argument on each line."""
    call = ast.parse(code.strip().removesuffix(","), mode="eval").body
    if len(code) <= _WIDTH or not isinstance(call, ast.Call):
        return [code]
    arguments = (f"{2 * _INDENT}{ast.unparse(each)}," for each in (*call.args, *call.keywords))
    return [f"{_INDENT}{ast.unparse(call.func)}(", *arguments, f"{_INDENT}),"]


def _comment(text: str, start: str = "# ") -> list[str]:
    """Nothing in `text` can end the comment: what is not printable is escaped."""
    text = "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
    return textwrap.wrap(
        text,
        _WIDTH,
        initial_indent=start,
        subsequent_indent=start,
        break_long_words=False,
        break_on_hyphens=False,
    )
