"""Whether one signal's timing lets it be the cause of another."""

from autodebugger.incident.timeline.results import Alignment, Signal, Timeline
from autodebugger.incident.wording import duration

_SOON = 0.15
"""Of the time that the sources cover, how long a sudden cause may take to show."""
_ROLLOUT_SECONDS = 3600.0
"""How long a commit may take to be deployed, when no log says when it was."""


def align(cause: Signal, effect: Signal, timeline: Timeline) -> Alignment:
    """A cause is unlike before, comes first, comes shortly before, and lasts."""
    if effect.began is None:
        return Alignment(summary=f"{effect.name} has no beginning in these sources.", verdict=None)
    if cause.began is None:
        return Alignment(
            summary=f"It did not change when the trouble began: {cause.text}.", verdict="unchanged"
        )
    lead = (effect.began - cause.began).total_seconds()
    it = "It came" if cause.source == "change" else "It began"
    order = f"{it} {duration(abs(lead))} {'before' if lead >= 0 else 'after'} {effect.label}"

    def verdict(word: str, why: str = "") -> Alignment:
        found = {"summary": f"{order}{why}.", "verdict": word, "lead_seconds": round(lead, 3)}
        return Alignment.model_validate(found)

    # Two hosts' clocks, and a log's and a scraper's, seldom agree to the second.
    slack = timeline.seconds / 100
    if comes_first(effect, cause, slack):
        return verdict("too_late")
    reach = effect.blur + timeline.seconds * _SOON
    if cause.kind == "commit":
        reach += _ROLLOUT_SECONDS
    fills_up = cause.course == "grows" or (cause.source == "metric" and cause.share >= 0.9)
    if lead > reach and not fills_up:
        return verdict("too_early", ", and all was well in between")
    if cause.ended and (until := effect.ended or timeline.end):
        outlasted = (until - cause.ended).total_seconds()
        if outlasted > max((until - effect.began).total_seconds() / 2, cause.blur + effect.blur):
            return verdict("too_short", f", but was over for the last {duration(outlasted)} of it")
    if lead <= min(effect.blur, slack):
        order = f"{it} together with {effect.label}"
    return verdict("fits", "" if cause.source == "change" else ", and lasted with it")


def comes_first(one: Signal, other: Signal, slack: float = 0.0) -> bool:
    """Whether `one` had begun before `other` can have."""
    if one.began is None or other.began is None:
        return False
    return (other.began - one.began).total_seconds() > other.blur + slack
