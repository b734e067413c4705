"""An incident's part of the findings on the terminal."""

from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from autodebugger.console.styles import MARKS, columns, heading, indented, prose
from autodebugger.investigation.result import Incident, feature_field
from autodebugger.journal.events import Event
from autodebugger.support.plaintext import one_line

_MOMENTS_SHOWN = 12
_LONGEST = 300


def show(console: Console, events: Sequence[Event]) -> None:
    """Nothing for a run of another kind."""
    incident: Incident | None = feature_field(events, "incident")
    if not incident:
        return
    if incident.evidence:
        console.print(heading("Evidence"))
        grid = columns(2, gap=1)
        for each in incident.evidence:
            cited = Text(f" ({each.evidence})", "dim")
            grid.add_row(MARKS["passed"], prose(one_line(each.text, 2 * _LONGEST)) + cited)
        console.print(indented(grid))
    if incident.timeline:
        console.print(heading("Timeline", f"{incident.timeline[0].time:%Y-%m-%d}, UTC"))
        grid = columns(2)
        for moment in incident.timeline[:_MOMENTS_SHOWN]:
            when = Text(f"{moment.time:%H:%M:%S}", "dim")
            grid.add_row(when, prose(one_line(moment.text, _LONGEST)))
        if (more := len(incident.timeline) - _MOMENTS_SHOWN) > 0:
            grid.add_row("", Text(f"The report has {more} more.", "dim"))
        console.print(indented(grid))
    if missed := [source for source in incident.sources if source.state != "ok"]:
        console.print(heading("Not read in full"))
        grid = columns(2, gap=1)
        for source in missed:
            said = one_line(f"{source.source}: {source.detail}", _LONGEST)
            grid.add_row(MARKS["warning"], prose(said))
        console.print(indented(grid))
