"""Fill the HTML templates. Every value is escaped."""

from collections.abc import Mapping
from typing import Any

import jinja2
import pandas as pd

from recopt.audits.guarantees import percent
from recopt.files import Destination, replacing
from recopt.report.comparison_words import cost_in_words
from recopt.results.numerals import shown

_MOST_REASONS = 5

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("recopt.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def _points(gap: float) -> str:
    """A difference of two shares in percentage points, with its sign."""
    return f"{100 * gap:+z.1f}".replace("-", "\N{MINUS SIGN}")


_TEMPLATES.filters.update(
    percent=percent, cost=cost_in_words, points=_points, n="{:,}".format, g="{:.4g}".format
)


def write_page(template: str, path: Destination, values: Mapping[str, Any]) -> None:
    """Fill the named template with `values`. The file appears whole or not at all."""
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", errors="replace") as file:
        file.writelines(_TEMPLATES.get_template(template).generate(values))


def commonest_reasons(reasons: Any) -> list[tuple[Any, int]]:
    """The few reasons that most undecided rows have, with their counts."""
    return list(pd.Series(reasons, dtype=object).value_counts().head(_MOST_REASONS).items())


def write_table_page(table: pd.DataFrame, path: Destination, title: str) -> None:
    lines = (map(_cell, line) for line in table.itertuples(index=False, name=None))
    write_page("table.html", path, {"title": title, "columns": table.columns, "lines": lines})


def _cell(value: Any) -> str:
    if pd.isna(value):
        return ""
    return f"{value:.6g}" if isinstance(value, float) else shown(value)
