"""Where a recorded request's statements and values go, and the hooks that put them there.

An event is three integers: its site in the source, the call that it happened in, and its value.
A value is formatted when it is seen, and only immutable ones of the service's are kept alive.
"""

from __future__ import annotations

import base64
import builtins
import re
import sys
from array import array
from collections import defaultdict
from collections.abc import Iterator
from contextvars import ContextVar
from itertools import repeat
from operator import is_
from time import perf_counter
from types import CodeType, FrameType
from typing import Any, Callable, NamedTuple

from ..rewrite.heap import RUNTIME
from ..values.safe_repr import parts_of, safe_repr
from ..values.secrets import MARK, Rules

FORMAT = 1
MAX_EVENTS = 2_000_000
"""Past this many events, a site keeps only its first `RARE_HITS`."""
MAX_IMPORT_EVENTS = 20_000
RARE_HITS = 50
MAX_VALUES = 400_000
MAX_TEXT = 2000
MAX_CHARACTERS = 64_000_000
"""Of all the values together."""
LIVE_SECONDS = 0.3
"""How much a recording may slow a request in the live service, where others may wait for it."""
LIVE_CHARACTERS = 4_000_000
LAST_EVENTS = 2000
"""What the calls that are under way may still report once that time is spent."""

ON, ENTER, VALUE, INNER, RESULT, ERROR = (
    f"__autodebugger_{name}__" for name in ("on", "enter", "value", "inner", "result", "error")
)
PASSED_IN = -2
"""The link of a lambda's parameter."""

_TYPE_NAME = type.__dict__["__name__"].__get__
_CONTAINERS = frozenset(map(id, (list, tuple, dict, set, bytes)))
_REMEMBERED_OBJECTS = 64
_SHORTEST_SECRET = 6
_SOUGHT_SECRETS = 200
_NUMBER = re.compile(r"(?<![\w.-])\d{4,}(?![\w.-])")
_LONGEST_GAP = 10e-6
"""Between two events, this much time is put down to the hooks, and the rest to the service."""
_LARGEST_CHARGE = 0.02
"""A collection of the service's garbage may fall inside a hook. It is not the recording's fault."""


class Site(NamedTuple):
    """A place in the source that reports. Columns count UTF-8 bytes, as in `ast`."""

    kind: str
    file: str
    line: int
    column: int
    end_line: int
    end_column: int
    name: str
    function: str
    owner: int
    """The `enter` site of the function that holds it."""
    link: int
    """For a loop variable, the `each` site that it comes from."""
    label: str


class Sites:
    """Numbers each site once. A number stays good, since rewritten closures outlive a recording.

    They are packed in arrays: as objects, they would take 60 MB for a megabyte of source, and the
    service's allocator would keep most of that for good.
    """

    _WIDTH = len(Site._fields)
    _OWNER = Site._fields.index("owner")

    def __init__(self) -> None:
        self._rows = array("i")
        """For each site, the position of each of its fields in `_fields`."""
        self._fields: list[Any] = []
        self._positions: dict[Any, int] = {}
        self._table = array("i", [-1]) * 1024
        """A hash table of the numbers, with linear probing."""

    def __len__(self) -> int:
        return len(self._rows) // self._WIDTH

    def __getitem__(self, number: int) -> Site:
        return Site._make(map(self._fields.__getitem__, self._row(number)))

    def owner_of(self, number: int) -> int:
        owner: int = self._fields[self._rows[number * self._WIDTH + self._OWNER]]
        return owner

    def number(self, site: Site) -> int:
        for field in site:
            if field not in self._positions:
                self._positions[field] = len(self._fields)
                self._fields.append(field)
        row = array("i", map(self._positions.__getitem__, site))
        slot = self._slot(row)
        if (number := self._table[slot]) < 0:
            number = self._table[slot] = len(self)
            self._rows += row
            if 2 * number > len(self._table):
                self._table = array("i", [-1]) * (4 * len(self._table))
                for known in range(number + 1):
                    self._table[self._slot(self._row(known))] = known
        return number

    def _row(self, number: int) -> array[int]:
        return self._rows[number * self._WIDTH : (number + 1) * self._WIDTH]

    def _slot(self, row: array[int]) -> int:
        table = self._table
        slot = hash(row.tobytes()) % len(table)
        while table[slot] >= 0 and self._row(table[slot]) != row:
            slot = (slot + 1) % len(table)
        return slot


SITES = Sites()


class TraceBuffer:
    """One recording. Threads and tasks of the request may write to it at once."""

    def __init__(self, rules: Rules, outline: bool = False) -> None:
        """With `outline`, of an object only its type is kept, and whether it is empty."""
        self._outline = outline
        self.rules = rules
        self.open = True
        self.cut_short = False
        self.events = array("i")
        self.marks: list[tuple[str, int]] = []
        self.requests = 0
        self.outgoing: Any = None
        """The log of `edges`. It goes on past the time for statements, since a replay needs it."""
        self._values: dict[Any, int] = {None: 0}
        self._recent: dict[int, tuple[list[Any], str]] = {}
        self._calls: list[tuple[int, int]] = []
        self._frames: dict[int, tuple[int, CodeType]] = {}
        self._latest: dict[int, int] = {}
        self._receivers: dict[int, int] = {}
        self._errors: dict[int, tuple[int, str]] = {}
        self._hits: defaultdict[int, int] = defaultdict(int)
        self._spent: defaultdict[int, float] = defaultdict(float)
        self._room = MAX_CHARACTERS
        self._limit = MAX_EVENTS
        self._cost, self._seconds = 0.0, float("inf")
        self._dropped = {"events": 0, "events of the import": 0, "values": 0}
        self._clock = perf_counter()

    def mark(self, label: str) -> None:
        """Say that what follows belongs to `label`, such as an import or a request."""
        self.marks.append((label, len(self.events) // 3))
        self.requests += label == "request"
        self._spent.clear()
        self._hits.clear()
        self._limit = MAX_IMPORT_EVENTS if label == "import" else MAX_EVENTS
        self._clock = perf_counter()

    def add(self, site: int, call: int, value: Any) -> int:
        """Append an event, and return its number; -1 when it was dropped."""
        began = perf_counter()
        gap = began - self._clock
        self._spent[site] += gap
        hits = self._hits[site] = self._hits[site] + 1
        number = len(self.events) // 3
        if number >= self._limit and hits > RARE_HITS:
            self._dropped["events" if self._limit == MAX_EVENTS else "events of the import"] += 1
            number = -1
        else:
            self.events.extend((site, call, 0 if value is None else self._number(value)))
        self._clock = now = perf_counter()
        own = now - began
        self._cost += (gap if gap < _LONGEST_GAP else _LONGEST_GAP) + (
            own if own < _LARGEST_CHARGE else _LARGEST_CHARGE
        )
        if self._cost > self._seconds:
            self._out_of_time(site, gap)
        return number

    def _out_of_time(self, site: int, gap: float) -> None:
        """Only a buffer with a budget gets here."""

    def _number(self, value: Any) -> int:
        kind = type(value)
        key: tuple[Any, ...]
        if kind is bool or kind is float or (kind is int and value.bit_length() < 256):
            key = (kind.__name__, value)
        elif kind is str:
            key = ("str", value if len(value) <= MAX_TEXT else value[:MAX_TEXT] + "…")
        elif self._outline and not (id(kind) in _CONTAINERS and not value):
            key = (_TYPE_NAME(kind), "", 0)
        else:
            text = safe_repr(value, self.rules) if id(kind) in _CONTAINERS else self._text(value)
            key = (_TYPE_NAME(kind), text, id(value))
        values = self._values
        if (known := values.get(key)) is not None:
            return known
        size = len(key[1]) if type(key[1]) is str else 0
        if len(values) < MAX_VALUES and size <= self._room:
            self._room -= size
        else:
            self._dropped["values"] += 1
            key = (key[0], f"<{key[0]}, not kept>", 0)
        return values.setdefault(key, len(values))

    def _text(self, value: Any) -> str:
        """An object is often seen again unchanged, as a model's instance and its manager are."""
        parts: list[Any] = []
        try:
            small = parts_of(value, parts)
        except RuntimeError:  # Another thread has resized it.
            small = False
        if not small or len(parts) == 1:
            return safe_repr(value, self.rules)
        known, text = self._recent.get(id(value), ((), ""))
        if len(known) != len(parts) or not all(map(is_, known, parts)):
            if len(self._recent) >= _REMEMBERED_OBJECTS:
                self._recent.clear()
            text = safe_repr(value, self.rules)
            self._recent[id(value)] = parts, text
        return text

    def functions_around(self, call: int) -> Iterator[Site]:
        """The `enter` sites of a call and of its callers."""
        while call >= 0:
            site, call = self._calls[call]
            yield SITES[site]

    def call_of(self, frame: FrameType | None, owner: int = -1) -> int:
        """The nearest recorded call at or above `frame`; with `owner`, of that function only."""
        while frame is not None:
            call, code = self._frames.get(id(frame), (-1, None))
            if code is frame.f_code and (owner < 0 or owner == self._calls[call][0]):
                return call
            frame = frame.f_back
        return self._latest.get(owner, -1)

    def enter(self, site: int, frame: FrameType) -> None:
        call = self._latest.get(site, -1)
        if len(self.events) // 3 < self._limit or self._hits[site] < RARE_HITS:
            entry = (site, self.call_of(frame.f_back))
            self._calls.append(entry)
            call = len(self._calls) - 1
            while self._calls[call] is not entry:  # Another thread came in between.
                call -= 1
        self._frames[id(frame)] = call, frame.f_code
        self._latest[site] = call
        self.add(site, call, None)

    def result(self, site: int, frame: FrameType, value: Any) -> None:
        event = self.add(site, self.call_of(frame), value)
        self._receivers[event] = self.call_of(frame.f_back)

    def error(self, site: int, frame: FrameType) -> None:
        _, error, trace = sys.exc_info()
        if trace is None or isinstance(error, GeneratorExit):
            return
        line = trace.tb_lineno
        innermost = trace
        while trace := trace.tb_next:
            if not trace.tb_frame.f_code.co_filename.startswith(RUNTIME):
                innermost = trace
        code = innermost.tb_frame.f_code
        event = self.add(site, self.call_of(frame), error)
        self._errors[event] = line, f"{code.co_filename}:{innermost.tb_lineno} in {code.co_name}"

    def dump(self, raw: bool = False) -> dict[str, Any]:
        """Close the tape and return it as JSON data. `raw` adds plain values unredacted."""
        self.open = False
        events = self.events[:]
        used = set(events[::3])
        used.update(site for site, _ in self._calls)
        log = self.outgoing
        if log:
            log.settle()
        values, scrub = self._shown(events, used, raw)
        outgoing = log.dump(scrub) if log else []
        return {
            "format": FORMAT,
            "sites": {number: SITES[number][:-1] for number in used},
            "events": base64.b64encode(events.tobytes()).decode(),
            "values": values,
            "outgoing": outgoing,
            "handling": log.handling().dump(scrub) if log else {},
            "calls": self._calls[:],
            "receivers": dict(self._receivers),
            "errors": dict(self._errors),
            "marks": self.marks,
            "hits": dict(self._hits),
            "seconds": {s: round(t, 6) for s, t in dict(self._spent).items() if t > 1e-4},
            "waiting": perf_counter() - self._clock,
            "dropped": {**self._dropped, "SQL, Redis and HTTP calls": log.dropped if log else 0},
            "unhooked": dict(log.unhooked) if log else {},
            "cut_short": self.cut_short,
        }

    def erase(self) -> None:
        """Free the memory. A task or a connection that copied the context keeps the tape alive."""
        self.open = False
        log, self.outgoing = self.outgoing, None
        if log:
            log.close()
        del self.events[:]
        self._recent.clear()
        for part in (self._values, self._calls, self._frames, self._receivers, self._errors):
            part.clear()

    def _shown(
        self, events: array[int], used: set[int], raw: bool
    ) -> tuple[list[list[Any]], Callable[[str], str]]:
        """Format the values. One seen under a secret name is hidden wherever else it turns up.

        The second result hides those in any other text.
        """
        keys = list(self._values)
        names = {n: self._secret_names(SITES[n]) for n in used}
        seen = {(s, v) for s, v in zip(events[::3], events[2::3]) if names[s] and v}
        hidden = {
            v
            for s, v in seen
            if keys[v][0] in ("str", "bytes", "int")
            and any(self.rules.hides(name, keys[v][1]) for name in names[s])
        }
        secrets = {keys[v][1] for v in hidden if keys[v][0] == "str"}
        log = self.outgoing
        numbers = set(log.secret_numbers) if log else set()
        hidden.update(
            n for n, key in enumerate(keys) if n and key[0] == "int" and key[1] in numbers
        )
        scrub = _scrubber((secrets, set(log.secrets) if log else set()), numbers)
        shown: list[list[Any]] = [["NoneType", "None", 0]]
        for number, (kind, value, *identity) in enumerate(keys[1:], 1):
            if number in hidden and len(str(value)) > 3:
                text = MARK
            elif identity:
                text = scrub(value)
            else:
                text = safe_repr(scrub(value) if kind == "str" else value, self.rules)
            shown.append([kind, text, *(identity or [0]), *[value] * (raw and not identity)])
        return shown, scrub

    def _secret_names(self, site: Site) -> list[str]:
        names = (site.label,) if site.kind in ("call", "method") else (site.label, site.name)
        return [name for name in names if name and self.rules.is_secret(name)]


def _scrubber(groups: tuple[set[str], ...], numbers: set[int]) -> Callable[[str], str]:
    """Hides the longest secrets of each group wherever they are, and the numbers as whole words."""
    longest = [s for group in groups for s in sorted(group, key=len)[-_SOUGHT_SECRETS:]]
    sought = sorted((s for s in longest if len(s) >= _SHORTEST_SECRET), key=len, reverse=True)
    known, digits = re.compile("|".join(map(re.escape, sought))), set(map(str, numbers))

    def scrub(text: str) -> str:
        text = known.sub(MARK, text) if sought else text
        return _NUMBER.sub(lambda m: MARK if m[0] in digits else m[0], text) if digits else text

    return scrub


class LiveTraceBuffer(TraceBuffer):
    """A tape with a budget of time.

    Once that is spent, new calls and further rounds of a loop run their own code. The calls under
    way report their remaining statements, which shows how the request ends or where it hangs.
    """

    def __init__(
        self,
        rules: Rules,
        outline: bool = False,
        seconds: float = LIVE_SECONDS,
        characters: int = LIVE_CHARACTERS,
    ) -> None:
        super().__init__(rules, outline)
        self._room = characters
        self._seconds = seconds
        self._winding_down = False
        self._events_left = LAST_EVENTS
        self._last_site = -1

    def mark(self, label: str) -> None:
        """Each import or request has the whole budget."""
        super().mark(label)
        if self._winding_down:
            self.open = True
            install_hooks()
        self._cost, self._winding_down, self._events_left = 0.0, False, LAST_EVENTS

    def dump(self, raw: bool = False) -> dict[str, Any]:
        """A request that no longer reports may be busy, so its silence does not count as a wait."""
        return {**super().dump(raw), **({"waiting": 0.0} if self._winding_down else {})}

    def _out_of_time(self, site: int, gap: float) -> None:
        if not self._winding_down:
            self.cut_short = self._winding_down = True
            vars(builtins).update({ON: _NEVER, INNER: _PASS_ON})
        else:
            if SITES[site].kind == "line":  # What ran unseen belongs to the statement before.
                self._spent[site] -= gap
                self._spent[self._last_site] += gap
            self._events_left -= 1
            if self._events_left < 0:
                vars(builtins).update({VALUE: _PASS_ON, RESULT: _PASS_ON})
                self.open = False
        self._last_site = site


current: ContextVar[TraceBuffer | None] = ContextVar("autodebugger_tape", default=None)
_buffer = current.get
_caller = sys._getframe
# Stand-ins for the hooks. They are written in C, which makes them several times cheaper to call.
_NEVER = repeat(None).__next__
_PASS_ON = dict[int, Any]().get

# A fault of ours, even a lack of stack or memory, costs an event and never reaches the request.


def _value(site: int, value: Any) -> Any:
    trace = _buffer()
    if trace is not None and trace.open:
        try:
            trace.add(site, trace.call_of(_caller(1)), value)
        except Exception:
            return value
    return value


def _inner(site: int, value: Any) -> Any:
    trace = _buffer()
    if trace is not None and trace.open:
        try:
            trace.add(site, trace.call_of(_caller(1), SITES.owner_of(site)), value)
        except Exception:
            return value
    return value


def _result(site: int, value: Any) -> Any:
    trace = _buffer()
    if trace is not None and trace.open:
        try:
            trace.result(site, _caller(1), value)
        except Exception:
            return value
    return value


def _frame_hook(method: Any) -> Any:
    def hook(site: int) -> None:
        trace = _buffer()
        if trace is not None and trace.open:
            try:
                method(trace, site, _caller(1))
            except Exception:
                return

    return hook


def install_hooks() -> None:
    """The hooks stay for good: a closure made in a recorded request may outlive it."""
    enter, error = _frame_hook(TraceBuffer.enter), _frame_hook(TraceBuffer.error)
    vars(builtins).update(
        {ON: _buffer, ENTER: enter, VALUE: _value, INNER: _inner, RESULT: _result, ERROR: error}
    )
