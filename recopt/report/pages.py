"""Fill the HTML templates. Every value is escaped."""

from collections.abc import Mapping
from typing import Any

import jinja2
import pandas as pd

from recopt.audits.guarantees import percent
from recopt.files import Destination, replacing
from recopt.results.numerals import shown

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("recopt.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def _cost(cost: float) -> str:
    if pd.isna(cost):
        return "n/a"
    return f"{cost:,.0f}" if cost >= 100 else f"{cost:.3g}"


_TEMPLATES.filters.update(percent=percent, cost=_cost, n="{:,}".format, g="{:.4g}".format)


def write_page(template: str, path: Destination, values: Mapping[str, Any]) -> None:
    """Fill the named template with `values`. The file appears whole or not at all."""
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", errors="replace") as file:
        file.writelines(_TEMPLATES.get_template(template).generate(values))


def write_table_page(table: pd.DataFrame, path: Destination, title: str) -> None:
    lines = (map(_cell, line) for line in table.itertuples(index=False, name=None))
    write_page("table.html", path, {"title": title, "columns": table.columns, "lines": lines})


def _cell(value: Any) -> str:
    if pd.isna(value):
        return ""
    return f"{value:.6g}" if isinstance(value, float) else shown(value)
