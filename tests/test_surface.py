"""Every name that a release promises is in surface.txt, so that none comes or goes unnoticed.

After a deliberate addition, `python -m tests.test_surface` writes the file again.
"""

import inspect
import re
from pathlib import Path

import pytest
import typer

import autodebugger
from autodebugger import recorder
from autodebugger.cli import build_app
from autodebugger.cli.help import usage
from autodebugger.investigation.toolbox import all_tools
from autodebugger.settings import Settings
from autodebugger.settings.files import ALSO_UNPREFIXED, variable
from autodebugger.tools.registry import input_schema
from autodebugger.web.server import openapi_document
from tests.support.command import command

PINNED = Path(__file__).with_name("surface.txt")


def python_names():
    for module in (autodebugger, recorder):
        for name in module.__all__:
            value, full = getattr(module, name), f"{module.__name__}.{name}"
            if inspect.isfunction(value):
                yield full, parameters(value)
            elif issubclass(value, Exception):
                yield f"{full}({value.__base__.__name__})", [f"exits with {value.exit_status}"]
            elif value is autodebugger.Result:
                yield full, fields(value.model_json_schema())
            else:
                # An agent comes from `Recorder.agent` or `spawn`; nobody else makes one.
                made_from = [] if value is recorder.Agent else parameters(value)
                yield full, [name for name in made_from if not name.startswith("_")]
                for method, function in inspect.getmembers(value, inspect.isfunction):
                    if not method.startswith("_"):
                        yield f"{full}.{method}", parameters(function)[1:]


def parameters(function):
    return [
        each.name + "=" * (each.default is not each.empty)
        for each in inspect.signature(function).parameters.values()
    ]


def fields(schema):
    """Each field of a JSON schema, with those of the objects in it."""

    def inside(node):
        if "$ref" in node:
            return inside(schema["$defs"][node["$ref"].rpartition("/")[2]])
        parts = [*node.get("anyOf", ()), *filter(None, [node.get("items")])]
        own = [*node.get("properties", ()), *node.get("enum", ())]
        return own + [name for part in parts for name in inside(part)]

    return [
        f"{name}: {', '.join(inside(node))}".removesuffix(": ")
        for name, node in schema["properties"].items()
    ]


def commands(parent=None, words=("autodebugger",)):
    parent = parent or typer.main.get_command(build_app())
    options = [each for each in parent.params if each.param_type_name == "option"]
    flags = [
        " ".join([*each.opts, *each.secondary_opts, each.metavar or ""]).strip() for each in options
    ]
    yield " ".join([*words, *usage(parent)]), sorted(flags)
    for name, child in sorted(getattr(parent, "commands", {}).items()):
        yield from commands(child, (*words, name))


def settings():
    for name in sorted(Settings.model_fields):
        yield variable(name), [f"or {name.upper()}"] * (name in ALSO_UNPREFIXED)


def tools():
    for name, tool in sorted(all_tools().items()):
        schema = input_schema(tool)
        required = schema.get("required", ())
        arguments = [each + "=" * (each not in required) for each in schema.get("properties", ())]
        yield name, arguments


def routes():
    for path, methods in sorted(openapi_document()["paths"].items()):
        for method, route in sorted(methods.items()):
            given = [each["name"] for each in route.get("parameters", ()) if each["in"] != "path"]
            yield f"{method.upper()} {path}", given


def surface():
    lines = ["# What a release promises. A name that ends in = may be left out."]
    for section in (python_names, commands, settings, tools, routes):
        lines += ["", f"[{section.__name__.replace('_', ' ')}]"]
        for name, parts in section():
            lines += [name, *(f"    {part}" for part in parts)]
    return "\n".join(lines) + "\n"


def test_the_surface_is_the_pinned_one():
    assert surface().splitlines() == PINNED.read_text(encoding="utf-8").splitlines()


@pytest.mark.slow
def test_every_help_page_spells_its_values_as_the_docs_do():
    for name, _ in commands():
        words = re.match(r"autodebugger((?: [a-z][a-z-]*)*)", name)[1].split()
        done = command(*words, "--help")
        assert done.returncode == 0
        assert not re.search(r"<\w+[|>]|\{[A-Z-]|\w\.\.\.$(?<![A-Z]\.\.\.)", done.stdout, re.M), (
            name
        )


if __name__ == "__main__":
    PINNED.write_text(surface(), encoding="utf-8")
