"""Points tables give their libraries' own scores, and the cheapest actions under those."""

import itertools
import pickle
import re
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import recopt as ro
from recopt.models.read import Reading

FOLDER = Path(__file__).parent / "points"
HOMES = ["own", "rent, shared", "council [social]", "none", "parents' home", "missing"]


def scored(library):
    """Rows at each edge of a stored table, and the scores that the library gave them."""
    rows = pd.read_csv(FOLDER / f"{library}_scores.csv", dtype=str)
    rows = rows.astype({"age": int, "ratio": float, "late": float, "score": float})  # to the bit
    return rows.drop(columns="score"), rows.score.to_numpy()


def assert_scores(model, rows, expected):
    """Both the look-up and the reading must give them."""
    assert model.predict(rows) == pytest.approx(expected, abs=1e-9)
    problem = ro.Problem(model, rows, target=ro.Score(at_least=np.median(expected)), cost=ro.L1())
    reading = problem.compiled.models[0].reading
    assert isinstance(reading, Reading), reading
    assert not reading.unread
    assert not reading.probed
    read = reading.structures[0].raw(problem.compiled.space.data)
    assert read == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("library", ["scorecardpy", "toad"])
def test_an_export_gives_its_librarys_scores(library):
    model = ro.load_model(FOLDER / f"{library}.csv")
    assert_scores(pickle.loads(pickle.dumps(model)), *scored(library))


def with_totals(table):
    total = pd.DataFrame([["Total", None, table.iloc[:, 2].sum()]], columns=table.columns)
    return pd.concat([table, total])


def with_blank_names(table):
    names = table.columns[0]
    return table.assign(**{names: table[names].mask(table[names].duplicated())})


def with_title(table, path):
    path.write_text(f"Card 7\nas of 2024\n\n{table.to_csv()}\nSource: risk team\n", "utf-8")


SAVINGS = {
    "semicolons.csv": lambda table, path: table.to_csv(path, sep=";", decimal=",", index=False),
    "bom.csv": lambda table, path: table.to_csv(path, encoding="utf-8-sig", index=False),
    "utf16.txt": lambda table, path: table.to_csv(path, sep="\t", encoding="utf-16"),
    "title.csv": with_title,
    "totals.csv": lambda table, path: with_totals(table).to_csv(path),
    "blank names.csv": lambda table, path: with_blank_names(table).to_csv(path, index=False),
    "sorted.csv": lambda table, path: table.sort_values(table.columns[2]).to_csv(path),
    "capitals.csv": lambda table, path: table.rename(columns=str.upper).iloc[:, ::-1].to_csv(path),
    "plain.xlsx": lambda table, path: table.to_excel(path, startrow=2, startcol=1),
    "merged.xlsx": lambda table, path: table.set_index([*table.columns[:2]]).to_excel(path),
}


@pytest.mark.parametrize("name", SAVINGS)
@pytest.mark.parametrize("library", ["scorecardpy", "toad"])
def test_a_table_that_was_saved_again_gives_the_same_scores(tmp_path, library, name):
    table = pd.read_csv(FOLDER / f"{library}.csv", keep_default_na=False).iloc[:, -3:]
    SAVINGS[name](table, tmp_path / name)
    rows, expected = scored(library)
    assert ro.load_model(tmp_path / name).predict(rows) == pytest.approx(expected, abs=1e-9)


@cache
def optbinning_card(special=False, metric_special="empirical", **options):
    optbinning = pytest.importorskip("optbinning")
    from sklearn.linear_model import LogisticRegression

    rng = np.random.default_rng(0)
    home, size = rng.integers(0, len(HOMES), 1500), 1500
    X = pd.DataFrame(
        {
            "ratio": rng.normal(0, 1, size).round(1),
            "late": rng.choice([-9, 0, 1, 2, 5], size),
            "home": np.array(HOMES)[home],
            "region": pd.Categorical(np.array(["n, e", "s", "w"])[home % 3]),
            "grade": rng.choice([1, 2, 3, 10], size),
        }
    )
    risk = X.ratio + X.late % 7 / 2 + home // 2 + X.grade // 3
    y = (risk + rng.logistic(size=size) > risk.median()).astype(int)
    for name in ("ratio", "home"):
        X.loc[rng.random(size) < 0.1, name] = np.nan
    fits = {name: {"max_n_prebins": 6} for name in X}
    fits["ratio"] = {"user_splits": [-0.5, 0.25, 1.1]}
    if special:
        fits["late"] = {"special_codes": [-9]}
    process = optbinning.BinningProcess(
        list(X), categorical_variables=["home", "region", "grade"], binning_fit_params=fits
    )
    scaling = {"pdo": 20, "odds": 50, "scorecard_points": 600}
    card = optbinning.Scorecard(process, LogisticRegression(), "pdo_odds", scaling, **options)
    card.fit(X, y, metric_special=metric_special, metric_missing="empirical")

    edges = np.array([-0.5, 0.25, 1.1])
    rows = X.iloc[:100].copy()
    rows.loc[:8, "ratio"] = np.concatenate([np.nextafter(edges, -9), edges, np.nextafter(edges, 9)])
    return card, rows


def test_an_export_of_optbinning_gives_its_scores(tmp_path):
    card, rows = optbinning_card()
    card.table(style="detailed").to_csv(tmp_path / "detailed.csv")
    card.table(style="detailed").to_excel(tmp_path / "detailed.xlsx")
    summary = card.table()
    summary[summary.Bin.map(str) != "Special"].to_csv(
        tmp_path / "summary.csv", sep=";", decimal=","
    )
    for name in ("detailed.csv", "detailed.xlsx", "summary.csv"):
        assert_scores(ro.load_model(tmp_path / name), rows, card.score(rows))


@pytest.mark.parametrize("metric", ["empirical", 0])  # under 0, used and unused rows look alike
@pytest.mark.parametrize(("style", "named"), [("summary", "ratio"), ("detailed", "late")])
def test_special_codes_that_optbinning_leaves_out_are_asked_for(tmp_path, style, named, metric):
    card, rows = optbinning_card(special=True, metric_special=metric)
    table, path = card.table(style=style).copy(), tmp_path / "card.csv"
    table.to_csv(path)
    with pytest.raises(ro.DataError, match=rf"line \d+: .* values of '{named}' are 'Special'"):
        ro.load_model(path)
    table.loc[table.Variable.eq("late") & table.Bin.map(str).eq("Special"), "Bin"] = "[-9]"
    table[table.Bin.map(str) != "Special"].to_csv(path)
    assert_scores(ro.load_model(path), rows, card.score(rows))


def test_an_intercept_that_optbinning_leaves_out_is_asked_for(tmp_path):
    card, rows = optbinning_card(intercept_based=True)
    table, path = card.table(style="detailed"), tmp_path / "card.csv"
    table.to_csv(path)
    with pytest.raises(ro.DataError, match="intercept_based"):
        ro.load_model(path)
    base = pd.DataFrame({"Variable": ["basepoints"], "Points": np.ravel(card.intercept_)})
    pd.concat([table, base]).to_csv(path)
    assert_scores(ro.load_model(path), rows, card.score(rows))


def written(tmp_path, *lines, header="variable|bin|points"):
    path = tmp_path / "card.csv"
    path.write_text("\n".join([header, *lines]), "utf-8")
    return ro.load_model(path)


@pytest.mark.parametrize(
    ("lower", "upper", "on_edge"),
    [
        ("[-inf,1.5)", "[1.5,inf)", 2),
        ("(-inf, 1.50)", "[1.50, inf)", 2),
        ("[-Inf ~ 1.5)", "[1.5 ~ Inf)", 2),
        ("(-∞, 1.5]", "(1.5, +∞)", 1),
        ("]-inf; 1,5]", "]1,5; inf[", 1),
        ("[-inf,np.float64(1.5))", "[15e-1,inf]", 2),
    ],
)
def test_each_spelling_of_a_range(tmp_path, lower, upper, on_edge):
    model = written(tmp_path, f"x|{lower}|1", f"x|{upper}|2")
    rows = pd.DataFrame({"x": [-1e20, np.nextafter(1.5, 0), 1.5, np.nextafter(1.5, 2), 1e20]})
    assert_scores(model, rows, [1, 1, on_edge, 2, 2])


@pytest.mark.parametrize(
    ("label", "levels"),
    [
        ("['a, b' \"c's\"\n 'd]']", ["a, b", "c's", "d]"]),
        ("[np.str_('a'), np.str_('(b)')]", ["a", "(b)"]),
        ("<ArrowStringArray>\n['a's',\n 'b, c']\nLength: 2, dtype: str", ["a's", "b, c"]),
        ("['a', 'b']\nCategories (3, object): ['a', 'b', 'z']", ["a", "b"]),
        ("[ 1.  2. 10.]", [1, 2, 10]),
        ("[np.int64(1), np.int64(3)]", [1.0, 3.0]),
        ("[1, 3]", ["01", "3"]),
        ("[ True]", [True]),
        ("a, b%,%[c]%,%NA%,%total", ["a, b", "[c]", "NA", "total"]),
        ("Total", ["Total"]),
    ],
)
def test_each_spelling_of_a_list(tmp_path, label, levels):
    quoted = label.replace('"', '""')
    model = written(tmp_path, f'x|"{quoted}"|1', "x|else|5")
    other = {str: "z", bool: False}.get(type(levels[0]), 2.5)
    assert_scores(model, pd.DataFrame({"x": [*levels, other]}), [1] * len(levels) + [5])


def test_totals_are_left_out_but_a_variable_may_be_called_so(tmp_path):
    lines = [
        "total|[-inf,1)|1",
        "total|[1,inf)|2",
        "total|Totals|",
        "loss|part|10",
        "loss|total|20",
    ]
    model = written(tmp_path, *lines, "Total||33")
    assert list(model.predict(pd.DataFrame({"total": [0, 1], "loss": ["part", "total"]}))) == [
        11,
        22,
    ]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["x|[-inf,2)|1", "x|[1,inf)|2"], "line 3: the bin '[1,inf)' of 'x' overlaps '[-inf,2)'"),
        (["x|(-inf,1]|1", "x|[1,inf)|2"], "line 3: the bin '[1,inf)' of 'x' overlaps"),
        (["x|a%,%b|1", "x|b%,%c|2"], "in line 2: both take 'b'"),
        (["x|[-inf,inf)%,%missing|1", "x|nan|2"], "in line 2: both take a missing value"),
        (["x|[-inf,1)|1", "x|[2,inf)|2"], "line 3: a bin of 'x' is missing beside '[2,inf)'"),
        (["x|[-inf,1)|1", "x|(1,inf)|2"], "none takes the value 1."),
        (["x|[-inf,1)|1", "x|[1,2)|2"], "none takes the values above 2."),
        (["x|a|1", "y|b|2", "x|a|1"], "line 4: the variable 'x' has the bin 'a' again"),
        (["x|[-inf,1)|1", "x|[1,1)|2", "x|[1,inf)|2"], "line 3: the bin '[1,1)' of 'x' takes no"),
        (["x|a|1", "X|b|2"], "line 3: the variable 'X' is 'x' in line 2"),
        (["x|a|1", "x|b|ten"], "line 3: the points 'ten' are no number"),
        (["x|a|nan", "x|b|1"], "line 2: the points 'nan' are no number"),
        (["x|a|1", "x|b|"], "line 3: the bin 'b' has no points"),
        (["x|a|1,250"], "line 2: the points '1,250' may be 1250 or 1.25"),
        (["x|a|1.5", "x|b|2.5", "x|c|3,5"], "line 4: the points '3,5' have another decimal mark"),
        (["x|a|45.123.456.789"], "line 2: the points '45.123.456.789' exceed"),
        (["x|a|1", "x||2"], "line 3: the bin is empty"),
        (["|a|1"], "line 2: the bin 'a' has no variable"),
        (["basepoints||1", "x|a|1", "basepoints||2"], "line 4: line 2 has base points too"),
        (["x|[-inf,inf)|1", "x|no record|2"], "line 3: the bin 'no record' of 'x' is no range"),
        (["x|[1,5,2,5)|1"], "line 2: the bin '[1,5,2,5)' of 'x' is no range"),
        (["x|['a', ..., 'z']|1"], "line 2: the list of levels of 'x' is cut short"),
        (["x|01-Feb|1", "x|else|2"], "line 2: the bin '01-Feb' may be one that a spreadsheet"),
        (["x|#NAME?|1"], "line 2: a spreadsheet has turned a cell into #NAME?"),
        (["x|a|1", "x|b"], "line 3: 2 cells, but the header has 3"),
        ([], "line 1: no bin follows the header"),
    ],
)
def test_a_bad_line_is_named(tmp_path, lines, message):
    with pytest.raises(ro.DataError, match=rf"^card\.csv, .*{re.escape(message)}"):
        written(tmp_path, *lines)


def test_an_unknown_header_is_named(tmp_path):
    with pytest.raises(ro.DataError, match=r"line 1: the header has 'variable', 'bin', 'woe'\. A"):
        written(tmp_path, "x|a|1", header="variable|bin|woe")


@pytest.mark.parametrize("cell", [pd.Timestamp("2024-01-02"), 1.2, 100200])
def test_a_bin_that_a_spreadsheet_made_a_date_or_number_is_named(tmp_path, cell):
    table = pd.DataFrame({"name": "x", "value": [3, cell, "else"], "score": 1})
    table.to_excel(tmp_path / "card.xlsx")
    with pytest.raises(ro.DataError, match=r"line 3: .*spreadsheet.* Format the column as text"):
        ro.load_model(tmp_path / "card.xlsx")


# No bin takes "tent", a grade of 4, or a debt below 0 or from 9 on. 0 points would be the best.
PARTIAL = [
    "basepoints||100",
    *("debt|[0,2)|-4.1", "debt|[2,5)|-10.2", "debt|[5,9)|-30.3", "debt|7|-8"),
    *("grade|1|-25", "grade|2%,%3|-12.7", "grade|5|-3"),
    *("home|own|-2", "home|rent%,%missing|-15"),
]


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("debt", -1, "-1"),
        ("debt", np.nan, "a missing"),
        ("grade", 4, "4"),
        ("home", "tent", "'tent'"),
    ],
)
def test_a_value_that_no_bin_takes_gets_no_score(tmp_path, name, value, words):
    row = pd.DataFrame([{"debt": 1, "grade": 1, "home": "own", name: value}])
    with pytest.raises(ValueError, match=f"no bin of '{name}', in lines .* takes {words}"):
        written(tmp_path, *PARTIAL).predict(row)


@pytest.mark.parametrize("cutoff", [70, 75.1, 81.2, 90.9, 91])
@pytest.mark.parametrize("dtype", [int, float])
def test_search_equals_brute_force_through_the_look_up(tmp_path, cutoff, dtype):
    model = written(tmp_path, *PARTIAL)
    grid = itertools.product(range(9), [1, 2, 3, 5], ["own", "rent"])
    grid = pd.DataFrame(grid, columns=["debt", "grade", "home"]).astype({"grade": dtype})
    rules = [ro.Bounds("debt", -5, 20), ro.Bounds("grade", 0, 9), ro.Immutable("home")]
    cost = ro.L1(scale=None)
    problem = ro.Problem(model, grid, target=ro.Score(at_least=cutoff), rules=rules, cost=cost)
    scores = model.predict(grid)
    people = grid[scores < cutoff]
    solutions = ro.solve(problem, people, backend="search")
    accepted = grid[scores >= cutoff]
    for person, solution in zip(people.itertuples(), solutions, strict=True):
        options = accepted[accepted.home == person.home]
        if options.empty:
            assert solution.status == "infeasible"
        else:
            costs = (options.debt - person.debt).abs() + (options.grade - person.grade).abs()
            assert solution.status == "optimal"
            assert solution.cost == pytest.approx(costs.min())


@pytest.mark.parametrize("library", ["scorecardpy", "toad"])
def test_actions_on_an_export_are_proved(library):
    model, (rows, scores) = ro.load_model(FOLDER / f"{library}.csv"), scored(library)
    cutoff = np.quantile(scores, 0.6).round()
    problem = ro.Problem(model, rows, target=ro.Score(at_least=cutoff), cost=ro.L1())
    people = rows[scores < cutoff]
    solutions = ro.solve(problem, people, backend="search")
    assert set(solutions.status) == {"optimal"}
    assert (model.predict(solutions.points) >= cutoff).all()
    other = ro.solve(problem, people[:4], backend="ortools")
    assert list(other.cost) == pytest.approx(list(solutions.cost[:4]), abs=1e-5)
