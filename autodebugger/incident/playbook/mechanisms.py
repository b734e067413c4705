"""Tests of how a cause works, beyond when it began: a plan, an address, a growth, a gauge."""

from collections.abc import Callable
from dataclasses import dataclass

from autodebugger.incident.diagnostics.databases import QueryPlan
from autodebugger.incident.diagnostics.http_get import is_configured
from autodebugger.incident.playbook import failure_modes
from autodebugger.incident.playbook.leads import Lead
from autodebugger.incident.playbook.tester import FAIR, STRONG, HypothesisTester
from autodebugger.journal.facts.protocol import Check

_PATIENCE = 2.0
"""The seconds in which a healthy dependency answers."""
_OTHER_DATABASES = 2


@dataclass(frozen=True)
class Mechanism:
    """What the tests add to a lead's statement."""

    text: str = ""
    kind: str = ""
    names: tuple[str, ...] = ()
    immediate: str = ""


def test_mechanism(tester: HypothesisTester, hypothesis: str, lead: Lead) -> Mechanism:
    tests: dict[str, Callable[[HypothesisTester, str, Lead], Mechanism]] = {
        "plan": _plans,
        "address": _address,
        "growth": _growth,
    }
    return tests.get(lead.failure.test, _gauge)(tester, hypothesis, lead)


def _plans(tester: HypothesisTester, hypothesis: str, lead: Lead) -> Mechanism:
    """The query reads a whole table, which it does not in a database that still has the index."""
    sql = failure_modes.sql_in(lead.signal.example)
    names = sorted(
        tester.session.run.settings.databases, key=lambda name: "prod" not in name.lower()
    )
    if not (sql and names):
        return Mechanism()
    scans_all = Check(path="scans.*.kind", op="equals", value="full")
    here = tester.test(
        hypothesis,
        f"Does the query read a whole table in {names[0]}?",
        "run_db_explain",
        {"query": sql, "database": names[0]},
        scans_all,
    )
    if not here.supports:
        return Mechanism()
    scanned = [
        scan.table for scan in QueryPlan.model_validate(here.output).scans if scan.kind == "full"
    ]
    told = f"In {names[0]}, its plan is a full scan of `{'`, `'.join(scanned)}`"
    tester.cite(hypothesis, f"{told}.", here.result)
    for name in names[1 : 1 + _OTHER_DATABASES]:
        there = tester.test(
            hypothesis,
            f"Does the same query use an index there in {name}?",
            "run_db_explain",
            {"query": sql, "database": name},
            scans_all.opposite(),
            weight=STRONG,
            decisive=False,
        )
        scans = QueryPlan.model_validate(there.output).scans if there.output else ()
        if used := next((s for s in scans if s.table in scanned and s.kind == "index"), None):
            theirs = f"reads `{used.table}` by the index `{used.index}`"
            tester.cite(hypothesis, f"In {name}, the same query {theirs}.", there.result)
            has_it = str(used.index) in str(here.output["indexes"])
            state = "is not used" if has_it else "is missing"
            return Mechanism(
                f"{told}, while {name} {theirs}: that index {state} in {names[0]}.",
                "slow-query" if has_it else "missing-index",
                (str(used.index),),
                "Refresh the table's statistics." if has_it else f"Create `{used.index}` again.",
            )
    return Mechanism(
        f"{told}: no index serves it.",
        "missing-index",
        immediate=f"Index the columns by which it looks up `{scanned[0]}`.",
    )


def _address(tester: HypothesisTester, hypothesis: str, lead: Lead) -> Mechanism:
    address = failure_modes.address_in(lead.signal.example)
    if not (url := askable(tester, address)) or lead.signal.ended:
        return Mechanism()
    asked = tester.test(
        hypothesis,
        f"Does {address} fail to answer now?",
        "http_get",
        {"url": url, "timeout": _PATIENCE},
        Check(path="status", op="missing"),
        # It may have recovered, or may fail only from the service's own network.
        decisive=False,
    )
    if not asked.supports:
        return Mechanism()
    failure = asked.output["failure"]
    how = f"hangs: it gave no answer in {_PATIENCE:g} s" if failure == "timeout" else "fails"
    told = f"Asked now, {address} {how} ({failure})."
    tester.cite(hypothesis, told, asked.result)
    return Mechanism(told)


def answers_elsewhere(tester: HypothesisTester, hypothesis: str, old_line: str) -> str:
    """Whether the address that a change replaced still answers, which clears the dependency."""
    address = failure_modes.address_in(old_line)
    if not (url := askable(tester, address)):
        return ""
    down = f"The dependency itself is down, also at its old address {address}."
    asked = tester.test(
        hypothesis,
        f"Does the old address {address} answer?",
        "http_get",
        {"url": url, "timeout": 5 * _PATIENCE},
        Check(path="status", op="exists"),
        weight=STRONG,
        alternative=tester.propose(down, 0.3, kind="dependency-down"),
    )
    if not asked.supports:
        return ""
    told = f"The old address {address} still answers, in {asked.output['ms']:.0f} ms."
    tester.cite(hypothesis, told, asked.result)
    return told


def askable(tester: HypothesisTester, address: str) -> str:
    """Only the root of a host that the settings name: a log must not choose what is called."""
    url = f"{address}/"
    hosts = tester.session.run.settings.http_hosts
    return url if url.startswith("http") and is_configured(url, hosts) else ""


def _growth(tester: HypothesisTester, hypothesis: str, lead: Lead) -> Mechanism:
    """A cache that warms up levels off, and a leak does not."""
    began, end = lead.signal.began, tester.timeline.end
    if not (began and end):
        return Mechanism()
    later = {"since": (began + (end - began) / 3).isoformat(), "until": end.isoformat()}
    grows = tester.test(
        hypothesis,
        "Does it still grow after the first third of that time?",
        "analyze_trends",
        {"metric": lead.signal.kind, **later},
        Check(path="leaking", op="above", value=0),
        weight=STRONG if lead.signal == tester.symptom.signal else FAIR,
        decisive=False,
    )
    if grows.supports:
        tester.cite(hypothesis, "It has not levelled off, as a cache would.", grows.result)
    return Mechanism()


def _gauge(tester: HypothesisTester, hypothesis: str, lead: Lead) -> Mechanism:
    """The metric of what the log says has run out rose first."""
    if not (gauge := lead.gauge):
        return Mechanism()
    rose = tester.line_up(
        hypothesis,
        f"Had {gauge.name} risen by then?",
        gauge,
        lead.signal,
        Check(path="verdict", op="equals", value="fits"),
        decisive=False,
    )
    if not rose.supports:
        return Mechanism()
    told = f"{gauge.name} {gauge.text}."
    tester.cite(hypothesis, told, gauge.evidence)
    traffic = [signal for signal in tester.timeline.signals if signal.kind == "traffic"]
    calm = traffic and all(signal.ended or signal.course != "rose" for signal in traffic)
    if calm and gauge.kind in ("connections", "files") and not gauge.ended:
        told += f" It stays there at ordinary traffic, as it would if {gauge.kind} leaked."
    return Mechanism(told)
