"""The commit of a fix: its branch name, and a message with the cause, evidence and checks."""

import re
import textwrap

from autodebugger.journal.facts import Link, Verdict
from autodebugger.journal.findings import Findings
from autodebugger.plaintext import one_line

WIDTH = 72
_MOST_LINKS = 8


def branch_name(found: Findings) -> str:
    words = re.findall(r"[a-z0-9]+", _topic(found).lower())
    return f"autodebugger/{'-'.join(words[:6])[:48].rstrip('-') or found.run_id}"


def commit_message(found: Findings, verdict: Verdict | None) -> str:
    """Made of journalled facts alone, which are redacted. No `verdict` means it was not run."""
    outcome = verdict.outcome if verdict and verdict.outcome != "rejected" else "unverified"
    verb = {"fixed": "Fix", "proposed": "Proposed fix", "unverified": "Unverified fix"}[outcome]
    subject = textwrap.shorten(f"{verb}: {_topic(found)}", WIDTH, placeholder="…")
    parts = [subject.rstrip(".")]
    if subject.endswith("…"):
        parts.append(_wrapped(_topic(found)))
    if cause := found.cause:
        parts.append(_wrapped(f"Cause ({cause.file}:{cause.line}): {cause.summary}"))
        links = cause.chain
        if len(links) > _MOST_LINKS:
            links = (*links[: _MOST_LINKS - 1], links[-1])
        if links:
            parts.append("\n".join(["Evidence:", *(_bullet(_step(link)) for link in links)]))
        if cause.model_words:
            parts.append(_wrapped(f"The model's words, unchecked: {cause.model_words}"))
    if outcome != "fixed":
        why = verdict.reason if verdict else "The verifier never ran."
        parts.append(_wrapped(f"This patch is {outcome}, not a proven fix. {why}"))
    if verdict:
        firsts = ((rung, rung.detail.partition("\n")[0]) for rung in verdict.checks)
        checks = (f"{rung.name}: {rung.result}. {detail}" for rung, detail in firsts)
        parts.append("\n".join(["Checks:", *map(_bullet, checks)]))
    parts.append(f"Autodebugger-Outcome: {outcome}\nAutodebugger-Run: {found.run_id}")
    return "\n\n".join(parts).replace(f"{found.started.repo}/" if found.started.repo else "\0", "")


def _step(link: Link) -> str:
    seen = "; ".join(filter(None, (link.seen, link.note)))
    return f"{link.file}:{link.line}: {seen or link.source}"


def _topic(found: Findings) -> str:
    return one_line(found.title, 500) or "the failing request"


def _wrapped(text: str, first: str = "", rest: str = "") -> str:
    return textwrap.fill(
        one_line(text, 1000),
        WIDTH,
        initial_indent=first,
        subsequent_indent=rest,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _bullet(text: str) -> str:
    return _wrapped(text, "- ", "  ")
