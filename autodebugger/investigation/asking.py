"""Whether an answer shows the symptom. If it looks fine, the person at the terminal is asked."""

import json
from dataclasses import replace

from autodebugger.journal.facts import Message, ProblemSet, Reproduction
from autodebugger.service.exchange import Expectation, Response
from autodebugger.service.problem_file import store_scenario
from autodebugger.tools import evidence
from autodebugger.tools.dispatch import Answer, call
from autodebugger.tools.recording import Recorded
from autodebugger.tools.requests import send_request
from autodebugger.tools.run import Run

_SHOWN = 1500


def shows_symptom(run: Run, objective: str, recorded: Answer[Recorded]) -> bool:
    shows = recorded.value.shows_symptom
    scenario, response = run.need_scenario(), evidence.study(run).response
    only_slow = scenario.expect.ms is not None and not response.crashed
    if shows and only_slow and not scenario.repro.may_change_data:
        # Recording takes time too, so the time that counts is a plain request's.
        shows = call(run, send_request, recorded.event).value.ms > (scenario.expect.ms or 0)
    if not shows and not scenario.expect.names_the_answer and objective:
        shows = ask_what_is_wrong(run, response, recorded.event)
    if not shows:
        detail = f"{scenario.repro} answers {response}."
        if not scenario.expect.names_the_answer and scenario.expect.ms is None:
            detail += (
                " If that is wrong, give the right answer with --expect-json or --expect-text."
            )
        run.record(Reproduction(status="not_reproduced", detail=detail), [recorded.event])
    return shows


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
