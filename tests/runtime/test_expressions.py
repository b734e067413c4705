import collections
import datetime
import decimal
import enum
import re
import types
import uuid

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from autodebugger.runtime.probes.expressions import (
    Expression,
    ExpressionError,
    Template,
    describe_failure,
)
from autodebugger.runtime.probes.operations import FUNCTIONS, MAPPING_METHODS, TEXT_METHODS
from autodebugger.runtime.values.secrets import Rules
from autodebugger.runtime.values.serializer import Capturer
from tests.support.traps import sprung, traps

RULES = Rules()
pytestmark = pytest.mark.filterwarnings("ignore::SyntaxWarning", "ignore:invalid escape")
seeded = settings(derandomize=True, max_examples=80, deadline=None, database=None)


class State(enum.Enum):
    OPEN = "open"


class Room:
    floor = 2

    def __init__(self):
        self.id, self.seats, self.__code = "A-1", 30, 7

    @property
    def free(self):
        raise AssertionError("ran")


PLAIN = {"n": 3, "x": 2.5, "name": "Ada", "items": [3, 1, 2], "table": {"a": 1, 2: "b"}, "no": None}
VARIABLES = {
    **PLAIN,
    "room": Room(),
    "Room": Room,
    "State": State,
    "state": State.OPEN,
    "point": collections.namedtuple("Point", "x y")(1, 2),
    "day": datetime.date(2026, 1, 2),
    "later": datetime.date(2026, 1, 5),
    "price": decimal.Decimal("19.90"),
    "id": uuid.UUID(int=1),
    "same_id": uuid.UUID(int=1),
    "error": KeyError("k"),
}


def evaluate(source, variables=VARIABLES):
    return Expression(source, RULES).evaluate(variables, {})


@pytest.mark.parametrize(
    "source",
    [
        "n == 3 and name != 'Bob'",
        "1 < n <= x",
        "no or name",
        "not items",
        "n if n > 5 else -n",
        "(n + 1) * x / 2 - n ** 2 % 4",
        "items[-1] + table['a']",
        "name[1:].upper() + name.lower()",
        "table.get('missing', 5)",
        "2 in table and 'd' in name and 9 not in items and n in {1, 3}",
        "items == [3, 1, 2] != (3, 1, 2)",
        "sorted(items) + [max(items), min(n, 1), sum(items), round(x), abs(-n), int('4')]",
        "any(item > 2 for item in items)",
        "[key for key, value in table.items() if value == 1]",
        "room.seats > 20 and room.id.startswith('A') and room.floor",
        "isinstance(room, (int, Room)) and type(room).__name__",
        "state == State.OPEN and state.value + state.name",
        "point.x + point[1]",
        "(later - day).days + day.year",
        "day < later and str(day)",
        "price * 2 > 39 and price + 1",
        "id == same_id and str(id)",
        "error.args[0]",
        "room == None or no is None",
    ],
)
def test_the_subset_means_what_python_means(source):
    expected = eval(source, dict(VARIABLES))
    expression = Expression(source, RULES)
    assert expression.evaluate({}, VARIABLES) == expected
    assert expression.holds(VARIABLES, {}) is bool(expected)
    assert expression.test(*(eval(name, dict(VARIABLES)) for name in expression.names)) is bool(
        expected
    )


def test_private_names_and_the_result_can_be_read():
    assert evaluate("room.__code") == 7
    assert evaluate("@return + '@return'", {"@return": "a"}) == "a@return"


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("items.pop()", "could change the service"),
        ("open('f')", "could change the service"),
        ("(n := 1)", "outside"),
        ("lambda: 1", "outside"),
        ("f'{room}'", "outside"),
        ("[*items]", "outside"),
        ("room.__dict__", "cannot be used"),
        ("[a for a in items for b in items]", "one plain `for`"),
        ("[[b for b in items] for a in items]", "one plain `for`"),
        ("[1 for room.seats in items]", "one plain `for`"),
        ("len(1, 2)", "2 arguments"),
        ("n = 3", "write =="),
        ("", "not a Python expression"),
        ("n\0", "not a Python expression"),
        ("password[0] == 'a'", "is redacted"),
        ("user.api_key", "is redacted"),
        ("headers.get('Authorization')", "is redacted"),
        ("n" + "+n" * 400, "at most 150 parts"),
        ("(" * 300 + "n" + ")" * 300, "nested too deeply"),
        ("n" * 2000, "1,000 characters"),
    ],
    ids=lambda text: ascii(text[:24]),
)
def test_the_rest_is_refused_before_it_is_installed(source, reason):
    with pytest.raises(ExpressionError, match=reason):
        Expression(source, RULES)


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("room.free", "would run its code"),
        ("room.nothing", "stores no attribute"),
        ("missing", "has no value"),
        ("table['z']", "no key 'z'"),
        ("1 / (n - 3)", "ZeroDivisionError"),
        ("9 ** 9 ** 9", "4,096 bits"),
        ("1 << 10 ** 12", "4,096 bits"),
        ("name * 10 ** 12", "not repeated"),
        ("'%9999999999d' % n", "not repeated or formatted"),
        ("round(n, -10 ** 12)", "100 digits"),
        ("sum(big)", "1,000,000 items"),
        ("'y' in long", "the limit is 100,000"),
        ("wide == wide", "more than 10,000 parts"),
        ("[sum(row) for row in wide]", "The loop took more than"),
    ],
)
def test_a_costly_or_failing_evaluation_says_why(source, reason):
    large = {"big": [0] * 10**6, "long": "x" * 10**6, "wide": [[0] * 9000] * 9000}
    with pytest.raises(Exception) as failure:
        evaluate(source, {**VARIABLES, **large})
    assert reason in describe_failure(failure.value)


def test_evaluation_changes_neither_a_defaultdict_nor_the_decimal_context():
    counts = collections.defaultdict(int)
    with pytest.raises(ExpressionError):
        evaluate("counts['a']", {"counts": counts})
    with decimal.localcontext() as context:
        context.clear_flags()
        assert evaluate("price / 3 > 1.5 and price in [1.5, 19.9, price + 0]")
        assert not any(context.flags.values())
    assert counts == {}


def test_a_secret_can_be_asked_whether_it_is_none():
    assert evaluate("token is None", {"token": None})
    assert evaluate("form.get('password') is not None", {"form": {"password": "x"}})


def test_a_template_shows_values_and_reports_what_failed():
    template = Template("{{{name}}} has {len(items)}: {items} on {day} {table['}']}", RULES)
    text, errors = template.render(VARIABLES, {})
    assert text == "{Ada} has 3: [3, 1, 2] on 2026-01-02 {table['}']: failed}"
    assert errors == [{"expr": "table['}']", "message": "There is no key '}'."}]
    assert template.names == ("name", "items", "day", "table")


@pytest.mark.parametrize("source", ["{n", "n}", "{}", "{n:.2f}", "{password}", "{n}" * 21])
def test_a_wrong_template_is_refused(source):
    with pytest.raises(ExpressionError):
        Template(source, RULES)


UNARY = [
    *("not {}", "-{}", "{}.a", "{}.lazy", "{}.year", "{}[0]", "{}[1]", "{}[-1]", "{}['a']"),
    *("{}[1:]", "{}[::-1]", "{}[8:]", "[e for e in {}]", "[b for a, b in {}]", "[{}]"),
    *(f"{name}({{}})" for name, (fewest, _) in FUNCTIONS.items() if fewest == 1),
    *(f"{{}}.{name}()" for name in sorted(TEXT_METHODS | MAPPING_METHODS)),
]
SIGNS = [
    "==",
    "!=",
    "<",
    ">=",
    "in",
    "not in",
    "is",
    "+",
    "-",
    "*",
    "/",
    "%",
    "**",
    "&",
    "and",
    "or",
]
BINARY = [
    *(f"{{}} {sign} {{}}" for sign in SIGNS),
    *("{}[{}]", "{}[{}:]", "{}.get({})", "{}.split({})", "{}.strip({})", "({}, {})"),
    *("isinstance({}, {})", "max({}, {})", "round({}, {})", "0 < {} < {}"),
]


def expressions(names):
    def grow(inner):
        operand = inner.map("({})".format)
        return st.builds(str.format, st.sampled_from(UNARY), operand) | st.builds(
            str.format, st.sampled_from(BINARY), operand, operand
        )

    return st.recursive(st.sampled_from([*names, "1", "'a'", "':'", "None"]), grow, max_leaves=4)


def everything_shown(source, variables):
    """What a watch, a condition and a template of `source` would put in a snapshot."""
    try:
        expression = Expression(source, RULES)
        message = Template(f"{{{source}}}", RULES).render(variables, {})
        value = Capturer(RULES).value(expression.evaluate(variables, {}))
        return value, message, expression.test(*(variables[name] for name in expression.names))
    except Exception as error:
        return describe_failure(error)


def test_no_operation_on_any_trap_runs_its_code():
    variables = traps()
    for form in (*UNARY, *BINARY):
        for operands in (("v", "v"), ("v", "'a'"), ("1", "v"), ("[v]", "[w]"), ("items", "v")):
            expression = Expression(form.format(*(f"({side})" for side in operands)), RULES)
            for name, value in variables.items():
                scope = {"v": value, "w": variables["thing"], "items": [1, 2, 3]}
                try:
                    expression.test(*(scope[name] for name in expression.names))
                except Exception as error:
                    describe_failure(error)
                assert sprung == [], (expression.source, name)


@seeded
@given(expressions(list(traps())))
def test_no_expression_runs_the_users_code(source):
    everything_shown(source, traps())
    assert sprung == []


def holding(secret):
    return {
        "url": f"postgres://app:{secret}@db/app",
        "raw": f"token={secret}".encode(),
        "form": {"a": 1, "password": secret},
        "field": "password",
        "pair": ("cookie", secret),
        "headers": [[b"authorization", secret.encode()]],
        "address": collections.namedtuple("Address", "user password host port")(1, secret, 2, 3),
        "box": types.SimpleNamespace(_Secret__value=secret),
        "triple": ("X-Api-Key", "x-api-key", secret),
        "user": types.SimpleNamespace(a={"api_key": secret}, token=secret),
    }


@seeded
@given(expressions(list(holding(""))))
def test_nothing_shown_depends_on_a_secret(source):
    assert everything_shown(source, holding("0aaaaa")) == everything_shown(
        source, holding("zZ9zzz")
    )


@pytest.mark.parametrize(
    "source",
    [
        *("url[15:21]", "url.split(':')[2]", "url < 'postgres://app:m'", "'Z9' in url", "raw[6]"),
        *("form[field]", "form['pass' + 'word']", "form.values()", "list(form.items())[1][1]"),
        *("pair[1:]", "max(pair)", "pair + (1,)", "[v for k, v in headers]", "int(pair[-1])"),
        *(
            "str(user)[20:]",
            "[c for c in url]",
            "form[url]",
            "triple[2]",
            "triple[2:]",
            "address[1]",
            "list(address)",
            "box.__value",
        ),
    ],
)
def test_a_secret_cannot_be_taken_apart(source):
    assert everything_shown("field", holding("zZ9zzz"))[2] is True
    shown = everything_shown(source, holding("zZ9zzz"))
    assert shown == everything_shown(source, holding("0aaaaa"))


DIFFERENT = re.compile(r" [*%] |type\(")
"""What may be refused though Python allows it: repeating or formatting text, a class's methods."""
VIEWS = re.compile(r"\.(keys|values|items)\(\)")


@seeded
@given(expressions(list(PLAIN)))
@example("round(x, no) + len(items)")
def test_a_result_on_plain_values_is_pythons(source):
    try:
        expected = eval(compile(source, "<test>", "eval"), dict(PLAIN))
    except Exception:
        return
    if VIEWS.search(source) or " is " in source:
        return
    try:
        assert evaluate(source, PLAIN) == expected
    except ExpressionError:
        if not DIFFERENT.search(source):
            raise


def test_a_name_with_an_ordinary_use_is_judged_by_its_value():
    assert evaluate("client_id == 3", {"client_id": 3}) is True
    planted = "zZ9k2LmQ7xW4pR8tY1vB"
    for source in ("session", "session[2:]", "box.session", "table['session']"):
        box, table = types.SimpleNamespace(session=planted), {"session": planted}
        assert planted[2:] not in evaluate(source, {"session": planted, "box": box, "table": table})


def test_no_break_spaces_count_as_spaces_outside_strings():
    assert evaluate("n\xa0==\u202f'\xa0'", {"n": "\xa0"}) is True


PIECES = [*"(){}[]'\"\\.,:=*-@ \n\0é", "n", "1", "1e999", "@return", " for ", " in ", " if ", "len"]


@seeded
@given(st.text() | st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_text_is_accepted_or_refused_with_a_reason(source):
    for kind in (Expression, Template):
        try:
            assert kind(source, RULES).source == source
        except ExpressionError as error:
            assert str(error).endswith(".")
