"""Writing the test. It depends on the scenario and on how the service starts, not on a patch."""

import json
import math
import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import count
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urlsplit

from autodebugger.codebase.committed import CommittedText, route_of
from autodebugger.codebase.patch import FileChange
from autodebugger.problem.credentials import PLACEHOLDER, Credentials
from autodebugger.problem.exchange import FRAMING, Expectation, Request, Response, Scenario
from autodebugger.problem.problem_file import store_scenario
from autodebugger.replica import TreeSnapshot
from autodebugger.replica.reproduction import Baseline
from autodebugger.support.redaction import Redactor
from autodebugger.support.standins import StandIns
from autodebugger.verify.regression.madeup import (
    with_made_up_secrets,
    with_placeholders,
    without_personal_values,
)
from autodebugger.verify.regression.startup import SCRIPTS, startup_of

_TEMPLATE = Path(__file__).with_name("test.py.txt")
# The test's own client chooses these. It does not decompress, so it must not ask for that.
_LEFT_OUT = FRAMING | {"accept-encoding"}
_MOST_DATA_NAMES = 8


class Values(Enum):
    """What a test has in the place of the scenario's secret and personal values."""

    MADE_UP = auto()
    SECRETS_FROM_VARIABLES = auto()
    """Only the personal ones are made up."""
    REAL = auto()
    """Secrets from variables too, but real personal values. For judging, never for keeping."""


@dataclass(frozen=True)
class RegressionTest:
    file: FileChange
    required: dict[str, str] = field(repr=False)
    """The variables that it reads, with their values here."""
    needs_data: tuple[str, ...]


def write_test(
    baseline: Baseline, scenario: Scenario, redactor: Redactor, with_data: bool, values: Values
) -> RegressionTest:
    """Write a test that starts from the service's data files, or else from none."""
    snapshot, credentials = baseline.snapshot, Credentials(redactor)
    contents, live = snapshot.contents, urlsplit(snapshot.service.base_url)
    store_scenario(scenario, credentials)  # So that each variable has the name that `resume` reads.
    startup = startup_of(baseline.start, redactor, credentials)
    repo, wrong, right = snapshot.service.repo, baseline.repro, scenario.expect
    only_types_differ = wrong.content() == right.data and right.status in (None, wrong.status)
    scenario = with_placeholders(scenario, credentials)
    title = f"{scenario.repro.method} {route_of(repo, scenario.repro.path)}"
    if values is not Values.REAL:
        scenario = without_personal_values(scenario, repo)
        given = (startup.arguments, startup.env)
        startup.arguments, startup.env = StandIns().hide(given, CommittedText(repo).__contains__)
    if values is Values.MADE_UP:
        scenario = with_made_up_secrets(scenario, credentials.values)
    sends = [*map(_send, scenario.setup), _send(scenario.repro, "status, body = ")]
    if scenario.expect.ms is not None:
        sends[-1:] = ["start = time.monotonic()", sends[-1], "took = time.monotonic() - start"]
    assertions = list(_assertions(scenario.expect, only_types_differ))
    used = PLACEHOLDER.findall("".join([*sends, *assertions, *startup.arguments]))
    required = startup.required | {k: v for k, v in credentials.values.items() if k in used}
    data = contents.data[:_MOST_DATA_NAMES] if with_data else []
    not_copied = [
        *(PurePosixPath(name).name for name in contents.linked),
        *([] if with_data else _data_patterns(contents.data)),
    ]
    path = _free_path(snapshot, startup.folder, _slug(title))
    said = "\n".join([*sends, *assertions])
    sends_json = any(re.search(r"body=[{\[]", send) for send in sends)
    text = _filled(
        parts={
            "json": sends_json or any("json." in line for line in assertions),
            "json_body": sends_json,
            "plain": live.scheme == "http",
            "tls": live.scheme == "https",
            "host": live.netloc in said or live.hostname not in ("127.0.0.1", "localhost"),
            "environment": startup.env,
            "import_path": startup.import_path,
            "search": startup.import_path or baseline.start.moved_port,
            "moved_port": baseline.start.moved_port,
            "scripts": any(SCRIPTS in word for word in startup.arguments),
            "linked": contents.linked,
            "required": required,
            "data": data,
            "skips": required or data,
        },
        values={
            "summary": Verbatim(_summary(title, baseline.repro)),
            "name": Verbatim(f"test_{_slug(title)}"),
            "requests": Verbatim("\n".join(f"        {send}" for send in sends)),
            "assertions": Verbatim("\n".join(f"    {line}" for line in assertions)),
            "depth": path.count("/"),
            "command": startup.arguments,
            "environment": startup.env,
            "import_path": startup.import_path,
            "not_copied": sorted({"__pycache__", *not_copied}),
            "linked": contents.linked,
            "required": sorted(required),
            "data": data,
            "live_port": snapshot.service.port,
            "host": live.netloc,
            "timeout": math.ceil(snapshot.settings.request_timeout),
            "cwd": Verbatim(f"copy / {spell(startup.folder)}" if startup.folder else "copy"),
        },
    )
    return RegressionTest(FileChange(path, None, text.encode()), required, tuple(data))


def _filled(parts: dict[str, object], values: dict[str, Any]) -> str:
    """A line of the template that ends in `#? part` stays only if that part is needed."""

    def value_of(found: re.Match[str]) -> str:
        line = found.string
        indent = len(line) - len(line.lstrip())
        known = found[1] in values
        return spell(values[found[1]], indent, found.start() - indent) if known else found[0]

    lines = (line.partition("  #? ") for line in _TEMPLATE.read_text("utf-8").splitlines())
    kept = (line for line, _, part in lines if not part or parts[part])
    return "".join(re.sub(r"@(\w+)", value_of, line) + "\n" for line in kept)


def _send(request: Request, result: str = "") -> str:
    headers: dict[str, str] = {}
    for name, value in request.headers:
        if name.lower() not in _LEFT_OUT:
            between = "; " if name.lower() == "cookie" else ", "
            headers[name] = f"{headers[name]}{between}{value}" if name in headers else value
    text = request.body.decode(errors="surrogateescape")
    body: Any = text
    content_type = next((name for name in headers if name.lower() == "content-type"), "")
    # A signature covers the body's very bytes, which a Python literal would not keep.
    signed = any(re.search("sign|digest|hmac", name, re.IGNORECASE) for name in headers)
    if headers.get(content_type) == "application/json" and not signed:
        body = _as_literal(text) or text
        if body is not text:
            del headers[content_type]
    arguments: list[tuple[str, Any]] = [
        ("", Verbatim("port")),
        ("", request.method),
        ("", request.path),
    ]
    arguments += [(key, value) for key, value in (("headers=", headers), ("body=", body)) if value]
    return result + call("send", arguments, 8, len(result))


def _as_literal(text: str) -> dict[str, Any] | list[Any] | None:
    """JSON text as data, if nothing but its spacing would change on the way back."""
    try:
        data = json.loads(text)
    except (ValueError, RecursionError):
        return None
    spellings = (json.dumps(data, ensure_ascii=escaped) for escaped in (True, False))
    same = "".join(text.split()) in ("".join(spelling.split()) for spelling in spellings)
    return data if same and isinstance(data, dict | list) else None


def _assertions(expect: Expectation, only_types_differ: bool) -> Iterator[str]:
    yield f"assert status {'< 500' if expect.status is None else f'== {expect.status}'}, body"
    if expect.json is not None:
        if PLACEHOLDER.search(expect.json):
            yield f"expected = {spell(expect.json)}"
            yield "assert json.loads(body) == json.loads(reveal(expected))"
        elif only_types_differ:
            yield f"expected = {spell(expect.data, 4, 11)}"
            yield "# As text, because Python holds that True == 1."
            yield "answer = json.dumps(json.loads(body), sort_keys=True)"
            yield "assert answer == json.dumps(expected, sort_keys=True)"
        else:
            yield f"expected = {spell(expect.data, 4, 11)}"
            yield "assert json.loads(body) == expected"
    if expect.text is not None:
        expected = "reveal(expected)" if PLACEHOLDER.search(expect.text) else "expected"
        yield f"expected = {spell(expect.text)}"
        yield f"assert {expected} in body"
    if expect.ms is not None:
        yield f"assert took <= {expect.ms / 1000:g}"


def _summary(title: str, wrong: Response) -> str:
    request = re.sub(r'[\\"]|[^ -~]', "?", title[:66])
    did = "gave the wrong answer"
    if wrong.crashed:
        did = f"answered {wrong.status}" if wrong.status else "got no answer"
    return textwrap.fill(f"Regression test: {request} {did}.", WIDTH - 3)


def _slug(title: str) -> str:
    words = re.findall(r"[a-z0-9]+", title.lower())
    return "_".join(words)[:40].rstrip("_")


def _free_path(snapshot: TreeSnapshot, folder: str, slug: str) -> str:
    """A new file among the tests that are nearest to the service."""
    here = PurePosixPath(folder)
    places = [place / name for place in (here, *here.parents) for name in ("tests", "test")]
    held = {parent for name in snapshot.contents.code for parent in PurePosixPath(name).parents}
    tests = next((place for place in places if place in held), places[0])
    if (snapshot.tree / f"{tests}.py").exists():
        tests = here  # A folder of that name could hide the module.
    paths = (tests / f"test_regression_{slug}{f'_{n}' if n > 1 else ''}.py" for n in count(1))
    return str(next(path for path in paths if not (snapshot.tree / path).exists()))


def _data_patterns(data: list[str]) -> set[str]:
    """Patterns for the data files, which cover a database's side files too."""
    paths = [PurePosixPath(name) for name in data]
    if len(paths) > _MOST_DATA_NAMES:
        return {f"*{path.suffix}" if path.suffix else path.name for path in paths}
    return {pattern for path in paths for pattern in (path.name, f"{path.name}-*")}


WIDTH = 79


class Verbatim(str):
    """Source that goes in as it is."""


def spell(value: Any, indent: int = 0, used: int = 0) -> str:
    """`value` as an expression that begins `used` columns after an indent of `indent`."""
    if isinstance(value, Verbatim):
        return value
    if isinstance(value, dict):
        return _bracketed("{", [(f"{spell(k)}: ", v) for k, v in value.items()], "}", indent, used)
    if isinstance(value, list):
        return _bracketed("[", [("", item) for item in value], "]", indent, used)
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    if isinstance(value, str | bytes):
        return _quoted(value)
    return repr(value).replace("e+", "e")


def call(name: str, arguments: Sequence[tuple[str, Any]], indent: int, used: int = 0) -> str:
    """A call, whose arguments each have a prefix: empty, or a keyword and `=`."""
    return _bracketed(f"{name}(", arguments, ")", indent, used)


def _bracketed(
    opening: str, items: Sequence[tuple[str, Any]], closing: str, indent: int, used: int
) -> str:
    inner = indent + 4
    parts = [prefix + spell(value, inner, len(prefix) + 1) for prefix, value in items]
    flat = f"{opening}{', '.join(parts)}{closing}"
    if not parts or (indent + used + len(flat) <= WIDTH and "\n" not in flat):
        return flat
    lines = "".join(f"{' ' * inner}{part},\n" for part in parts)
    return f"{opening}\n{lines}{' ' * indent}{closing}"


def _quoted(text: str | bytes) -> str:
    shown = repr(text)
    prefix, quote, body = shown[: shown.index(shown[-1])], shown[-1], shown[:-1]
    body = body[len(prefix) + 1 :]
    if quote == "'" and '"' not in body:
        return f'{prefix}"{body}"'
    return shown
