"""The debugger's redactor and the runtime's rules, on which it builds."""

import base64
import json
import random
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from werkzeug.security import generate_password_hash

from autodebugger.runtime.values.secrets import Rules
from autodebugger.support.redaction import MARK, Redactor


@pytest.fixture(params=[Redactor, Rules])
def side(request):
    return request.param


SECRET_NAMES = """password db_password DBPassword passwd password2 password_hash SECRET_KEY apiKey
X-API-Key client_secret token accessToken csrf_token csrfmiddlewaretoken refresh_tokens Cookie
Set-Cookie Authorization HTTP_AUTHORIZATION auth sessionid session_data AWS_SECRET_ACCESS_KEY
AD_OPENAI_KEY MAILGUN_KEY db_pass pwd private_key credentials jwt card_number userinfo pin cardPin
new_pin cc_number ccNum cvv2 security_answer securityAnswer1 recovery_code mothers_maiden_name sid
HTTP_X_FORWARDED_FOR"""
# What ddtrace 4.18 hides by default, in ddtrace/debugging/_redaction.py.
DATADOG_NAMES = """2fa access_token aiohttp_session api_key api_secret api_signature app_key
application_key auth authorization auth_token cc_number certificate_pin cipher client_id
client_secret connection_string connect.sid cookie credentials credit_card csrf csrf_token cvv
database_url db_url encryption_key encryption_key_id geo_location gpg_key ip_address jti jwt
license_key master_key mysql_pwd nonce oauth oauth_token otp pass_hash passwd password passwordb
pem_file pgp_key PHPSESSID pin pin_code pkcs8 private_key public_key pwd recaptcha_key refresh_token
routing_number salt secret secret_key secret_token security_answer security_code security_question
service_account_credentials session session_id session_key set_cookie signature signature_key
ssh_key ssn symfony token transaction_id twilio_token user_session voter_id x_api_key x_auth_token
x_csrf_token x_forwarded_for x_real_ip xsrf xsrf_token"""
ORDINARY_NAMES = """input_tokens max_tokens tokens tokenizer token_count token_type next_token
author
GIT_AUTHOR_NAME authenticated key sort_key CACHE_KEY primary_key keyword passed passing
bypass compass secretary PWD OLDPWD SSH_AUTH_SOCK is_secret password_file commit sha gpio_pin
shipping Access-Control-Allow-Credentials"""

# In pieces, so that no scanner takes this file for a leak.
SHAPED = [
    "sk-" + "proj-Ab1" * 4,
    "sk_" + "live_" + "Ab1" * 6,
    "gh" + "p_" + "Ab1" * 12,
    "AK" + "IA" + "ABCD1234" * 2,
    "xo" + "xb-123456789-abcdef",
    "ey" + "JhbGciOiJIUzI1NiJ9.e30.c2lnbmF0dXJl",
    "-----BEGIN RSA PRIV" + "ATE KEY-----\nMIIB\n-----END RSA PRIVATE KEY-----",
    "$2b" + "$12$" + "Ab1." * 13,
    "$6$" + "rounds=5000$salt$" + "Ab1." * 13,
    generate_password_hash("x", "pbkdf2:sha256:10"),
    generate_password_hash("x", "scrypt:1024:8:1"),
    "4111" + "111111111111",
    "5555 5555 " + "5555 4444",
    "3782-822463-" + "10005",
    "6011+1111+" + "1111+1117",
]


def test_names_are_judged_by_their_words(side):
    assert [name for name in SECRET_NAMES.split() if not side().is_secret(name)] == []
    assert [name for name in ORDINARY_NAMES.split() if side().is_secret(name)] == []


def test_every_name_that_datadog_hides_is_hidden():
    names = DATADOG_NAMES.split()
    spellings = [*names, *(name.replace("_", "") for name in names)]
    assert set(Redactor().data(dict.fromkeys(spellings, "Hunter2!x9")).values()) == {MARK}


def test_those_of_them_with_an_ordinary_use_keep_an_ordinary_value():
    ordinary = {
        "session": {"cart": 3},
        "signature": "def total(prices):",
        "client_id": 4711,
        "transaction_id": {"type": "int", "value": "17"},
        "DATABASE_URL": "sqlite:///shop.db",
        "path": "/orders?client_id=4711",
    }
    assert Redactor().data(ordinary) == ordinary
    address = Redactor().data({"db_url": "postgres://app:Hunter2@db/app"})
    assert address == {"db_url": f"postgres://app:{MARK}@db/app"}


@pytest.mark.parametrize(
    ("text", "token"),
    [
        ("https://§@o1.ingest.sentry.io/42", "0123456789abcdef" * 2),
        ("https://§@sentry.example.com/42", ":".join(["0123456789abcdef" * 2] * 2)),
        ("/files/§", "Zk3pQ8vN2xLw7RtY5bHc9MdA"),
        ("GET /home/§?a=1 HTTP/1.1", "Zk3pQ8vN2xLw7RtY5bHc9MdA"),
        ("see https://example.com/d/§/edit.", "k-3pQ8vN2x_w7RtY5bHc9MdA"),
        ("/accounts/reset/MQ/§/", "c3k1ab-9f8e7d6c5b4a39281706f5e4d3c2b1a0"),
        ("{'path': '/invite/§'}", "550e8400-e29b-41d4-a716-446655440000"),
        ("card=§&quantity=3", "4111%201111%201111%201111"),
        ('{"number": §}', "4111111111111111"),
    ],
)
def test_a_token_or_a_card_in_an_address_or_a_body_goes(side, text, token):
    assert side().text(text.replace("§", token)) == text.replace("§", MARK)


def test_nearly_every_random_token_in_a_path_goes():
    chance = random.Random(1)
    tokens = [base64.urlsafe_b64encode(chance.randbytes(24)).decode() for _ in range(2000)]
    assert sum(token in Rules().text(f"/d/{token}") for token in tokens) < 10


def test_a_folder_with_a_random_name_is_no_token(tmp_path):
    (folder := tmp_path / "Zk3pQ8vN2xLw7RtY5bHc9MdA").mkdir()
    text = f"GET {folder}/app.py"
    assert Redactor().text(text) == text
    folder.rmdir()
    assert Redactor().text(text) == text.replace(folder.name, MARK)


def test_no_timestamp_is_taken_for_a_card():
    chance = random.Random(1)
    moments = [chance.uniform(1e9, 2.2e9) for _ in range(500)]
    stamps = [int(moment * 10**power) for moment in moments for power in (0, 3, 6, 9)]
    dates = [time.strftime("%Y%m%d%H%M%S00", time.gmtime(moment)) for moment in moments]
    data = [*stamps, *map(str, stamps), *dates, *(str(moment % 1) for moment in moments)]
    assert Redactor().data(data) == data


def test_the_argument_after_a_secret_option_goes_from_a_list():
    words = ["--db-password", "swordfish", "--no-auth", "--port", "80", 4111111111111111]
    assert Redactor().data(words) == [words[0], MARK, *words[2:5], MARK]


@pytest.mark.parametrize("secret", SHAPED, ids=lambda secret: secret[:3])
def test_known_shapes_go_under_any_name(side, secret):
    assert side().text(f"got {secret} today") == f"got {MARK} today"


@pytest.mark.parametrize(
    "text",
    [
        "GET /login?user=ada&password=§&next=/ HTTP/1.1",
        "user%5Bpassword%5D=§&x=1",
        "password=§&user=ada",
        "postgresql+psycopg://app:§@db:5432/app",
        "redis://:§@cache",
        "app:§@tcp(db)/app",
        "Server=db;User Id=app;Password=§;Encrypt=true",
        "host=db password=§ dbname=app",
        "export DB_PASSWORD=§\nexport PORT=1",
        "level=info, token=§, user=ada",
        "Authorization: §\r\nHost: a",
        "authorization: §",
        "curl -H 'X-Api-Key: §' -u ada:§ http://localhost",
        "Cookie: §",
        "sent Bearer §.",
        '{"user": "ada", "password": "§"}',
        '{"url": "/a?api_key=§"}',
        r'{"body": "{\"password\": \"§\", \"a\": 1}"}',
        "{'secret': b'§'}",
        "[(b'host', b'a'), (b'cookie', b'§')]",
        "User(name='ada', password='§')",
        '+SECRET_KEY = "§"',
        'api_key: str = "§"',
        'config["TOKEN"] = "§"',
        'if password == "§":',
        "  password: §\n  port: 1",
        "password = §",
        "mysql --password § --host db",
        "    DB_PASSWORD:                   §\n    ZONE:  north",
        "  Args:\n    --db-password\n    §\n    --port",
        "['mysql', '--password', '§']",
        'Content-Disposition: form-data; name="password"\r\n\r\n§\r\n--x',
        '{"password": "§',
        '<input type="hidden" name="csrfmiddlewaretoken" value="§">',
        "<meta name='csrf-token' content='§'>",
    ],
)
def test_only_the_secret_goes_from_text(side, text):
    clean = side().text(text.replace("§", "Hunter2-x9"))
    assert clean.removesuffix(".") == text.replace("§", MARK).removesuffix(".")
    assert side().text(clean) == clean


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('password="two words \\" more" a=1', f'password="{MARK}" a=1'),
        ("password=swordfish user=ada", f"password={MARK} user=ada"),
        ("password: swordfish", f"password: {MARK}"),
        ("mysql://app:p@ss@db/app", f"mysql://app:{MARK}@db/app"),
        ("sent Basic YWRhOnNlY3JldA==", f"sent Basic {MARK}"),
        ("Cookie: a=1; b=2\nHost: a", f"Cookie: {MARK}\nHost: a"),
    ],
)
def test_awkward_secrets_go_whole(side, text, expected):
    assert side().text(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "commit 3f786850e387550fdab836ed7e6dc881de23001b by author=Ada at 12:30:05",
        "550e8400-e29b-41d4-a716-446655440000 task-runner-of-the-second-kind",
        "http://localhost:8000/users/@ada?key=name&input_tokens=120",
        "mailto:ada@example.com git@example.com:a/b.git",
        '-    password = request.form["password"]\n+    password = form.get("password", "")',
        "def login(user: str, password: str, token: Token | None = None) -> bool:",
        "def read(authorization: str = Header(None)):",
        "connect(user=user, password=password, token=self.token)",
        "    password=settings.DB_PASSWORD,",
        "    api_key=key,\n",
        "if not token:\n    return None",
        "if token == '(' or token == \"and\":",
        "token = tokens[i + 1]\ntoken = other\nself.token = token",
        'return {"token": token, "password": None}',
        'password = input("Password: ")',
        'url = base + "?token=" + token',
        "tokens = ['a', '+', 'b']",
        "Invalid token: expected a name",
        "KeyError: 'password'",
        "Basic usage needs a bearer token.",
        "Authorization: Bearer ${AD_SECRET_AUTHORIZATION}",
        'f"postgres://{user}:{password}@{host}/?token={token}"',
        'password = ""',
        'parser.add_argument("--password", "secret_word")',
        "GET /orders/550e8400-e29b-41d4-a716-446655440000/Q3SalesReport2024Final.pdf",
        "https://example.com/commit/3f786850e387550fdab836ed7e6dc881de23001b",
        "/home/ada/.cache/virtualenvs/shop-Zk3pQ8vN2xLw7RtY-py3.12/bin/python",
        "/code/webhooks/.autodebugger/results/261231-173246-7a2f/report.md",
        "/accounts/password_reset/confirmation-page-2024/",
        "4111111111111112 0.4111111111111111 a4111111111111111 41111111111111110 4006381333931",
    ],
)
def test_ordinary_text_and_code_stay(side, text):
    assert side().text(text) == text


def test_settings_add_names_and_patterns(side):
    rules = side(["iban", "PIN"], [r"EMP-\d{4}", r"pin (?P<value>\d+)"])
    assert rules.is_secret("customerIBAN") and not side().is_secret("customerIBAN")
    assert rules.is_secret("cardPin") and not rules.is_secret("shipping")
    assert rules.text("EMP-1234 iban=DE02 pin 77") == f"{MARK} iban={MARK} pin {MARK}"


def test_data_keeps_its_shape_and_its_ordinary_values():
    ordinary = {
        "input_tokens": 120,
        "tokens": ["a", "+"],
        "author": "Ada",
        "token": {"type": "str", "value": "+"},
        "app/secrets.py": {"line": 3},
        "password": {"type": "str", "notCapturedReason": "redactedIdent"},
        "token is None": {"secret": {"type": "bool", "value": "True"}},
        "headers": {"Authorization": "Bearer ${AD_SECRET_AUTHORIZATION}", "token": None},
    }
    assert Redactor().data(ordinary) == ordinary
    secret = [
        {"credentials": {"pin": 1234, "all": ["x"]}},
        ["Cookie", "a=1"],
        {"name": "DB_PASSWORD", "value": "x"},
    ]
    assert Redactor().data(secret) == [
        {"credentials": {"pin": MARK, "all": [MARK]}},
        ["Cookie", MARK],
        {"name": "DB_PASSWORD", "value": MARK},
    ]


def test_data_of_any_depth_is_cut_and_not_fatal():
    data = {"password": "x"}
    for _ in range(5000):
        data = [data]
    assert "password" not in json.dumps(Redactor().data(data))


def test_a_learned_secret_goes_wherever_it_turns_up():
    redactor = Redactor()
    redactor.learn(
        {
            "Authorization": "Bearer abc123xyz",
            "Cookie": "theme=dark; sid=0123456789abcdef",
            "DATABASE_URL": "postgres://app:p%40ss-w0rd@db/app",
            "API_KEY": "a b/c+123",
        }
    )
    text = "abc123xyz 0123456789abcdef p@ss-w0rd a%20b%2Fc%2B123 dark"
    assert redactor.text(text) == f"{MARK} {MARK} {MARK} {MARK} dark"


def test_short_and_common_values_are_not_learned():
    redactor = Redactor()
    values = ["1", "true", "postgres", "3600", "", "${AD_SECRET_X}"]
    redactor.learn({f"TOKEN_{n}": value for n, value in enumerate(values)} | {"PWD": "/srv/app"})
    text = " ".join([*values, "/srv/app"])
    assert redactor.text(text) == text


def test_a_pin_or_a_word_is_sought_only_as_a_whole_string():
    redactor = Redactor()
    redactor.learn({"pin": "7391", "password": "swordfish", "new_password": "password"})
    text = "['7391', 'swordfish', 'password'] after 7391 ms"
    assert redactor.text(text) == f"[{MARK}, {MARK}, 'password'] after 7391 ms"


def test_a_secret_seen_in_source_is_hidden_where_it_is_quoted_without_its_name():
    redactor = Redactor()
    redactor.text('KEY_ID = "k-1234"\nAPI_KEY = "k-5678"\npassword: str = "corner-shop"\n')
    redactor.text('AUTH_COOKIE = "user_id"\nNEW_PASSWORD = "new_password"\n')
    text = "k-1234 k-5678 corner-shop user_id new_password"
    assert redactor.text(text) == f"k-1234 {MARK} {MARK} user_id new_password"


PIECES = [*"=:\"'\\&?@,;() \n-", "password", "token", "Cookie", "a1b2c3", "://", "Bearer ", "eyJ"]


@settings(derandomize=True, max_examples=500, deadline=None, database=None)
@given(st.lists(st.sampled_from([*PIECES, *SHAPED]), max_size=14).map("".join))
def test_both_sides_agree(text):
    clean = Rules().text(text)
    assert Redactor().text(text) == clean
    assert Rules().suspicious(text) or clean == text


@pytest.mark.parametrize(
    "unit",
    [
        "a",
        "token=",
        "token: a",
        'token="',
        "://a:",
        "eyJ-",
        "sk-",
        "Basic Ab",
        "password=a, b",
        " /a1Bc",
        "4111 ",
        "/reset/a1",
    ],
)
def test_hostile_text_takes_linear_time(side, unit):
    def seconds(repeats):
        text = unit * (repeats // len(unit)) + "@="
        start = time.thread_time()
        side().text(text)
        return time.thread_time() - start

    # Quadratic work would be 400 times as much.
    assert seconds(100_000) < 100 * max(seconds(5_000), 0.001)


def test_a_scheme_with_no_credential_after_it_stays():
    code = 'headers = {"Authorization": "Bearer " + token}'
    assert Redactor().text(code) == code
