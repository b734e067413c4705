"""A run as one HTML file: the page itself, with the answers that it would ask the API for."""

import base64
import hashlib
import html
import json
import re
from contextlib import suppress
from typing import Any

from autodebugger.codebase.excerpt import shown_lines
from autodebugger.codebase.files import find_file, read_file
from autodebugger.journal.backends import team_stand_ins
from autodebugger.session.runs import redactor_for
from autodebugger.support.errors import InputError
from autodebugger.support.standins import StandIns
from autodebugger.web.archive import Followed
from autodebugger.web.assets import assets
from autodebugger.web.playback import origin, playback, recording_in
from autodebugger.web.plots import plots_of
from autodebugger.web.shapes import RunDetail

MAX_ORIGINS = 2_000
_SIBLING = re.compile(r"""((?:from |import\()")\./([\w-]+\.js")""")


def source_of(run: Followed, file: str) -> list[str]:
    """One of the repo's files as it is now. Secrets files and those outside it are refused."""
    repo, redactor = run.shelf.workspace.repo, redactor_for(run.shelf.settings)
    return [redactor.text(line) for line in shown_lines(read_file(repo, find_file(repo, file)))]


def export_page(run: Followed, state: RunDetail) -> str:
    files = assets()
    still: dict[str, object] = {"question": None, "steerable": False, "queued": (), "probes": {}}
    data: dict[str, Any] = {
        "format": 1,
        "run": state.model_copy(update=still).model_dump(mode="json"),
        "events": [event.model_dump(mode="json") for event in run.events[: state.events]],
        "answers": _answers(run),
    }
    if run.shelf.settings.database_url:
        # A team's journal has stand-ins already, and the recording beside it has not.
        data |= team_stand_ins(run.shelf.workspace).reveal({k: data[k] for k in ("run", "events")})
    data = StandIns().hide(data)
    modules = {
        name: _data_url("text/javascript", _SIBLING.sub(r"\1\2", text))
        for name, text in files.items()
        if name.endswith(".js")
    }
    imports, start = json.dumps({"imports": modules}), 'import "main.js";'
    style = "\n".join(files[name] for name in re.findall(r"([\w-]+\.css)", files["index.html"]))
    policy = (
        f"default-src 'none'; script-src data: {_hash(imports)} {_hash(start)}; "
        f"style-src {_hash(style)}; img-src data:; base-uri 'none'; form-action 'none'"
    )
    licences = "".join(text for name, text in files.items() if name.endswith("LICENSE.txt"))
    parts = {
        "policy": policy,
        "title": html.escape(data["run"]["title"]),
        "icon": _data_url("image/svg+xml", files["icon.svg"]),
        "style": style,
        "data": json.dumps(data).replace("<", "\\u003c"),
        "imports": imports,
        "start": start,
        "licences": html.escape(licences),
    }
    return files["export.html"].format_map(parts)


def _answers(run: Followed) -> dict[str, Any]:
    answers = {"metrics": plots_of(run.events, run.folder).model_dump(mode="json")}
    with suppress(InputError):
        stored = recording_in(run.folder)
        played = playback(stored)
        answers["recording"] = played.model_dump(mode="json")
        events = [value.event for step in played.steps for value in step.values]
        events.sort(key=lambda event: abs(event - (played.symptom_event or 0)))
        for event in events[:MAX_ORIGINS]:
            answers[f"recording/origin/{event}"] = origin(stored, event).model_dump(mode="json")
    return answers


def _data_url(media_type: str, text: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(text.encode()).decode()}"


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
