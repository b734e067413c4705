"""The demo's incidents really happen, and each ends in its cause."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from autodebugger.incident.demo import staging
from autodebugger.incident.scope import open_incident
from autodebugger.settings import Settings
from tests.support.outages import diagnosed, opened_run, rejected
from tests.support.postgres import new_database
from tests.support.repos import git

pytestmark = pytest.mark.slow

NAMES = ("log_spike", "performance", "slow_query", "bad_config", "healthy")


@pytest.fixture(scope="module")
def stages(tmp_path_factory):
    """They mostly wait, so they are staged together."""
    repos = {name: tmp_path_factory.mktemp(name).resolve() for name in NAMES}
    with ExitStack() as stack, ThreadPoolExecutor(len(NAMES)) as pool:
        staged = pool.map(lambda name: stack.enter_context(staging(name, repos[name])), NAMES)
        yield {name: (repos[name], each) for name, each in zip(NAMES, staged, strict=True)}


def diagnose(repo, staged):
    opened = open_incident(repo, files=staged.files, documents=staged.documents)
    session = opened_run(repo, staged.text, opened, Settings(**staged.settings))
    result = diagnosed(session)
    tools = {event.id: event.payload.get("tool") for event in session.run.journal.events}
    return result, [tools[each.evidence] for each in result.incident.evidence]


def subject(repo, result):
    return git(repo, "log", "-1", "--format=%s", result.incident.commit)


def test_a_pool_runs_dry_and_the_deploy_before_it_is_innocent(stages):
    result, tools = diagnose(*stages["log_spike"])

    assert (result.root_cause.kind, result.incident.commit) == ("pool-exhausted", None)
    assert {"analyze_log_patterns", "analyze_trends", "line_up"} <= set(tools)
    assert "Reword the answer" in rejected(result)


def test_memory_leaks_and_the_runbook_s_guess_is_wrong(stages):
    result, tools = diagnose(*stages["performance"])

    assert result.root_cause.kind == "memory-leak"
    assert "analyze_trends" in tools
    assert "recommendations feed is down" in rejected(result)


def test_the_deploy_before_the_last_lost_an_index(stages):
    repo, staged = stages["slow_query"]
    result, tools = diagnose(repo, staged)

    assert result.root_cause.kind == "missing-index"
    assert subject(repo, result) == "Add discounts to items"
    assert tools.count("run_db_explain") == 2
    assert "Reword the answer" in rejected(result)


def test_an_address_hangs_and_the_dependency_is_not_down(stages):
    repo, staged = stages["bad_config"]
    result, tools = diagnose(repo, staged)

    assert (result.root_cause.kind, result.root_cause.file) == ("bad-config", "config.ini")
    assert subject(repo, result) == "Route outgoing calls through the gateway"
    assert tools.count("http_get") == 2
    assert "The dependency itself is down" in rejected(result)


def test_the_healthy_service_ends_in_no_cause(stages):
    assert diagnose(*stages["healthy"])[0].root_cause is None


def test_on_postgresql_two_real_plans_settle_the_slow_query(tmp_path):
    databases = [new_database(), new_database()]
    with staging("slow_query", tmp_path, databases=databases) as staged:
        opened = open_incident(tmp_path, files=staged.files)
        session = opened_run(tmp_path, staged.text, opened, Settings(**staged.settings))
        result = diagnosed(session)

    plans = [session.run.journal.value(each.evidence) for each in result.incident.evidence]
    now, before = (plan["text"] for plan in plans if plan.get("engine") == "postgresql")
    assert "Seq Scan on items" in now
    assert "items_by_order" in before
    assert "`items_by_order`: that index is missing in production" in result.root_cause.summary
