import pytest

from autodebugger.codebase.history import changed_files, last_change, latest_changes
from tests.support.repos import git, make_repo, write_files


@pytest.fixture
def repo(tmp_path):
    make_repo(tmp_path, {"app.py": "x = 1\n"})
    write_files(tmp_path, {"app.py": "x = 2\n", " notes": ""})
    git(tmp_path, "add", "--all")
    git(tmp_path, "commit", "--message", "Raise x")
    return tmp_path


def subjects(repo):
    return [commit.subject for commit in latest_changes(repo, "app.py", 5)]


def test_a_list_of_commits_to_ignore_counts_if_it_is_there(repo):
    first, second = git(repo, "rev-parse", "HEAD^", "HEAD").split()
    git(repo, "config", "blame.ignoreRevsFile", ".git-blame-ignore-revs")
    assert last_change(repo, "app.py", 1) == second
    write_files(repo, {".git-blame-ignore-revs": second})
    assert last_change(repo, "app.py", 1) == first


def test_the_first_commit_is_listed_however_the_log_is_set_up(repo):
    git(repo, "config", "log.follow", "true")
    git(repo, "config", "log.showRoot", "false")
    assert subjects(repo) == ["Raise x", "Start"]


def test_an_inherited_way_to_read_paths_hides_no_commit(repo, monkeypatch):
    monkeypatch.setenv("GIT_LITERAL_PATHSPECS", "1")
    assert subjects(repo) == ["Raise x", "Start"]


def test_changed_files_keep_their_names(repo):
    assert changed_files(repo, git(repo, "rev-parse", "HEAD")) == [" notes", "app.py"]
