import json
import os
import re

import pytest
from pydantic.alias_generators import to_camel, to_pascal

from autodebugger.codebase import symbols
from autodebugger.codebase.graph import export_graph, read_graph
from autodebugger.settings import Settings
from autodebugger.support.errors import InputError
from autodebugger.tools.dispatch import call
from autodebugger.tools.symbols import find_symbol
from tests.support.repos import make_repo, make_session, write_files
from tests.support.sample_code import SAMPLE_CODE
from tests.support.servers import autodebugger


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "repo", {"a.py": "def f(): pass\n", "b.py": "def (\n"})


@pytest.fixture
def file(tmp_path):
    return tmp_path / "graph.json"


def names(export):
    return [name for module in export.graph.scopes for name, _ in module.walk()]


@pytest.mark.slow
def test_the_command_exports_the_graph_in_the_documented_shape(tmp_path):
    repo = make_repo(tmp_path / "shop", SAMPLE_CODE)
    done = autodebugger("symbols", "--format", "json", cwd=repo / "src")
    graph = json.loads(done.stdout)

    assert graph == json.loads((repo / ".autodebugger/symbols/symbols.json").read_bytes())
    assert (graph["format"], graph["service"], graph["language"]) == (1, "shop", "python")
    assert "src/shop/broken.py does not parse" in done.stderr
    modules = {scope["name"]: scope for scope in graph["scopes"]}
    assert list(modules) == [
        "shop",
        *(f"shop.{name}" for name in ("cart", "legacy", "marked", "newer", "prices", "report")),
    ]
    assert modules["shop.cart"]["scopes"][0]["symbols"] == [
        {"name": "limit", "type": "int", "symbol_type": "STATIC_FIELD", "line": 6},
        {"name": "items", "type": None, "symbol_type": "FIELD", "line": 9},
    ]
    (total,) = modules["shop.prices"]["scopes"]
    assert [(s["name"], s["symbol_type"], s["type"]) for s in total.pop("symbols")] == [
        ("items", "ARG", "tuple[int, ...]"),
        ("rate", "ARG", None),
        ("result", "LOCAL", None),
        ("item", "LOCAL", None),
    ]
    assert [(s["name"], s["scope_type"]) for s in total.pop("scopes")] == [("taxed", "CLOSURE")]
    assert total == {
        "scope_type": "FUNCTION",
        "name": "total",
        "source_file": "src/shop/prices.py",
        "start_line": 8,
        "end_line": 16,
    }


def test_the_command_reads_the_named_file_when_it_is_current(repo, file):
    export_graph(repo, file)
    done = autodebugger("symbols", "--repo", repo, env={"AD_SYMBOL_PATH": str(file)})
    assert f"{file} is current" in done.stdout


def test_only_what_changed_is_parsed_again(repo, file):
    assert export_graph(repo, file).parsed == 2
    assert not export_graph(repo, file).written

    write_files(repo, {"b.py": "class B: pass\n"})
    changed = export_graph(repo, file)
    assert (changed.parsed, names(changed)) == (1, ["a", "a.f", "b", "b.B"])

    (repo / "a.py").unlink()
    assert export_graph(repo, file).written
    assert names(export_graph(repo, file)) == ["b", "b.B"]


def test_imports_lambdas_and_comprehensions_define_no_symbol(repo, file):
    code = """
        import os
        from a import f
        up = lambda p: p
        xs = [x for x in ()]
        for y in xs:
            os.z = y
    """
    (module,) = export_graph(write_files(repo, {"a.py": code}), file).graph.scopes
    assert ([s.name for s in module.symbols], module.scopes) == (["up", "xs", "y"], [])


def test_a_file_is_outlined_without_following_its_imports(repo, file, monkeypatch):
    monkeypatch.delattr("jedi.inference.compiled.subprocess.functions.get_module_info")
    code = "import sys\nif sys.maxsize:\n    def f(a): pass\ndef f(b): pass\n"
    assert names(export_graph(write_files(repo, {"a.py": code}), file)) == ["a", "a.f", "a.f"]


@pytest.mark.parametrize(
    "code",
    [
        "x = " + "(" * 5000 + ")" * 5000,
        "x = " + "-" * 100_000 + "1",
        "x = 1" + "+1" * 50_000,
        "\0\0\0",
    ],
    ids=["brackets", "signs", "sum", "nulls"],
)
def test_a_file_too_deep_for_python_is_skipped(repo, file, code):
    export = export_graph(write_files(repo, {"b.py": code}), file)
    assert (names(export), list(export.graph.skipped)) == (["a", "a.f"], ["b.py"])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_graph_that_an_editor_saved_again_is_still_read(repo, file, encoding):
    export_graph(repo, file)
    text = json.dumps(json.loads(file.read_bytes()), indent="\t")
    file.write_text(text, encoding=encoding, newline="\r\n")
    assert not export_graph(repo, file).written


@pytest.mark.parametrize("spell", [str.upper, to_camel, to_pascal])
def test_a_graph_is_read_with_its_keys_in_another_case(repo, file, spell):
    graph = export_graph(repo, file).graph
    file.write_text(
        re.sub(r'"[a-z_]+":', lambda key: f'"{spell(key[0][1:-2])}":', file.read_text())
    )
    assert read_graph(file) == graph


def test_a_graph_from_another_program_is_read_until_the_source_is_newer(repo, file):
    (repo / "b.py").unlink()
    module = {"scope_type": "module", "name": "given", "start_line": 0, "end_line": 0}
    file.write_text(json.dumps({"service": "s", "scopes": [{**module, "source_file": "a.py"}]}))
    assert names(export_graph(repo, file)) == ["given"]
    os.utime(file, (1, 1))
    assert names(export_graph(repo, file)) == ["a", "a.f"]


@pytest.mark.parametrize("text", ["", '{"format": 1, "service": "s", "scopes": [{"na'])
def test_a_cut_graph_is_written_again(repo, file, text):
    file.write_text(text)
    assert export_graph(repo, file).written


def test_a_file_that_is_no_graph_is_not_overwritten(repo, file):
    file.write_text('{"name": "my package"}')
    with pytest.raises(InputError, match=r"not a symbol graph.*AD_SYMBOL_PATH"):
        export_graph(repo, file)
    assert file.read_text() == '{"name": "my package"}'


def test_look_ups_use_a_given_graph_for_the_files_that_have_not_changed(repo, file, monkeypatch):
    export_graph(repo, file)
    with make_session(repo, Settings(symbol_path=file)) as session:
        with monkeypatch.context() as patched:
            patched.delattr(symbols, "outline")
            assert call(session, find_symbol, name="f").value.symbols[0].start_line == 1
        write_files(repo, {"a.py": b"\ndef f(): pass\n"})
        assert call(session, find_symbol, name="f").value.symbols[0].start_line == 2


def test_patterns_exception_groups_and_bracketed_withs_bind_names(tmp_path, file):
    source = """
with (open("a") as one, open("b") as (two, box.lid)):
    pass

def run(order):
    match order:
        case [first, *rest] | {"id": first, **rest}:
            total = 1
        case Box(size=order) as whole:
            pass
    try:
        pass
    except* ValueError as group:
        pass
"""
    (module,) = export_graph(make_repo(tmp_path / "new", {"a.py": source}), file).graph.scopes
    assert [(s.name, s.symbol_type) for s in module.symbols] == [
        ("one", "STATIC_FIELD"),
        ("two", "STATIC_FIELD"),
    ]
    lines = {symbol.name: symbol.line for symbol in module.scopes[0].symbols}
    assert lines == {"order": 4, "first": 6, "rest": 6, "total": 7, "whole": 8, "group": 12}
    assert list(lines.values()) == sorted(lines.values())
