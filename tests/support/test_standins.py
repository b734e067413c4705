import json
import re
from urllib.parse import quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autodebugger.support.standins import StandIns, scrambled

IBAN = "DE89370400440532013000"


def shape(text):
    return re.sub("[A-Z]", "A", re.sub("[a-z]", "a", re.sub("[0-9]", "0", text)))


def is_valid(iban):
    iban = iban.replace(" ", "")
    return int("".join(str(int(c, 36)) for c in iban[4:] + iban[:4])) % 97 == 1


@pytest.mark.parametrize(
    ("data", "private"),
    [
        ("to Ada.Lovelace+shop@Analytical.co.uk.", "Lovelace"),
        ("to ada@analytical.org", "analytical"),
        ("/users?email=ada.l%2Bnews%40example.org&n=1", "ada.l"),
        ("/go?next=%2Fu%3Fto%3Dlovelace%40example.org", "lovelace"),
        (r'"Dear\nlovelace@example.org"', "lovelace"),
        ("[(1, 'o'brien@example.org')]", "brien"),
        ("иванов@example.org", "иванов"),
        ("'lovelace@exam…", "lovelace"),
        ({"email": "lovelace@nodot"}, "lovelace"),
        ({"lovelace@example.org": 3}, "lovelace"),
        (["ada.lovelace@example.org", "name = 'ada.lovelace'"], "lovelace"),
        ("call +44 20 7946 0958 now", "0958"),
        ("GET /sms?to=%2B14155552671 200 12", "5552671"),
        ("(415) 555-2671", "2671"),
        ("415-555-2671", "2671"),
        ("020 7946 0958", "0958"),
        ("06 12 34 56 78", "56 78"),
        ("phone=4155552671&n=2", "5552671"),
        ("Customer(mobile_number='4155552671')", "5552671"),
        (json.dumps(json.dumps({"homePhone": "4155552671"})), "5552671"),
        ('; name="phone"\r\n\r\n4155552671\r\n', "5552671"),
        ({"phone": {"type": "str", "value": "4155552671"}}, "5552671"),
        ({"expression": "row['phone']", "text": "'4155552671'"}, "5552671"),
        ({"entries": [[{"value": "tel"}, {"value": "4155552671"}]]}, "5552671"),
        ({"columns": ["id", "x", "phone"], "rows": [[1, 2, "4155552671"]]}, "5552671"),
        (["(7, '0031926819')", {"account_number": 31926819}], "31926819"),
        ("account_no: ACC-31926819", "31926819"),
        (f"pay {IBAN} now", "0532013000"),
        (f"pay {IBAN.lower()} now", "0532013000"),
        ("pay DE88370400440532013000 now", "0532013000"),
        ("GB82 WEST 1234 5698 7654 32 from here", "5698"),
        ("iban=BE68+5390+0754+7034&n=1", "0754"),
    ],
)
def test_a_value_keeps_only_its_shape_and_comes_back(data, private):
    stand_ins = StandIns()
    hidden = stand_ins.hide(data)
    assert private not in str(hidden)
    assert shape(ascii(hidden)) == shape(ascii(data)) or not str(data).isascii()
    assert hidden == StandIns().hide(data)
    assert stand_ins.reveal(hidden) == data


@pytest.mark.parametrize(
    "text",
    [
        "+@app.route('/a')\\n@app.get('/b')",
        "scores = x@self.weights + a@b",
        "git@github.com:shop/shop.git logo@2x.png left-pad@1.3.0",
        "2026-12-31 17:18:01.123456+01:00 261231-171801-2972 192.168.100.200:8000",
        "@@ -10,7 +10,8 @@ total = 1234567890 +3.14159265",
        "de41d8cd98f00b204e9800998ecf8427 550e8400-e29b-41d4-a716-446655440000",
        "account_id=123456 phone_count=1234567 phone_verified_at=2026-01-02 hotel=1234567",
        "phone = form['phone']; account = accounts[0]",
    ],
)
def test_code_times_and_ids_stay(text):
    stand_ins = StandIns()
    stand_ins.learn("ada@analytical.org +14155552671")
    assert stand_ins.hide(text) == text


def test_spellings_of_one_value_stay_spellings_of_one_value():
    stand_ins, real = StandIns(), "Ada.Lovelace+shop@Analytical.org"
    address = stand_ins.hide(real)
    assert stand_ins.hide(real.lower()) == address.lower()
    assert stand_ins.hide(quote_plus(real)) == quote_plus(address)
    untagged = re.sub(r"\+\w+", "", address).upper()
    assert stand_ins.reveal(untagged) == "ADA.LOVELACE@ANALYTICAL.ORG"
    assert stand_ins.reveal(f"e.endswith('@{address.split('@')[1]}')").endswith("@Analytical.org')")
    abroad, home = stand_ins.hide(["+44 20 7946 0958", "02079460958"])
    assert abroad.replace(" ", "").replace("+44", "0") == home


def test_an_iban_stays_valid_or_invalid():
    for iban in (IBAN, "GB82 WEST 1234 5698 7654 32", "DE88370400440532013000"):
        assert is_valid(StandIns().hide(iban)) == is_valid(iban)


def test_no_two_values_share_a_stand_in():
    assert len({scrambled(f"{n:03}") for n in range(1000)}) == 1000


def test_another_user_cannot_compute_a_stand_in(tmp_path, monkeypatch):
    ours = StandIns().hide("lovelace@example.org")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    assert StandIns().hide("lovelace@example.org") != ours
    [key] = (file for file in tmp_path.rglob("*") if file.is_file())
    assert key.stat().st_mode & 0o077 == 0


def test_a_file_lets_another_process_reveal_even_after_a_torn_line(tmp_path):
    (file := tmp_path / "table").write_text('[["local", "cut')
    hidden = StandIns(file).hide("lovelace@example.org")
    assert StandIns(file).reveal(hidden) == "lovelace@example.org"
    assert StandIns().reveal(hidden) == hidden


PIECES = [
    "lovelace",
    "@",
    "%40",
    "example.org",
    "+",
    "4155552671",
    " ",
    "phone=",
    IBAN,
    "İß",
    "\\n",
]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3)).map("".join))
@settings(derandomize=True, max_examples=200, deadline=None)
def test_any_text_keeps_its_length(text):
    assert len(StandIns().hide(text)) == len(text)
