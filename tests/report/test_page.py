import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

import recopt as ro

SCRIPT, FORMULA, MATH = "<script>document.title='run'</script>", "=1+1", r"$\frac{1}{$ 收入"
BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
needs_browser = pytest.mark.skipif(BROWSER is None, reason="chromium is not on PATH")

# Lays the page out in frames as wide as a phone and a laptop, and reports what the browser made.
INSPECTOR = """<body><pre id="found"></pre>
<iframe width="375" srcdoc="PAGE"></iframe><iframe width="1200" srcdoc="PAGE"></iframe>
<script>onload = () => found.textContent = JSON.stringify([...Array(2).keys()].map(k => {
  const page = frames[k].document, root = page.documentElement;
  return {title: page.title, text: page.body.innerText, scripts: page.scripts.length,
    overflow: root.scrollWidth - root.clientWidth,
    plot: (page.querySelector("svg") ?? root).getBoundingClientRect().width,
    bars: [...page.querySelectorAll(".split span")].map(bar => bar.offsetWidth),
    fetched: frames[k].performance.getEntriesByType("resource").length};
}))</script>"""


@pytest.fixture(scope="module")
def result():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(0, 9, (400, 3)), columns=[SCRIPT, FORMULA, MATH])
    model = DecisionTreeClassifier(random_state=0).fit(X, X.sum(axis=1) > 14)
    problem = ro.Problem(
        model, X[:200], target=True, rules=[ro.Immutable(SCRIPT), ro.Increase(MATH)]
    )
    by = pd.Series([SCRIPT, FORMULA, MATH, "x" * 200] * 100, name=SCRIPT)
    return ro.audit(problem, X[200:], budget=0.3, by=by)


@pytest.fixture(scope="module")
def page(result, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "audit.html"
    result.to_html(path, title=FORMULA + SCRIPT)
    return path


@pytest.fixture(scope="module")
def diff_page(result, tmp_path_factory):
    path, old = tmp_path_factory.mktemp("report") / "diff.html", result.problem
    policy = ro.AllOf(old.policy, (ro.new(FORMULA) <= 6).named(SCRIPT))
    new = old.replace(policy=policy, rules=[ro.Immutable(MATH)])
    X = result.X.set_axis([f"{SCRIPT}{k}" for k in range(200)])
    by = [result.by.set_axis(X.index), X[FORMULA] > 4]
    ro.diff(old, new, X, budget=0.3, by=by, costs=True).to_html(path, title=FORMULA + SCRIPT)
    return path


def browse(folder, *arguments):
    flags = [
        "--headless",
        "--disable-gpu",
        "--no-first-run",
        f"--user-data-dir={folder / 'profile'}",
    ]
    flags += ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)
    run = subprocess.run(
        [BROWSER, *flags, *arguments], capture_output=True, timeout=120, check=True
    )
    return run.stdout.decode()


def test_it_leads_with_the_finding_and_refers_to_nothing_outside(result, page):
    text, counts = page.read_text(encoding="utf-8"), result.counts
    refused = 200 - counts["accepted"]
    assert f"<h1>{counts['infeasible']} of the {refused} people refused have no way" in text
    assert not re.search(r'<script|<img|@import|https?://|(src|href)="(?!#|data:)', text)
    for section in ("scope", "groups", "curve", "features", "blockers", "rules", "limits"):
        assert f'id="{section}"' in text


def test_a_diff_leads_with_the_losses_and_refers_to_nothing_outside(diff_page):
    text = diff_page.read_text(encoding="utf-8")
    lost = int(re.search(r"<h1>(\d+) of 200 people lose their way", text)[1])
    assert text.split('id="lost"')[1].split("</section>")[0].count('scope="row"') == lost
    assert not re.search(r'<script|<img|@import|https?://|(src|href)="(?!#|data:)', text)
    for section in ("differences", "transitions", "advice", "groups", "limits", "record"):
        assert f'id="{section}"' in text


def test_unreadable_rows_are_told_apart(result, tmp_path):
    X = result.X.astype(float)
    X.iloc[0, 0] = np.inf
    ro.audit(result.problem, X, budget=0.3, on_error="record").to_html(tmp_path / "a.html")
    text = (tmp_path / "a.html").read_text(encoding="utf-8")
    assert "That leaves out 1 row that could not be read.</h1>" in text
    assert "which is infinite" in text


def test_the_plot_draws_the_curve(result):
    line = result.plot().axes[0].lines[0]
    assert line.get_ydata()[-1] == result.ratio.low


@needs_browser
@pytest.mark.parametrize("kind", ["page", "diff_page"])
def test_in_a_browser_names_stay_text_and_nothing_overflows(kind, request, tmp_path):
    page, inspector = request.getfixturevalue(kind), tmp_path / "inspector.html"
    source = INSPECTOR.replace("PAGE", html.escape(page.read_text(encoding="utf-8")))
    inspector.write_text(f'<meta charset="utf-8">{source}', encoding="utf-8")
    dom = browse(tmp_path, "--dump-dom", inspector.as_uri())
    layouts = json.loads(html.unescape(re.search(r'<pre id="found">(.*?)</pre>', dom, re.S)[1]))
    assert len(layouts) == 2
    for seen in layouts:
        assert (seen["scripts"], seen["fetched"], seen["overflow"]) == (0, 0, 0)
        assert seen["title"] == FORMULA + SCRIPT
        assert all(name in seen["text"] for name in (SCRIPT, FORMULA, MATH))
        assert seen["plot"] > 300
        assert min(seen["bars"]) > 0


@needs_browser
def test_it_prints_on_a_few_pages(page, tmp_path):
    browse(tmp_path, f"--print-to-pdf={tmp_path / 'audit.pdf'}", page.as_uri())
    assert 2 <= len(re.findall(rb"/Type /Page\b", (tmp_path / "audit.pdf").read_bytes())) <= 5
