import json
from datetime import date
from decimal import Decimal
from uuid import uuid4

import pytest

from autodebugger.problem.exchange import Request, Scenario
from autodebugger.problem.problem_file import restore_scenario, store_scenario
from autodebugger.support.redaction import Redactor
from autodebugger.verify.regression.layout import UnwritableError
from autodebugger.verify.regression.madeup import MadeUp
from tests.support.repos import make_repo


def test_a_row_keeps_only_its_numbers_and_what_the_repo_or_the_request_names(tmp_path):
    repo = make_repo(tmp_path / "shop", {"app.py": "STATUS = 'shipped'"})
    kept = {"id": 7, "status": "shipped", "sku": "MUG-2", "price": Decimal("9.50")}
    live = {
        "name": "Augusta",
        "note": "Ring Lovelace at ada@lovelace.org before noon",
        "diagnosis": "asthma",
        "link": uuid4(),
        "api_key": "k3j4h5g6f7d8s9a0k3j4h5g6",
        "latitude": 51.5237,
        "birthdate": date(1815, 12, 10),
        "extra": {"friend of": ["Babbage"]},
    }
    scenario = Scenario(Request("GET", f"/MUG-2/{live['link']}?for=Augusta"))
    made_up = MadeUp(scenario, repo, Redactor())
    made_up.learn("", kept | live)
    row = made_up.stored("", kept | live)
    assert {name: row[name] for name in kept} == kept
    for word in ("Augusta", "ovelace", "noon", "asthma", live["link"], "k3j4", 51.5, 1815, "Babb"):
        assert str(word) not in repr(row)
    assert made_up.scenario(scenario).repro.path == f"/MUG-2/{row['link']}?for={row['name']}"


def test_what_a_customer_wrote_in_a_caught_request_is_made_up(tmp_path):
    repo = make_repo(tmp_path / "shop", {"app.py": "WAYS = ['next day']"})
    kept = {"sku": "MUG-2", "way": "next day", "count": 3}
    body = {**kept, "name": "Augusta", "note": "For my asthma", "lines": ["Ask for Babbage"]}
    referer = ("Referer", "https://clinic.example/ada")
    request = Request("POST", "/orders?q=cough+syrup", (referer,), json.dumps(body).encode())
    scenario = restore_scenario(store_scenario(Scenario(request, caught=True), Redactor()))
    repro = MadeUp(scenario, repo, Redactor()).scenario(scenario).repro
    assert json.loads(repro.body).items() >= kept.items()
    shown = f"{repro.path} {repro.headers} {repro.body}"
    assert [w for w in ("Augusta", "asthma", "Babbage", "cough", "clinic") if w in shown] == []


def test_a_table_too_large_for_a_test_is_refused_before_its_values_are_made_up(tmp_path):
    repo = make_repo(tmp_path / "shop", {"app.py": ""})
    made_up = MadeUp(Scenario(Request("GET", "/")), repo, Redactor())
    with pytest.raises(UnwritableError, match="more than 3,000 values"):
        made_up.learn("", {"towns": {f"id{n}": "Little Snoring" for n in range(50_000)}})


def test_a_value_that_is_learnt_late_is_made_up_too(tmp_path):
    repo = make_repo(tmp_path / "shop", {"app.py": ""})
    made_up = MadeUp(Scenario(Request("GET", "/")), repo, Redactor())
    assert made_up.text("asthma") == "asthma"
    made_up.learn("diagnosis", "asthma")
    assert made_up.text("asthma") == "diagnosis1"
