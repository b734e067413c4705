import pytest

from autodebugger.support.errors import InputError, UnreachableError
from tests.support.gate import Operator
from tests.support.repos import git, make_repo, write_files


@pytest.fixture
def operator(tmp_path, monkeypatch):
    def at(time):
        monkeypatch.setenv("GIT_COMMITTER_DATE", f"2024-03-01T{time}+01:00")

    def commit(time, subject, files):
        at(time)
        write_files(tmp_path, files)
        git(tmp_path, "add", "--all")
        git(tmp_path, "commit", "--allow-empty", "--allow-empty-message", "-m", subject)

    at("09:00:00")
    make_repo(
        tmp_path, {"schema.sql": "CREATE INDEX by_customer;\n", ".gitattributes": "* diff=x\n"}
    )
    git(tmp_path, "switch", "-c", "topic")
    commit("10:00:00", "Tidy", {"schema.sql": "\n", "a.lock": "pinned\n" * 9000, "é t.py": "\n"})
    git(tmp_path, "switch", "main")
    commit("11:00:00", "", {})
    at("14:00:00")
    git(tmp_path, "merge", "--no-ff", "-m", "Merge topic", "topic")
    git(tmp_path, "tag", "v2")
    return Operator(tmp_path)


def test_a_merge_is_one_change_at_the_time_that_it_was_merged(operator):
    merge, empty, first = operator("git_recent_changes")["commits"]

    assert (merge["subject"], merge["time"]) == ("Merge topic", "2024-03-01T14:00:00+01:00")
    assert (merge["tags"], merge["files"]) == (["v2"], ["a.lock", "schema.sql", "é t.py"])
    assert (empty["subject"], empty["files"], merge["diff"]) == ("", [], "")
    assert "schema.sql" in first["files"]


@pytest.mark.slow
def test_neither_the_users_settings_nor_a_hooks_variables_change_it(
    operator, tmp_path, tmp_path_factory, monkeypatch
):
    plain = operator("git_recent_changes", response_format="detailed")
    assert "-CREATE INDEX" in plain["commits"][0]["diff"]
    git(tmp_path, "config", "log.diffMerges", "off")
    git(tmp_path, "config", "log.excludeDecoration", "refs/tags")
    monkeypatch.setenv(
        "GIT_DIR", str(make_repo(tmp_path_factory.mktemp("other"), {"a": ""}) / ".git")
    )
    assert operator("git_recent_changes", response_format="detailed") == plain


@pytest.mark.slow
def test_times_paths_and_the_limit_narrow_it(operator):
    def subjects(**arguments):
        changes = operator("git_recent_changes", **arguments)
        return [commit["subject"] for commit in changes["commits"]], changes["more"]

    assert subjects(since="2024-03-01T12:59:00Z") == (["Merge topic"], False)
    assert subjects(until="2024-03-01T08:30:00Z") == (["Start"], False)
    assert subjects(since="2h") == ([], False)
    assert subjects(paths=["schema.sql"]) == (["Merge topic", "Start"], False)
    assert subjects(limit=1) == (["Merge topic"], True)


@pytest.mark.slow
def test_a_large_file_does_not_crowd_a_diff_and_the_repo_runs_no_program(operator, tmp_path):
    for setting in ("diff.x.textconv", "diff.x.command", "diff.external"):
        git(tmp_path, "config", setting, f"touch '{tmp_path}/ran'; cat")
    diff = operator("git_recent_changes", response_format="detailed")["commits"][0]["diff"]

    assert "-CREATE INDEX by_customer;" in diff
    assert len(diff) < 5000
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
def test_an_argument_is_never_an_option(operator, tmp_path):
    option = f"--output={tmp_path}/new"
    assert operator("git_recent_changes", paths=[option])["commits"] == []
    for wrong in ({"since": option}, {"paths": ["../outside"]}, {"since": "1h", "until": "2h"}):
        with pytest.raises(InputError):
            operator("git_recent_changes", **wrong)
    assert not (tmp_path / "new").exists()


def test_no_commits_is_an_empty_answer_and_no_repo_is_named(tmp_path):
    with pytest.raises(UnreachableError, match="not a git repository"):
        Operator(tmp_path)("git_recent_changes")
    git(tmp_path, "init")
    assert Operator(tmp_path)("git_recent_changes") == {"commits": [], "more": False}
