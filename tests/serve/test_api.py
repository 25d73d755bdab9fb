"""The JSON API gives the library's answers, and refuses each bad request with its cause."""

import gc
import json
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from sklearn.linear_model import LogisticRegression

import recopt as ro
from recopt.backends.options import Options
from recopt.report import translator
from recopt.report.vocabulary import vocabulary_for
from recopt.serve.app import make_app
from recopt.serve.guard import LARGEST_BODY, Access
from recopt.serve.planner import Planner
from recopt.serve.running import access_for

pytestmark = pytest.mark.filterwarnings("ignore:X has a value unlike")

JSON = {"content-type": "application/json"}
ROW = {"debt": 1900, "income": 4000, "use": 70.5, "late": 6, "home": "rent", "car": "old"}
COLUMNS = {k: v for k, v in ROW.items() if k != "car"} | {"old": 1, "new": 0, "dti": 1900 / 4000}


@pytest.fixture(scope="module")
def problem():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "debt": rng.integers(200, 2500, 300),
            "income": rng.integers(2000, 6000, 300),
            "use": rng.uniform(0, 100, 300).round(1),
            "late": rng.integers(0, 36, 300),
            "home": rng.choice(["own", "rent", "free"], 300),
            "new": rng.integers(0, 2, 300),
            "diagnosis": "private",
        }
    )
    X = X.assign(old=1 - X.new, dti=X.debt / X.income)
    model = LogisticRegression().fit(
        X[["use", "late", "old", "new"]], 3 * X.late > X.use - 9 * X.new
    )
    tiers = {
        "A": ro.Accepts(model, ro.Probability(True, at_least=0.9)),
        "B": ro.Accepts(model, True),
    }
    policy = ro.AllOf(ro.Tiers(tiers), ro.new("dti") <= 0.43, ro.new("home") != "free")
    rules = [
        ro.Derived("dti", ro.new("debt") / ro.new("income")),
        ro.OneHot("old", "new", name="car"),
        ro.Immutable("income", "home"),
        ro.Decrease("debt", "use"),
        ro.Wait("late", at_most=12),
    ]
    labels = {"dti": ro.Label({"en": "Debt ratio", "es": "Endeudamiento"}, unit="%", scale=100)}
    return ro.Problem(policy, X, rules=rules, labels=labels)


@pytest.fixture(scope="module")
def planner(problem):
    table = problem.data[:30].assign(home=["boat", *problem.data.home[1:30]])
    ids = pd.DataFrame({"case": [f"C{k}" for k in reversed(range(30))]})
    return Planner(problem, table, ids, offer="debt")


@pytest.fixture(scope="module")
def client(planner):
    with client_of(planner) as client:
        yield client


def client_of(planner, *access):
    return TestClient(make_app(planner, *access), base_url="http://127.0.0.1:8000")


def places(response, status=422):
    assert response.status_code == status, response.text
    assert all(each["msg"] for each in response.json()["detail"])
    return [".".join(map(str, each["loc"])) for each in response.json()["detail"]]


@pytest.mark.parametrize(
    ("person", "settings"),
    [
        ({}, {}),
        ({"cannot": ["use"], "wait_at_most": 3}, {"language": "es"}),
        ({"limits": {"use": [40, None]}, "effort": {"debt": 4}}, {"tier": "A", "offer": None}),
    ],
)
def test_a_plan_is_the_librarys_notice(client, problem, person, settings):
    expected = ro.notice(problem.for_person(**person), COLUMNS, **{"offer": "debt", **settings})
    for row in (ROW, COLUMNS | {"diagnosis": "x", "case": "C1", "outcome": [0]}):
        answer = client.post("/api/plan", json={"row": row, **person, **settings})
        assert answer.json() == expected.to_dict()


def test_what_if_is_the_librarys(client, problem):
    body = {"row": ROW, "changes": {"debt": 1000, "car": "new"}, "wait": 12, "cannot": ["debt"]}
    answer = client.post("/api/what-if", json=body | {"language": "es"}).json()
    expected = ro.what_if(problem.for_person(cannot=["debt"]), COLUMNS, body["changes"], wait=12)
    assert answer == expected.to_dict(language="es")
    assert (answer["point"]["dti"], answer["point"]["late"], answer["allowed"]) == (0.25, 18, False)


def test_a_request_may_name_any_column_as_python_may(client, problem):
    person = {"cannot": ["old", "diagnosis"], "effort": {"new": 2}, "limits": {"diagnosis": [0, 1]}}
    narrowed = problem.for_person(**person)
    answer = client.post("/api/plan", json={"row": COLUMNS, **person})
    assert answer.json() == ro.notice(narrowed, COLUMNS, offer="debt").to_dict()
    changes = COLUMNS | {"debt": 1000, "old": 0, "new": 1}
    body = {"row": COLUMNS, "changes": changes | {"diagnosis": "x"}, **person}
    answer = client.post("/api/what-if", json=body).json()
    assert answer == ro.what_if(narrowed, COLUMNS, changes).to_dict()
    assert (answer["point"]["dti"], answer["broken"]) == (0.25, ["Cannot('car')"])


@pytest.mark.parametrize(("value", "level"), [(1, "rents"), (0, "lodges"), ("owns", "owns")])
def test_the_column_that_names_its_group_takes_0_or_1_and_also_a_level(value, level):
    data = pd.DataFrame({"rents": [1, 0, 0], "owns": [0, 1, 0], "lodges": [0, 0, 1]})
    problem = ro.Problem(ro.new("rents") == level, data, rules=[ro.OneHot(*data)])
    client = client_of(Planner(problem))
    for row in ({"rents": 0, "owns": 0, "lodges": 1}, {"rents": "lodges"}):
        answer = client.post("/api/what-if", json={"row": row, "changes": {"rents": value}})
        assert answer.json().get("accepted"), answer.text


def test_columns_may_be_named_by_numbers():
    problem = ro.Problem(ro.new(0) + ro.new(1) >= 9, pd.DataFrame({0: range(10), 1: range(10)}))
    answer = client_of(Planner(problem)).post(
        "/api/plan", json={"row": {0: 1, 1: 1}, "cannot": [0]}
    )
    assert answer.json() == ro.notice(problem.for_person(cannot=[0]), {0: 1, 1: 1}).to_dict()


def test_a_letter_has_the_chosen_option_and_escapes_fields(client):
    first, second, *_ = client.post("/api/plan", json={"row": ROW}).json()["options"]
    own = [{s["new_text"] for s in o["steps"] if s["name"] == "use"} for o in (first, second)]
    body = {"row": ROW, "option": 1, "fields": {"Name": "<b>\ud800"}}
    answer = client.post("/api/letter", content=json.dumps(body), headers=JSON)
    assert answer.text.count("<table") == 1 and "&lt;b&gt;" in answer.text
    assert own[0] != own[1]
    assert all(text in answer.text for text in own[1])
    assert not any(text in answer.text for text in own[0])
    assert places(client.post("/api/letter", json={"row": ROW, "option": 3})) == ["body.option"]


def test_the_form_describes_what_the_problem_reads(client):
    form = client.get("/api/form?language=es").json()
    features = {each["name"]: each for each in form["features"]}
    assert {name: (each["role"], each["direction"]) for name, each in features.items()} == {
        "debt": ("acts", "down"),
        "income": ("fixed", "any"),
        "use": ("acts", "down"),
        "late": ("waits", "up"),
        "home": ("fixed", "any"),
        "car": ("acts", "any"),
        "dti": ("follows", "any"),
    }
    assert [features["dti"][key] for key in ("label", "unit", "scale")] == [
        "Endeudamiento",
        "%",
        100,
    ]
    assert (form["wait"], form["tiers"]) == ({"at_most": 12, "unit": "mes|meses"}, ["A", "B"])
    assert (form["offer"], form["applicants"]) == ("debt", 30)


def test_only_complete_languages_are_offered(problem):
    english = Planner(problem.replace(labels={"use": {"en": "Use"}}))
    assert english.form(None)["languages"] == [{"code": "en", "name": "English"}]
    assert client_of(english).get("/api/applicants").json() == {"total": 0, "applicants": []}


def test_applicants_are_found_and_show_only_what_is_read(client, problem):
    found = client.get("/api/applicants?search=c1&count=2").json()
    assert found["total"] == 11 and [each["id"] for each in found["applicants"]] == ["C1", "C19"]
    listed = client.get("/api/applicants?start=1").json()["applicants"]
    assert [each["tier"] for each in listed] == list(problem.tier(problem.data[1:30]))
    answer = client.get("/api/applicants/0")
    row = answer.json()["row"]
    assert set(row) == {*ROW, "dti"} and "private" not in answer.text
    assert row["home"] == "boat"  # a level of the table alone
    assert client.post("/api/plan", json={"row": row}).status_code == 200
    for position in (-1, 30, 10**30):
        assert places(client.get(f"/api/applicants/{position}"), 404)


def test_a_missing_value_is_null(client, problem):
    with pytest.warns(ro.RecoptWarning, match="no value"):
        answer = client.post("/api/plan", json={"row": ROW | {"income": None}}).json()
        row = COLUMNS | {"income": np.nan, "dti": np.nan}
        assert answer == ro.notice(problem, row, offer="debt").to_dict()


def test_every_wrong_field_is_named_at_once(client):
    row = {"debt": "much", "use": [1], "late": True, "home": "tent", "car": {}, "dept": 1}
    body = {"row": row, "cannot": ["x"], "limits": {"use": [5, 1]}, "language": "es"}
    answer = client.post("/api/plan", json=body)
    wrong = [f"body.row.{name}" for name in [*row, "income"]] + ["body.cannot.x", "body.limits.use"]
    assert sorted(places(answer)) == sorted(wrong)
    assert {"loc": ["body", "row", "debt"], "msg": "Debe ser un número."} in answer.json()["detail"]


@pytest.mark.parametrize(
    ("route", "body", "place"),
    [
        ("plan", {"row": COLUMNS | {"new": 1}}, "row.car"),
        ("plan", {"row": COLUMNS | {"dti": 0.9}}, "row"),
        ("plan", {"tier": "Z"}, "tier"),
        ("plan", {"offer": "home"}, "offer"),
        ("plan", {"offer": "diagnosis"}, "offer"),
        ("plan", {"language": "en_XX"}, "language"),
        ("plan", {"effort": {"use": 0}}, "effort.use"),
        ("plan", {"wait_at_most": -1}, "wait_at_most"),
        ("plan", {"limits": {"home": ["own", "rent"]}}, "limits.home"),
        ("plan", {"budget": 1}, "budget"),
        ("what-if", {"changes": {"dti": 0.1}}, "changes.dti"),
        ("plan", {"limits": {"old": [0, 1]}}, "limits.old"),
        ("what-if", {"changes": {"old": [1]}}, "changes.old"),
        ("what-if", {"changes": {"home": "tent"}}, "changes.home"),
    ],
)
def test_a_wrong_argument_is_named(client, route, body, place):
    answer = client.post(f"/api/{route}", content=json.dumps({"row": ROW} | body), headers=JSON)
    (named,) = places(answer)
    assert named.startswith(f"body.{place}")


def test_an_unknown_name_that_is_no_text_is_reported_beside_the_absent_one(client):
    row = {name.replace("use", "\ud800"): value for name, value in ROW.items()}
    answer = client.post("/api/plan", content=json.dumps({"row": row}), headers=JSON)
    assert places(answer) == ["body.row.use", "body.row.\ud800"]


ODD = ["NaN", "-Infinity", "1e999", "1e30", "9" * 400, '"\\ud800"', "[[]]", '{"a": NaN}']


@pytest.mark.parametrize("value", ODD, ids=lambda text: text[:10])
def test_an_odd_value_is_refused_wherever_it_stands(client, value):
    bodies = [{"row": ROW | {name: "@"}} for name in ("debt", "use", "home", "car")]
    bodies += [{key: "@"} for key in ("row", "cannot", "limits", "wait_at_most", "language")]
    bodies += [{"limits": {"use": ["@", None]}}, {"effort": {"use": "@"}}, {"cannot": ["@"]}]
    bodies += [{"tier": "@"}, {"offer": "@"}, {"option": "@"}, {"wait": "@"}]
    bodies += [{"changes": {"use": "@"}}]
    for body in bodies:
        text = json.dumps({"row": ROW} | body).replace('"@"', value)
        for route in ("letter", "what-if"):
            assert places(client.post(f"/api/{route}", content=text, headers=JSON)), text


@pytest.mark.parametrize(
    ("content", "status", "words"),
    [
        (b"", 422, "required"),
        (b"{", 422, "Expecting"),
        (b"[1]", 422, "dictionary"),
        (b'{"row": "\xff"}', 400, "UTF-8"),
        (b"[" * 100_000, 400, "nested"),
        (b"9" * 5000, 400, "too long"),
        (b" " * (LARGEST_BODY + 1), 413, "1,000,000"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_an_unreadable_body_gets_its_cause(client, content, status, words):
    answer = client.post("/api/plan", content=content, headers=JSON)
    assert places(answer, status) and words in answer.text


def test_a_chunked_body_is_counted(client):
    padded = json.dumps({"row": ROW}).ljust(LARGEST_BODY).encode()
    assert client.post("/api/what-if", content=iter([padded]), headers=JSON).status_code == 200
    assert places(client.post("/api/what-if", content=iter([padded, b" "]), headers=JSON), 413)


def test_another_site_gets_nothing(client):
    for host in ("other.example", "127.0.0.1.other.example:8000", "localhost:80@other.example", ""):
        assert places(client.get("/", headers={"host": host}), 400) == ["header.host"]
    for host in ("localhost:9000", "LOCALHOST", "[::1]:8000", "[::1]"):
        assert client.get("/api/form", headers={"host": host}).status_code == 200
    text = {"content-type": "text/plain"}
    assert places(client.post("/api/plan", content=json.dumps({"row": ROW}), headers=text), 415)
    preflight = {"origin": "http://other.example", "access-control-request-method": "POST"}
    answer = client.options("/api/plan", headers=preflight)
    assert answer.status_code == 405 and "access-control-allow-origin" not in answer.headers


@pytest.mark.parametrize("path", ["/", "/static/index.html", "/api/form", "/openapi.json", "/docs"])
def test_no_answer_is_stored_or_may_load_from_elsewhere(client, path):
    answer = client.get(path)
    assert answer.status_code == (404 if path == "/docs" else 200)
    assert answer.headers["cache-control"] == "no-store"
    policy = answer.headers["content-security-policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy


def test_beyond_loopback_a_token_is_needed(planner):
    for host in ("0.0.0.0", "::", "", "planner.example"):
        for token in (None, " "):
            with pytest.raises(ro.SpecError, match="RECOPT_TOKEN"):
                access_for(host, token)
    assert access_for("localhost", "") == access_for("::1", None) == Access()
    client = client_of(planner, access_for("planner.example", "secret"))
    for header in (b"", b"Bearer secre", b"Basic secret", b"Bearer s\xe9cret"):
        assert places(client.get("/api/applicants/0", headers={"authorization": header}), 401)
    headers = {"authorization": "Bearer secret", "host": "planner.example"}
    assert client.get("/api/applicants/0", headers=headers).status_code == 200
    assert client.get("/").status_code == 200


def test_the_description_has_every_key_of_the_answers(client):
    description = client.get("/openapi.json").json()
    schemas = description["components"]["schemas"]
    answers = {
        "PlanAnswer": client.post("/api/plan", json={"row": ROW}),
        "WhatIfAnswer": client.post("/api/what-if", json={"row": ROW}),
        "FormAnswer": client.get("/api/form"),
        "ApplicantAnswer": client.get("/api/applicants/0"),
    }
    for name, answer in answers.items():
        assert set(schemas[name]["required"]) <= set(answer.json()), name
    assert len(description["paths"]) == 6


def test_a_fault_of_the_server_logs_no_value(client, planner, monkeypatch, capsys):
    def fail(asked):
        raise KeyError(asked.row["income"])

    monkeypatch.setattr(planner, "what_if", fail)
    answer = client.post("/api/what-if", json={"row": ROW | {"income": 987654}})
    logged = capsys.readouterr().err
    assert answer.status_code == 500 and "KeyError" in logged
    assert "987654" not in logged + answer.text


def test_a_search_that_ran_out_of_time_says_so(client, problem, monkeypatch):
    from recopt.solving.limited import LimitedSolver

    assert not client.post("/api/plan", json={"row": ROW}).json()["timed_out"]
    hurried = client_of(Planner(problem, settings=Options(time_limit=1e-9)))
    assert hurried.post("/api/plan", json={"row": ROW}).json()["timed_out"]

    solve = LimitedSolver.solve
    monkeypatch.setattr(LimitedSolver, "solve", lambda *given: solve(*given, time_limit=1e-9))
    answer = client.post("/api/plan", json={"row": ROW}).json()
    assert answer["options"] and answer["timed_out"]


def test_what_if_answers_while_plans_run(client, planner, monkeypatch):
    started, may_end = threading.Event(), threading.Event()
    monkeypatch.setattr(planner, "plan", lambda asked: started.set() or may_end.wait(30))
    with ThreadPoolExecutor(50) as pool:
        plans = [pool.submit(client.post, "/api/plan", json={"row": ROW}) for _ in range(50)]
        assert started.wait(30)
        assert client.post("/api/what-if", json={"row": ROW}).status_code == 200
        assert not any(plan.done() for plan in plans)
        may_end.set()


def test_eight_clients_get_the_answers_of_one(client):
    def ask(k):
        body = {"row": ROW | {"use": 60 + k}, "wait_at_most": k, "language": ["en", "es"][k % 2]}
        return client.post("/api/plan" if k < 3 else "/api/what-if", json=body).json()

    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(ask, range(8)))
    assert together == [ask(k) for k in range(8)]


def test_nothing_of_a_request_is_kept(client, problem, monkeypatch):
    made, for_person = [], ro.Problem.for_person

    def watched(*given, **person):
        narrowed = for_person(*given, **person)
        made.append(weakref.ref(narrowed.compiled))
        return narrowed

    monkeypatch.setattr(ro.Problem, "for_person", watched)
    translators = translator._translator.cache_info().currsize
    for route in ("plan", "what-if", "letter"):
        client.post(f"/api/{route}", json={"row": ROW, "limits": {"use": [12.5, None]}})
        assert vocabulary_for(problem, "en").exact.cache_info().currsize == 0
    client.get("/api/form?language=es_AR")
    gc.collect()
    assert [each() for each in made] == [None] * 3
    assert translator._translator.cache_info().currsize == translators
