"""Asking the person at the terminal what is wrong in an answer that looks fine."""

import json
from dataclasses import replace

from autodebugger.journal.facts import Message, ProblemSet
from autodebugger.service.exchange import Expectation, Response
from autodebugger.service.problem_file import store_scenario
from autodebugger.tools.run import Run

_SHOWN = 1500


def ask_what_is_wrong(run: Run, response: Response, parent: str) -> bool:
    """Make the reply the run's right answer. Returns whether the response now misses it."""
    if run.user.ask is None or run.user.yes:
        return False
    question = run.redactor.text(
        f"The service answers {response.status}: {response.text[:_SHOWN]}\n"
        "What should it be? Give `field = value`, the whole JSON, a status, or a part of the text:"
    )
    reply = run.user.ask(question).strip()
    asked = run.record(Message(role="assistant", text=question), [parent])
    told = run.record(Message(role="user", text=reply), [asked.id])
    if not reply:
        return False
    run.scenario = replace(run.need_scenario(), expect=expectation_from(reply, response))
    stored = store_scenario(run.scenario, run.redactor)
    run.record(ProblemSet(url=run.url or "", problem=stored), [told.id])
    return not run.scenario.expect.met_by(response)


def expectation_from(reply: str, response: Response) -> Expectation:
    body, given = response.content(), Response(200, reply).content()
    if isinstance(given, dict | list):
        return Expectation(response.status, json.dumps(given))
    if isinstance(given, int) and 100 <= given < 600 and not isinstance(body, int):
        return Expectation(given)
    path, equals, value = (part.strip() for part in reply.partition("="))
    if equals and _set(
        body, path.replace("[", ".").replace("]", "").split("."), Response(200, value).content()
    ):
        return Expectation(response.status, json.dumps(body))
    return Expectation(response.status, text=reply)


def _set(data: object, path: list[str], value: object) -> bool:
    """Put `value` at a path that exists, such as `rooms.0.price`."""
    name, *rest = path
    if isinstance(data, list) and name.isdecimal() and int(name) < len(data):
        if rest:
            return _set(data[int(name)], rest, value)
        data[int(name)] = value
        return True
    if isinstance(data, dict) and name in data:
        if rest:
            return _set(data[name], rest, value)
        data[name] = value
        return True
    return False
