import pytest

from autodebugger.codebase import symbols
from autodebugger.support.errors import InputError
from autodebugger.tools.dispatch import call
from autodebugger.tools.symbols import find_symbol, list_symbols
from tests.support.repos import make_repo, make_session, write_files
from tests.support.sample_code import SAMPLE_CODE


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    with make_session(make_repo(tmp_path_factory.mktemp("shop"), SAMPLE_CODE)) as session:
        yield session


def found(session, name):
    answer = call(session, find_symbol, name=name).value
    return [(s.name, s.kind, s.start_line, s.end_line) for s in answer.symbols]


@pytest.mark.parametrize(
    "name",
    [
        *("total", " total() ", "prices.total", "shop.prices.total", "src.shop.prices.total"),
        *("shop.prices:total", "src/shop/prices.py:total", "prices.py::total"),
    ],
)
def test_a_symbol_is_found_by_any_usual_spelling_and_in_no_ignored_file(session, name):
    assert found(session, name) == [("shop.prices.total", "function", 8, 16)]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("shop", ("shop", "module", 1, 1)),
        ("GiftCart", ("shop.cart.GiftCart", "class", 22, 24)),
        ("Cart.size", ("shop.cart.Cart.size", "method", 14, 15)),
        ("items", ("shop.cart.Cart.items", "attribute", 9, 9)),
        ("limit", ("shop.cart.Cart.limit", "attribute", 6, 6)),
        ("RATES", ("shop.prices.RATES", "variable", 3, 5)),
        ("total.<locals>.taxed", ("shop.prices.total.taxed", "function", 12, 13)),
        ("café", ("shop.legacy.café", "function", 4, 5)),
        ("first", ("shop.marked.first", "function", 1, 1)),
        ("largest", ("shop.newer.largest", "function", 1, 5)),
    ],
)
def test_every_kind_of_symbol_is_found_with_its_lines(session, name, expected):
    assert found(session, name) == [expected]


def test_a_signature_comes_on_one_line(session):
    (total,) = call(session, find_symbol, name="total").value.symbols
    assert total.signature == 'def total(items: tuple[int, ...], rate="std") -> int:'


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("totl", "Try: shop.prices.total"),
        ("giftcart", "Try: shop.cart.GiftCart"),
        ("Cart.chekout", r"Try: shop.cart.Cart.checkout\.( |$)"),
        ("GiftCart.checkout", "Try: shop.cart.Cart.checkout"),
        ("half_written", "broken.py does not parse.*line 2"),
        ("zzz(", "search_text"),
        (" ", "empty"),
        ("x" * 501, "at most 500"),
    ],
    ids=range(8),
)
def test_a_miss_says_what_would_work(session, name, message):
    with pytest.raises(InputError, match=message):
        call(session, find_symbol, name=name)


def test_a_folder_lists_its_files_and_a_file_or_class_its_symbols(session):
    def listed(target):
        answer = call(session, list_symbols, target=target).value
        return answer.files or [symbol.name for symbol in answer.symbols]

    assert (
        listed(".")
        == listed("src/shop/")
        == sorted(p for p in SAMPLE_CODE if p[:3] + p[-3:] == "src.py")
    )
    assert listed("GiftCart") == ["shop.cart.GiftCart", "shop.cart.GiftCart.size"]
    in_prices = ["shop.prices", "shop.prices.RATES", "shop.prices.total", "shop.prices.total.taxed"]
    assert listed("src/shop/prices.py") == listed("shop.prices") == in_prices


def test_an_edit_shows_in_the_next_answer(tmp_path):
    with make_session(make_repo(tmp_path, {"a.py": "def f(): pass\n"})) as session:
        assert found(session, "f") == [("a.f", "function", 1, 1)]
        write_files(tmp_path, {"a.py": b"\ndef f(): pass"})
        assert found(session, "f") == [("a.f", "function", 2, 2)]


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    files = {f"p{n % 3}/m{n}.py": f"class C{n}:\n    def get(self): pass\n" for n in range(150)}
    with make_session(make_repo(tmp_path_factory.mktemp("large"), files)) as session:
        yield session


def test_a_look_up_parses_only_the_files_that_could_match(large, monkeypatch):
    parsed = []
    outline = symbols.outline
    monkeypatch.setattr(symbols, "outline", lambda s: parsed.append(s.path) or outline(s))
    assert found(large, "C149.get") == [("p2.m149.C149.get", "method", 2, 2)]
    assert parsed == ["p2/m149.py"]


def test_large_answers_are_bounded_and_say_what_they_left_out(large):
    answer = call(large, find_symbol, name="get").value
    assert len(answer.symbols) == 25
    assert answer.left_out.startswith("125 more files mention the name")
    assert call(large, list_symbols).value.files == [f"p{n}/ (50 files)" for n in range(3)]


def test_a_long_list_comes_in_pages(tmp_path):
    with make_session(
        make_repo(tmp_path, {"a.py": "".join(f"v{n} = 0\n" for n in range(120))})
    ) as session:
        assert "offset 100" in call(session, list_symbols, target="a.py").value.left_out
        rest = call(session, list_symbols, target="a.py", offset=100).value
    assert ([s.name for s in rest.symbols], rest.left_out) == (
        [f"a.v{n}" for n in range(99, 120)],
        "",
    )
