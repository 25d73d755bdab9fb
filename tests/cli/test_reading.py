"""One table, saved in many ways, gives one result or a message that names the cell."""

import io

import numpy as np
import openpyxl
import pandas as pd
import pytest

import recopt as ro
from recopt.cli.reading import Hints, body, read_table

DATA = pd.DataFrame(
    {
        "net income": [52000, 1200, 133000],
        "balance": [0.25, -1.5, 1234.75],
        "job": ["Bäcker", "None", "self employed"],
        "owner": [True, False, True],
        "zone": pd.Categorical([1, 2, 3]),
    }
)
PROBLEM = ro.Problem(lambda X: np.zeros(len(X)), DATA, target=1)
CSV = DATA.to_csv(index=False, lineterminator="\n")
GERMAN = DATA.to_csv(index=False, lineterminator="\n", sep=";", decimal=",")
HEAD = CSV.splitlines()[0]


@pytest.fixture
def read(tmp_path):
    def read(content, problem=PROBLEM, by=None, ids=(), **hints):
        path = tmp_path / "table"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        read.notes = []
        return read_table(path, problem, Hints(**hints), read.notes.append, by=by, ids=ids)

    return read


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


ROWS = [list(DATA), *DATA.to_numpy().tolist()]
SAME = {
    "plain": CSV,
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("52000", "52.000").replace("1234,", "1.234,"),
    "thousands commas": CSV.replace("52000", '"$52,000"').replace("1234.75", '"1,234.75"'),
    "thousands spaces": GERMAN.replace("133000", "133\u00a0000 €"),
    "indian grouping": CSV.replace("133000", '"1,33,000"'),
    "brackets": CSV.replace("-1.5", "(1.5)"),
    "minus sign": CSV.replace("-1.5", "\u22121.5"),
    "tabs and old line ends": CSV.replace(",", "\t").replace("\n", "\r"),
    "spaces": CSV.replace(",", " , "),
    "title": f"sep=;\nApplicants, 2024\n\n{GERMAN}",
    "empty rows": CSV.replace("\n1200", "\n\n,,,,\n \n1200") + "\n\n",
    "two files joined": CSV.replace("\n1200", f"\n{HEAD}\n1200"),
    "units": CSV.replace(HEAD, f"{HEAD}\nEUR,-,,,"),
    "footnote": CSV + "\nSource: the branch\n",
    "totals": CSV + "186200,1233.5,Total,,\n",
    "totals without a label": CSV + "186200,1233.5,,,\n",
    "upper case": CSV.upper().replace("NET INCOME", "Net_Income"),
    "loose levels": CSV.replace("True,1", "yes,1.0").replace("False", "0").replace("ä", "a\u0308"),
    **{
        name: GERMAN.encode(name)
        for name in ("utf-8-sig", "utf-16", "utf-16-be", "cp1252", "cp850")
    },
    "xlsx": workbook(Notes=[["Read me"]], Data=[["Title"], [], *([None, *row] for row in ROWS)]),
    "xlsx as text": workbook(Data=[line.split(";") for line in GERMAN.splitlines()]),
    "parquet": DATA.rename(columns=str.upper).to_parquet(),
}


@pytest.mark.parametrize("name", SAME)
def test_the_same_table(read, name, monkeypatch):
    monkeypatch.setattr(body, "CHUNK_CELLS", 10)
    assert read(SAME[name]).X.to_dict("list") == DATA.to_dict("list")


REFUSED = {
    "line 3: column 'balance' holds 'about 2'": CSV.replace("-1.5", "about 2"),
    "line 3: column 'balance' holds '#DIV/0!'": CSV.replace("-1.5", "#DIV/0!"),
    "holds '12%'": CSV.replace("-1.5", "12%"),
    "holds '2½'": CSV.replace("-1.5", "2½"),
    "holds '1e999'": CSV.replace("-1.5", "1e999"),
    "line 3: 6 cells, but the header has 5": CSV.replace("-1.5", "-1,5"),
    "line 4: 2 cells": CSV[:-25],
    "lacks the column 'balance'. Did you mean 'balnce'": CSV.replace("balance", "balnce"),
    "'job' twice": CSV.replace("zone", "zone,job"),
    "may be 1.234 or 1234": f"{HEAD}\n5,1.234,None,True,1".replace(",", ";"),
    "may be 1234 or 1.234": f'{HEAD}\n5,"1,234",None,True,1',
    "is empty": "",
    "--sheet": workbook(May=ROWS, June=ROWS),
    "WITHOUT A SAVED VALUE": workbook(Data=[*ROWS, ["=A2*2", 1, "None", True, 1]]),
    "cannot be read as a workbook": workbook(Data=ROWS)[:900],
    "cannot be read as parquet": DATA.to_parquet()[:900],
    "old xls": b"\xd0\xcf\x11\xe0",
}


@pytest.mark.parametrize("complaint", REFUSED)
def test_a_message_names_the_cause(read, complaint):
    with pytest.raises(ro.DataError, match=complaint):
        read(REFUSED[complaint])


def test_options_and_kinds_settle_doubts(read):
    doubtful = REFUSED["may be 1.234 or 1234"]
    assert read(doubtful, decimal=",").X["balance"][0] == 1234
    assert read(doubtful.replace(";", ",")).X["balance"][0] == 1.234
    assert read(doubtful.replace("5;1.234", "1.234;5")).X["net income"][0] == 1234
    assert len(read(REFUSED["--sheet"], sheet="june").X) == 3


def test_every_bit_of_a_number_survives(read):
    values = np.random.default_rng(0).normal(size=500)
    table = DATA.sample(500, replace=True, random_state=0).assign(balance=values)
    for options in ({}, {"sep": ";", "decimal": ","}):
        np.testing.assert_array_equal(read(table.to_csv(**options)).X["balance"], values)


def test_gaps_stay_gaps_and_a_new_category_is_announced(read):
    X = read(CSV.replace("-1.5", "n/a").replace("Bäcker", "").replace("self e", "e")).X
    assert X.isna().sum().to_dict() == dict.fromkeys(DATA, 0) | {"balance": 1, "job": 1}
    assert "line 4: column 'job' holds 'employed'" in read.notes[0]
    assert "line 3: column 'balance' has no value" in read.notes[1]


def test_identifiers_keep_their_zeros_and_groups_ignore_case(read):
    text = DATA.assign(ID=["007", "08", "9"], Region=["North", "north ", "North"]).to_csv()
    table = read(text, ids=["id"], by="region")
    assert list(table.ids["id"]) == ["007", "08", "9"]
    assert list(table.by) == ["North"] * 3


def test_an_unclosed_quote_does_not_swallow_rows(read):
    with pytest.raises(ro.DataError, match="quote"):
        read(DATA.assign(name=["@Al", "Bo", "Cy"]).to_csv(index=False).replace("@", '"'))
    assert len(read(DATA.assign(remark="a, b, c, d, e, f, g,\nand h").to_csv(index=False)).X) == 3


def test_the_problems_own_words_reveal_the_encoding(read):
    data = pd.DataFrame({"доход": [1, 2], "город": ["Тверь", "Омск"]})
    problem = ro.Problem(lambda X: np.zeros(len(X)), data, target=1)
    assert read(data.to_csv().encode("cp1251"), problem).X.to_dict() == data.to_dict()
