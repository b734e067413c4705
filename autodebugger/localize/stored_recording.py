"""A recording and the source that it ran, kept with its run so that it can be stepped through."""

import base64
import json
from array import array
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from autodebugger.codebase.excerpt import shown_lines
from autodebugger.codebase.text import SourceFile
from autodebugger.localize.flow import Flow
from autodebugger.localize.localization import Localization
from autodebugger.localize.statements import Code, Module
from autodebugger.localize.symptom import Symptom
from autodebugger.problem.calls import as_json
from autodebugger.problem.recording import Recording
from autodebugger.support.errors import InputError
from autodebugger.support.redaction import Redactor
from autodebugger.support.userfiles import write_whole

FILE = "recording.json"
FORMAT = 2
MAX_EVENTS = 200_000
MAX_VALUES = 30_000
MAX_TEXT = 300


@dataclass(frozen=True)
class StoredRecording:
    flow: Flow
    symptom: Symptom
    sources: dict[str, list[str]]
    """The lines of each file, as they were when the request ran."""


def store_recording(folder: Path, localization: Localization, redactor: Redactor) -> None:
    """Replace the run's recording. One past the limits is not kept, and neither is a raw value."""
    recording = localization.flow.recording
    if len(recording) > MAX_EVENTS or len(recording.values) > MAX_VALUES:
        return
    ran = {recording.sites[number].file for number in set(recording.site)}
    sites = {number: site for number, site in recording.sites.items() if site.file in ran}
    events = array("i", [0]) * (3 * len(recording))
    for start, column in enumerate((recording.site, recording.call, recording.value)):
        events[start::3] = array("i", column)
    trace = {
        "sites": sites,
        "values": [(v.type, _cut(redactor.text(v.text)), v.address) for v in recording.values],
        "events": base64.b64encode(events).decode(),
        "calls": recording.calls,
        "outgoing": [as_json(call, redactor.text) for call in recording.outgoing],
        "receivers": recording.receivers,
        "errors": recording.errors,
        "marks": [("request", start) for start in recording.starts],
        "hits": {},
        "seconds": {},
        "waiting": 0.0,
        "dropped": {},
    }
    symptom = {
        "summary": redactor.text(localization.symptom.summary),
        "event": localization.symptom_event,
        "wrong": sorted(localization.symptom.wrong),
    }
    sources = {
        file: "\n".join(map(redactor.text, shown_lines(localization.code.module(file).source)))
        for file in sorted(ran)
    }
    document = {"format": FORMAT, "symptom": symptom, "sources": sources, "tape": trace}
    # The investigation does not need the file, so a full disk is no reason to end it here.
    with suppress(OSError):
        write_whole(folder / FILE, json.dumps(document).encode())


def load_recording(path: Path) -> StoredRecording:
    try:
        document: dict[str, Any] = json.loads(path.read_bytes())
        if document["format"] not in (1, FORMAT):  # Format 1 lacks only `outgoing`.
            raise InputError(
                f"The recording {path} has format {document['format']}.", "Upgrade autodebugger."
            )
        code, told = _StoredCode(document["sources"]), document["symptom"]
        seeds = {} if told["event"] is None else {told["event"]: 0.0}
        return StoredRecording(
            Flow(Recording.read(document["tape"]), code),
            Symptom(told["summary"], seeds, wrong=frozenset(told["wrong"])),
            {file: text.split("\n") for file, text in document["sources"].items()},
        )
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(f"The recording {path} cannot be read: {error!r}.") from error


def _cut(text: str) -> str:
    return text if len(text) <= MAX_TEXT else f"{text[: MAX_TEXT - 1]}…"


class _StoredCode(Code):
    def __init__(self, sources: Mapping[str, str]) -> None:
        super().__init__(Path())
        self._stored = {
            file: Module(SourceFile(file, text.encode(errors="replace")))
            for file, text in sources.items()
        }

    def module(self, file: str) -> Module:
        return self._stored[file]
