import os
import sqlite3
import time
from contextlib import closing

import pytest

from autodebugger.replica import tree_copy
from autodebugger.support.errors import ReplicaError
from tests.support.repos import git, make_repo, write_files


def copied(repo, started=None):
    target = repo.with_name("copy")
    return target, tree_copy.copy_working_tree(repo, target, started or time.time() + 60, set())


def names(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def test_the_copy_has_uncommitted_edits_and_small_ignored_files_but_no_tooling(tmp_path):
    ignored = ".env\nenv/\ninstance/\n__pycache__/\n"
    repo = make_repo(tmp_path / "mý repo", {".gitignore": ignored, "a.py": "1", "gone.py": ""})
    (repo / "gone.py").unlink()
    wanted = {"a.py": "2", "néw file.py": "", ".env": "A=1", "instance/settings.json": "{}"}
    tooling = ["env/pyvenv.cfg", "env/lib/x.py", "loose/pyvenv.cfg", "loose/y.py"]
    tooling += [".autodebugger/probes/p.json", "__pycache__/a.pyc", "instance/server.pid"]
    write_files(repo, wanted | dict.fromkeys(tooling, ""))
    (repo / "uploads").mkdir()
    os.mkfifo(repo / "instance" / "pipe")

    copy, contents = copied(repo)

    assert names(copy) == {".gitignore", *wanted}
    assert (copy / "a.py").read_text() == "2"
    assert (copy / "uploads").is_dir()
    assert sorted(contents.environments) == ["env", "loose"]
    assert contents.commit == ""


def test_a_clean_tree_is_known_by_its_commit(tmp_path):
    repo = make_repo(tmp_path / "repo", {"a.py": ""})
    assert copied(repo)[1].commit == git(repo, "rev-parse", "HEAD")


def test_a_database_is_copied_with_its_log_and_without_an_open_transaction(tmp_path):
    repo = make_repo(tmp_path / "repo", {".gitignore": "live.db*\n"})
    with closing(sqlite3.connect(repo / "live.db", isolation_level=None)) as db:
        db.executescript("pragma journal_mode=wal; create table t (n); insert into t values (1)")
        db.executescript("begin; insert into t values (2)")
        copy, contents = copied(repo)

    assert names(copy) == {".gitignore", "live.db"}
    assert contents.data == ["live.db"]
    with closing(sqlite3.connect(copy / "live.db")) as db:
        assert db.execute("select n from t").fetchall() == [(1,)]


def test_copying_a_closed_database_leaves_no_side_files_in_the_repo(tmp_path):
    repo = make_repo(tmp_path / "repo", {"a.py": ""})
    with closing(sqlite3.connect(repo / "live.db")) as db:
        db.executescript("pragma journal_mode=wal; create table t (n)")
    before = sorted(os.listdir(repo))
    copied(repo)
    assert sorted(os.listdir(repo)) == before


@pytest.mark.slow
def test_a_database_that_stays_locked_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(tree_copy, "LOCK_SECONDS", 0)
    repo = make_repo(tmp_path / "repo", {"a.py": ""})
    with closing(sqlite3.connect(repo / "live.db", isolation_level=None)) as db:
        db.executescript("create table t (n); begin exclusive; insert into t values (1)")
        with pytest.raises(ReplicaError, match=r"live\.db: .*locked"):
            copied(repo)


def test_data_is_what_the_service_wrote_and_never_its_settings(tmp_path):
    repo = make_repo(tmp_path / "repo", {".gitignore": "*.json\n.env\nlocal.py\n"})
    write_files(repo, dict.fromkeys(["old.json", "state.json", ".env", "local.py"], ""))
    os.utime(repo / "old.json", (1, 1))
    assert copied(repo, started=2)[1].data == ["state.json"]


def test_what_is_too_large_is_linked(tmp_path, monkeypatch):
    monkeypatch.setattr(tree_copy, "MAX_FILE_BYTES", 100)
    monkeypatch.setattr(tree_copy, "MAX_IGNORED_FILES", 2)
    repo = make_repo(tmp_path / "repo", {".gitignore": "many/\n", "model.bin": "x" * 101})
    write_files(repo, {f"many/{n}": "" for n in range(3)})

    copy, contents = copied(repo)

    assert contents.linked == ["model.bin", "many"]
    assert [(copy / name).readlink() for name in contents.linked] == [
        repo / "model.bin",
        repo / "many",
    ]


def test_a_repo_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(tree_copy, "MAX_FILES", 2)
    with pytest.raises(ReplicaError, match="too large for a replica"):
        copied(make_repo(tmp_path / "repo", {"a": "", "b": "", "c": ""}))


def test_links_into_the_repo_lead_into_the_copy_and_others_lead_where_they_did(tmp_path):
    repo = make_repo(tmp_path / "repo", {"real.txt": ""})
    (repo / "inside").symlink_to(repo / "real.txt")
    (repo / "outside").symlink_to("../elsewhere")
    copy = tmp_path / "deeper" / "copy"
    copy.parent.mkdir()
    tree_copy.copy_working_tree(repo, copy, 0, set())
    assert (copy / "inside").resolve() == copy / "real.txt"
    assert (copy / "outside").resolve() == tmp_path / "elsewhere"


def test_a_nested_repo_is_copied_without_its_history(tmp_path):
    repo = make_repo(tmp_path / "repo", {"a.py": ""})
    make_repo(repo / "vendor", {"lib.py": ""})
    assert names(copied(repo)[0]) == {".gitignore", "a.py", "vendor/.gitignore", "vendor/lib.py"}
