"""The names that people script against, each used from outside the repo that it works on."""

import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest

from autodebugger.console.prompt.commands import COMMANDS
from autodebugger.jobs.pastruns import find_run
from autodebugger.journal.facts import ToolCall
from autodebugger.journal.log import facts
from autodebugger.settings import load_settings
from tests.support.attaching import needs_ptrace
from tests.support.command import command
from tests.support.door import APP, MIRROR, SERVER, door_service
from tests.support.echo import echo_service
from tests.support.repos import git, make_repo
from tests.support.servers import AUTODEBUGGER, free_port, serve, wait_for

pytestmark = pytest.mark.slow

FOLDERS = {
    "AD_PROBES_PATH": "my probes",
    "AD_SNAPSHOT_PATH": "my snapshots",
    "AD_RESULT_PATH": "my results",
    "AD_SYMBOL_PATH": "my symbols.json",
}


@pytest.fixture(scope="module")
def door(tmp_path_factory):
    """A service whose folders are all moved, and a way to run commands on it from elsewhere."""
    top = tmp_path_factory.mktemp("contract").resolve()
    repo = make_repo(top / "door", {"app.py": APP})
    git(top, "init", "--quiet", "--bare", "remote.git")
    git(repo, "remote", "add", "origin", str(top / "remote.git"))
    git(repo, "push", "origin", "main")
    env = {name: str(top / folder) for name, folder in FOLDERS.items()}
    env["AD_MODEL"] = "nobody/none-such"

    def answer(*words):
        done = command(*words, "--repo", repo, "--format", "json", cwd=top, env=env)
        assert done.stdout, done.stderr
        document = json.loads(done.stdout)
        is_a_job = words[0] in ("debug", "resume", "incident")
        assert done.returncode == (is_a_job and document["outcome"] != "fixed"), done.stderr
        return document

    launch = [*AUTODEBUGGER, "run", "--repo", repo, "--", *SERVER]
    with serve(repo, launch, runtime=False, env=env) as server:
        yield SimpleNamespace(top=top, repo=repo, url=server.url, env=env, answer=answer)


@pytest.fixture
def result(door, no_regression_test):
    """Of one `debug`, made at the first use: the settings of a module's fixture are not clean."""
    if not hasattr(door, "result"):
        flags = ["--curl", f"curl '{door.url}/?18' -H 'Accept: */*'", "--objective", "18 is adult"]
        flags += ["--expect-status=200", '--expect-json={"adult": true}', "--suspect=is_adult"]
        flags += ["--passing=/?17", "--passing=/?19", "--model=none", "--budget=600", "--yes"]
        flags += ["--replica-env=DOOR=lent", f"--replica-allow=127.0.0.1:{free_port()}"]
        door.result = door.answer("debug", *flags, "--replica-unconfined", "--repeat=2", "--push")
    return door.result


def test_the_result_has_every_field_and_its_files_are_where_the_variables_say(door, result):
    assert re.fullmatch(r"\d{6}-\d{6}-\w{4}", result["run"])
    assert (result["format"], result["outcome"]) in [(1, "fixed"), (1, "proposed")]
    assert result["reproduction_status"] == "confirmed"
    assert result["root_cause"].keys() >= {"summary", "file", "line", "confidence"}
    assert result["suspects"][0].keys() >= {"file", "function", "line", "score"}
    assert result["hypotheses"][0].keys() >= {"id", "statement", "state", "probability"}
    assert result["fix"].keys() >= {"diff", "branch", "commit", "checks"}
    assert result["fix"]["checks"][0].keys() >= {"name", "result", "detail"}
    results = door.top / "my results"
    assert Path(result["report"]) == results / result["run"] / "report.md"
    assert Path(result["transcript"]) in results.glob("Playbook-none-??????-??????.txt")
    assert not (door.repo / ".autodebugger" / "results").exists()


def test_the_flags_reach_the_run(door, result):
    fix = result["fix"]
    assert git(door.top / "remote.git", "rev-parse", fix["branch"]) == fix["commit"]
    assert result["changes"]["repeat"]
    past = find_run(door.repo, result["run"])
    assert (past.outline.started.objective, past.outline.started.model) == ("18 is adult", "none")
    assert ["is_adult"] in [
        call.arguments.get("suspect") for _, call in facts(past.events(), ToolCall)
    ]


def test_a_past_run_is_found_by_id_prefix_or_last_and_asked_about(door, result):
    run = result["run"]
    assert run in [each["run"] for each in door.answer("runs")["runs"]]
    assert door.answer("show", run[:-1])["run"] == run
    assert door.answer("replay", run)["same"]
    for question, field in [
        (["validate"], "valid"),
        (["export"], "events"),
        (["agents"], "agents"),
        (["slice", "verdict"], "events"),
        (["why", "verdict"], "ports"),
        (["reconstruct", "Playbook", "1"], "state"),
        (["provenance", "root_cause.output.summary"], "links"),
    ]:
        answer = door.answer("trace", *question, "--run", run)
        assert (answer["run_id"], field in answer) == (run, True), list(answer)
    assert door.answer("trace", "validate")["run_id"] == door.answer("show", "last")["run"]
    assert door.answer("reset", "--all", "--dry-run")["would_delete"]


def test_resume_applies_the_patch(door, result):
    try:
        assert door.answer("resume", result["run"], "--apply")["outcome"] == result["outcome"]
        assert git(door.repo, "diff", "--name-only") == "app.py"
    finally:
        git(door.repo, "stash", "--include-untracked")


def test_probes_snapshots_and_symbols_are_where_the_variables_say(door):
    probe = door.answer("probe", "add", "app.py:7", "--when", "age > 50", "--log", "{age}!")["id"]
    assert (door.top / "my probes" / f"{probe}.json").exists()
    assert [each["id"] for each in door.answer("probe", "list")["probes"]] == [probe]
    httpx.get(f"{door.url}/?51", trust_env=False, timeout=60)
    (taken,) = wait_for(lambda: door.answer("snapshots", "--probe", probe)["snapshots"])
    assert taken["message"] == "51!"
    assert (door.top / "my snapshots" / f"{taken['id']}.json").exists()
    assert door.answer("probe", "remove", probe)["removed"] == [probe]
    assert door.answer("symbols") == json.loads((door.top / "my symbols.json").read_bytes())
    assert door.answer("doctor", door.url, "--model=none")["ok"]


def test_evaluate_and_query_data_answer_from_a_replica(tmp_path):
    repo = make_repo(tmp_path, {"app.py": APP, ".gitignore": "*.db\n"})
    with closing(sqlite3.connect(repo / "door.db")) as database:
        database.executescript("CREATE TABLE guests (age); INSERT INTO guests VALUES (18)")

    def tool(name, **arguments):
        flags = ["--args", json.dumps(arguments), "--replica-unconfined"]
        done = command("tool", name, *flags, cwd=repo)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    with serve(repo, SERVER) as server:
        try:
            tool("set_problem", url=f"{server.url}/?18", expect_json={"adult": True})
            assert tool("evaluate", file="app.py", line=7, code="age + 1")["value"] == "19"
            assert tool("query_data", query="SELECT age FROM guests")["rows"] == [[18]]
        finally:
            command("tool", "--end", cwd=repo)
    assert {"print", "sql"} <= COMMANDS.keys()


def test_an_incident_with_no_fix_exits_with_1(door):
    (log := door.top / "door.log").write_text("2026-01-05 10:00:00 INFO All is well\n")
    found = door.answer("incident", "Slow", "--file", log, "--model=none")
    assert (found["outcome"], found["repo"]) == ("inconclusive", str(door.repo))


def test_a_variable_names_the_repo(door, result):
    done = command(
        "show", result["run"], cwd="/", env={"AD_REPOSITORY_PATH": door.repo, **door.env}
    )
    assert "18 is adult" in done.stdout


def test_the_other_variables_set_their_settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = "openai_key openai_model openai_base_url bc_path git_user git_password database_url"
    for name in names.split():
        monkeypatch.setenv(f"AD_{name.upper()}", f"the {name}")
    settings = load_settings(None)
    assert settings.model_fields_set == set(names.split())
    assert sorted(settings.secrets()) == ["the database_url", "the git_password", "the openai_key"]


@pytest.fixture(scope="module")
def mirror(tmp_path_factory):
    with door_service(tmp_path_factory.mktemp("mirror"), MIRROR) as (_, url):
        yield url


@pytest.mark.parametrize(
    ("flags", "echoed"),
    [
        (["-X", "PUT", "-d", "a=1", "-d", "b=2"], "PUT - - a=1&b=2"),
        (["--json", "[1]"], "POST - - [1]"),
        (["-H", "X-Tag: a", "-b", "k=v"], "GET a k=v"),
    ],
)
def test_a_request_is_spelled_as_for_curl(mirror, flags, echoed):
    done = command("debug", mirror, *flags, "--expect-text", echoed, "--format=json")
    assert (done.returncode, json.loads(done.stdout)["outcome"]) == (1, "not_reproduced")


@needs_ptrace
def test_attach_and_detach_say_what_they_did(tmp_path):
    with echo_service(tmp_path) as server:
        pid, flags = server.process.pid, ["--repo", tmp_path, "--format", "json"]
        attached = json.loads(command("attach", server.url, *flags, cwd="/").stdout)
        detached = json.loads(command("detach", *flags, cwd="/").stdout)
    assert ([each["pid"] for each in attached["attached"]], detached["detached"]) == ([pid], [pid])


@pytest.mark.parametrize("words", [["debug", "--no-such"], ["debug"], ["runs", "--format=xml"]])
def test_wrong_usage_exits_with_2(words):
    done = command(*words)
    assert (done.returncode, done.stdout) == (2, "")
