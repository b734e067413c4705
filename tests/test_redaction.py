"""The debugger's redactor and the runtime's rules, on which it builds."""

import json
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autodebugger.redaction import MARK, Redactor
from autodebugger.runtime.secrets import Rules


@pytest.fixture(params=[Redactor, Rules])
def side(request):
    return request.param


SECRET_NAMES = """password db_password DBPassword passwd password2 password_hash SECRET_KEY apiKey
X-API-Key client_secret token accessToken csrf_token csrfmiddlewaretoken refresh_tokens Cookie
Set-Cookie Authorization HTTP_AUTHORIZATION auth sessionid session_id AWS_SECRET_ACCESS_KEY
AD_OPENAI_KEY MAILGUN_KEY db_pass pwd private_key credentials jwt card_number userinfo"""
ORDINARY_NAMES = """input_tokens max_tokens tokens tokenizer token_count token_type next_token
author
GIT_AUTHOR_NAME authenticated key sort_key CACHE_KEY primary_key keyword session passed passing
bypass compass secretary PWD OLDPWD SSH_AUTH_SOCK is_secret password_file commit sha signature
Access-Control-Allow-Credentials"""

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
]


def test_names_are_judged_by_their_words(side):
    assert [name for name in SECRET_NAMES.split() if not side().is_secret(name)] == []
    assert [name for name in ORDINARY_NAMES.split() if side().is_secret(name)] == []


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


PIECES = [*"=:\"'\\&?@,;() \n-", "password", "token", "Cookie", "a1b2c3", "://", "Bearer ", "eyJ"]


@settings(derandomize=True, max_examples=500, deadline=None, database=None)
@given(st.lists(st.sampled_from([*PIECES, *SHAPED]), max_size=14).map("".join))
def test_both_sides_agree(text):
    clean = Rules().text(text)
    assert Redactor().text(text) == clean
    assert Rules().suspicious(text) or clean == text


@pytest.mark.parametrize(
    "unit",
    ["a", "token=", "token: a", 'token="', "://a:", "eyJ-", "sk-", "Basic Ab", "password=a, b"],
)
def test_hostile_text_takes_linear_time(side, unit):
    def seconds(repeats):
        text = unit * (repeats // len(unit)) + "@="
        start = time.thread_time()
        side().text(text)
        return time.thread_time() - start

    # Quadratic work would be 400 times as much.
    assert seconds(100_000) < 100 * max(seconds(5_000), 0.001)
