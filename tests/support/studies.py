"""A small program, recorded in this process and studied as a request would be."""

import ast
import asyncio
import inspect
import json
import textwrap

from autodebugger.localize.localization import Localization
from autodebugger.localize.statements import Code, Place
from autodebugger.problem.capture import Capture
from autodebugger.problem.exchange import Expectation, Request, Response
from autodebugger.problem.recording import Recording
from autodebugger.runtime.recording import trace_buffer
from autodebugger.runtime.recording.instrument import Instrumenter
from autodebugger.runtime.recording.live_recorder import recording
from autodebugger.runtime.values.secrets import Rules

FILE = "program.py"


def answer(program, calls, before_each=lambda: None):
    """Run a program, then each of `calls`. The last result is the body, and an error a 500."""
    names = {}
    try:
        exec(program, names)
        for call in calls:
            before_each()
            result = eval(call, names)
            result = asyncio.run(result) if inspect.iscoroutine(result) else result
        return Response(200, json.dumps(result))
    except Exception:
        return Response(500)


def study_of(folder, source, *calls, expected=...):
    source = textwrap.dedent(source).lstrip("\n")
    (folder / FILE).write_text(source, encoding="utf-8")
    on, tree = trace_buffer.TraceBuffer(Rules()), ast.parse(source)
    Instrumenter(FILE).module(tree)
    trace_buffer.install_hooks()
    on.mark("import")
    with recording(on):
        response = answer(compile(tree, FILE, "exec"), calls, lambda: on.mark("request"))
    taken = Recording.read(json.loads(json.dumps(on.dump(raw=True))))
    expect = Expectation() if expected is ... else Expectation(200, json.dumps(expected))
    return Localization(Capture(Request("GET", "/"), response, taken, 0), Code(folder), expect)


def place_of(localization, text):
    """The first line of the program that holds `text`."""
    lines = localization.code.module(FILE).source.lines
    return Place(FILE, next(number for number, line in enumerate(lines, 1) if text in line))
