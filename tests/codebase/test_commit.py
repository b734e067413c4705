import os
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from autodebugger.codebase.commit import (
    check_ready,
    commit_patch,
    has_uncommitted_edits,
    patch_on_head,
)
from autodebugger.codebase.patch import FileChange, Patch, apply_patch
from autodebugger.codebase.text import Edit, SourceFile
from autodebugger.support.errors import CommitError, InputError, RefusedError, UnreachableError
from autodebugger.support.git import try_git
from autodebugger.support.interrupts import interruptible
from autodebugger.target.process_tree import is_running
from tests.support.outside import need_program
from tests.support.repos import git, make_repo, write_files
from tests.support.servers import wait_for

APP = b"def total(prices):\n    # caf\xc3\xa9\n    result = sum(prices) - 1\n    return result\n"
FIXED = APP.replace(b"- 1", b"+ 0")


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "my répo", {"app.py": APP, "other.py": "x = 1\n"})


def fix(repo, path="app.py"):
    start = SourceFile.read(repo, path).text.index("- 1")
    return Patch.of(repo, [Edit(path, start, start + 3, "+ 0")])


def blob(repo, name):
    return subprocess.run(["git", "show", name], cwd=repo, capture_output=True, check=True).stdout


def users_side(repo):
    """Everything of the user's that a commit must leave alone."""
    files = [p for p in repo.rglob("*") if p.is_file() and ".git" not in p.parts]
    index = repo / git(repo, "rev-parse", "--git-path", "index")
    return (
        {file: (file.read_bytes(), file.stat().st_mtime_ns) for file in [*files, index]},
        git(repo, "worktree", "list", "--porcelain"),
        git(repo, "config", "--list"),
    )


def add_hook(repo, name, script, folder=".git/hooks"):
    write_files(repo, {f"{folder}/{name}": f"#!/bin/sh\n{script}\n".encode()})
    (repo / folder / name).chmod(0o755)


def branches(repo):
    return git(repo, "for-each-ref", "--format=%(refname:short)", "refs/heads").split()


def test_the_commit_holds_the_patch_and_none_of_the_users_work(repo):
    staged = b"import os\n" + APP
    write_files(repo, {"app.py": staged, "other.py": "x = 2\n"})
    git(repo, "add", "--all")
    unstaged = staged.replace(b"    return", b"    print(result)\n    return")
    write_files(repo, {"app.py": unstaged, "notes.txt": "mine"})
    patch = Patch((*fix(repo).changes, FileChange("tests/test_it.py", None, b"assert 1\n")))
    before = users_side(repo)

    commit = commit_patch(repo, patch, "fix/total", "Mend the total\n\n# Checks\nAll passed")

    assert users_side(repo) == before
    assert git(repo, "rev-parse", "fix/total") == commit.sha
    assert git(repo, "rev-parse", "fix/total^") == git(repo, "rev-parse", "main")
    assert git(repo, "diff", "--name-only", "main", commit.sha) == "app.py\ntests/test_it.py"
    assert blob(repo, "fix/total:app.py") == FIXED
    assert git(repo, "log", "-1", "--format=%an %b", commit.sha) == "Test # Checks\nAll passed"


def test_a_patch_that_is_already_on_head_commits_the_same(repo):
    (repo / "app.py").write_bytes(b"import os\n" + APP)
    moved = patch_on_head(repo, fix(repo))
    assert moved.changes == (FileChange("app.py", APP, FIXED),)
    assert blob(repo, commit_patch(repo, moved, "fix", "Mend").sha + ":app.py") == FIXED


@pytest.mark.parametrize("path", ["app.py", "untracked.py"])
def test_a_patch_to_uncommitted_lines_is_not_committed(repo, path):
    (repo / path).write_bytes(APP.replace(b"sum", b"max"))
    assert patch_on_head(repo, fix(repo, path)) is None
    with pytest.raises(CommitError, match=f"uncommitted work in {path}.*--apply"):
        commit_patch(repo, fix(repo, path), "fix", "Mend")
    assert branches(repo) == ["main"]


def test_a_patch_can_delete_a_file(repo):
    commit_patch(repo, Patch((FileChange("other.py", b"x = 1\n", None),)), "fix", "Drop")
    assert git(repo, "diff", "--name-status", "main", "fix") == "D\tother.py"


def test_an_empty_patch_is_not_committed(repo):
    with pytest.raises(CommitError, match="changes nothing"):
        commit_patch(repo, Patch(()), "fix", "Mend")


@pytest.mark.parametrize(
    ("taken", "given"), [("ad/fix", "ad/fix-2"), ("ad", "ad-fix"), ("ad/fix/old", "ad/fix-2")]
)
def test_a_branch_name_that_is_taken_gives_way(repo, taken, given):
    git(repo, "branch", taken)
    assert commit_patch(repo, fix(repo), "ad/fix", "Mend").branch == given
    assert git(repo, "rev-parse", taken) == git(repo, "rev-parse", "main")


@pytest.mark.parametrize("name", ["", "-f", "a b", "a..b", "HEAD", "@{-1}", "a\0b"])
def test_a_wrong_branch_name_is_refused(repo, name):
    with pytest.raises(InputError, match="not a valid branch name"):
        commit_patch(repo, fix(repo), name, "Mend")


def test_hooks_see_the_branch_and_the_whole_patched_tree(repo):
    add_hook(repo, "pre-commit", 'grep -q "+ 0" app.py && test -f other.py')
    add_hook(repo, "commit-msg", 'echo "On $(git branch --show-current)" >> "$1"')
    commit_patch(repo, fix(repo), "fix", "Mend\n\n")
    assert "On fix" in git(repo, "log", "-1", "--format=%B", "fix")


@pytest.mark.parametrize("folder", [".git/hooks", ".ignored/hooks"])
def test_a_hook_that_refuses_is_quoted_and_leaves_nothing(repo, folder):
    add_hook(repo, "pre-commit", "echo 'no ticket number'; exit 1", folder)
    if folder != ".git/hooks":
        git(repo, "config", "core.hooksPath", folder)
    before = users_side(repo)
    with pytest.raises(CommitError, match="no ticket number"):
        commit_patch(repo, fix(repo), "fix", "Mend")
    assert (branches(repo), users_side(repo)) == (["main"], before)


@pytest.mark.parametrize(
    "script",
    [
        "echo '# tidied' >> app.py",
        "echo '# tidied' >> app.py; exit 1",
        "echo '# tidied' >> app.py; git add app.py",
        "echo '# tidied' >> other.py; git add other.py",
    ],
)
def test_a_hook_that_rewrites_files_is_reported_and_leaves_nothing(repo, script):
    add_hook(repo, "pre-commit", f"echo reformatted; {script}")
    before = users_side(repo)
    with pytest.raises(CommitError, match=r"(?s)hook changed files.*reformatted.*\+# tidied"):
        commit_patch(repo, fix(repo), "fix", "Mend")
    assert (branches(repo), users_side(repo)) == (["main"], before)


def test_a_hook_has_the_users_locale(repo, monkeypatch):
    monkeypatch.setenv("LC_ALL", "C.UTF-8")
    add_hook(repo, "pre-commit", 'echo "in $LC_ALL"; exit 1')
    with pytest.raises(CommitError, match=r"in C\.UTF-8"):
        commit_patch(repo, fix(repo), "fix", "Fix")


@pytest.mark.slow
def test_an_interrupt_during_a_hook_leaves_no_hook_and_no_thread_to_wait_for(repo, tmp_path):
    noted = tmp_path / "hook.pid"
    add_hook(repo, "pre-commit", f"echo $$ > {noted}; kill -TERM {os.getpid()}; exec sleep 600")
    threads, before = set(threading.enumerate()), branches(repo)

    with pytest.raises(KeyboardInterrupt), interruptible():
        commit_patch(repo, fix(repo), "fix", "Fix")

    assert set(threading.enumerate()) <= threads
    assert branches(repo) == before
    wait_for(lambda: not is_running(int(noted.read_text())))


def test_git_does_not_fall_back_on_the_current_repo(repo, monkeypatch):
    monkeypatch.chdir(repo)
    assert not try_git(repo / "gone", "rev-parse", "HEAD").ok


def test_two_commits_at_once_get_a_branch_each(repo):
    with ThreadPoolExecutor() as pool:
        made = list(pool.map(lambda _: commit_patch(repo, fix(repo), "fix", "Fix"), range(2)))
    assert {commit.branch for commit in made} == {"fix", "fix-2"} < set(branches(repo))


def test_a_worktree_that_a_power_cut_left_goes_at_the_next_commit(repo, tmp_path):
    before, tree = users_side(repo), tmp_path / "gone" / "autodebugger-commit"
    git(repo, "worktree", "add", "--quiet", "-b", "left", tree)
    shutil.rmtree(tree.parent)
    commit_patch(repo, fix(repo), "fix", "Fix")
    assert (users_side(repo), branches(repo)) == (before, ["fix", "main"])


@pytest.mark.slow
def test_the_commit_is_signed_when_the_repo_says_so(repo, tmp_path):
    need_program("ssh-keygen")
    key = tmp_path / "signing"
    git(repo, "config", "commit.gpgSign", "true")
    git(repo, "config", "gpg.format", "ssh")
    git(repo, "config", "user.signingKey", str(key))
    with pytest.raises(CommitError, match="signing"):
        commit_patch(repo, fix(repo), "fix", "Mend")

    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    assert commit_patch(repo, fix(repo), "fix", "Mend").branch == "fix"
    assert "BEGIN SSH SIGNATURE" in git(repo, "cat-file", "commit", "fix")


def crlf(data):
    return data.replace(b"\n", b"\r\n")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("stored", "on_disk", "autocrlf", "attributes"),
    [
        (crlf(APP), crlf(APP), "false", ""),
        (APP, crlf(APP), "true", ""),
        (APP, APP, "true", ""),
        (APP, crlf(APP), "input", ""),
        (crlf(APP), crlf(APP), "true", ""),
        (APP, crlf(APP), "false", "*.py text eol=crlf"),
        (APP, APP.decode().encode("latin-1"), "false", "*.py working-tree-encoding=ISO-8859-1"),
        *[
            (data, data, "false", "")
            for data in (
                b"\xef\xbb\xbf" + APP,
                b"# coding: latin-1\n" + APP.decode().encode("latin-1"),
                APP.replace(b"\n", b"\r\n", 1).rstrip(),
            )
        ],
    ],
    ids=range(10),
)
def test_encodings_and_line_endings_are_kept(tmp_path, stored, on_disk, autocrlf, attributes):
    repo = make_repo(tmp_path, {"app.py": stored})
    write_files(repo, {".gitattributes": attributes})
    git(repo, "add", ".gitattributes")
    git(repo, "commit", "--message", "Set attributes")
    git(repo, "config", "core.autocrlf", autocrlf)
    (repo / "app.py").write_bytes(on_disk)

    commit_patch(repo, fix(repo), "fix", "Mend")
    apply_patch(repo, fix(repo))

    assert blob(repo, "fix:app.py") == stored.replace(b"- 1", b"+ 0")
    assert (repo / "app.py").read_bytes() == on_disk.replace(b"- 1", b"+ 0")


def test_a_new_file_is_committed_where_git_is_strict_about_line_endings(repo):
    git(repo, "config", "core.autocrlf", "true")
    git(repo, "config", "core.safecrlf", "true")
    commit_patch(repo, Patch((FileChange("test_it.py", None, b"pass\n"),)), "fix", "Mend")
    assert blob(repo, "fix:test_it.py") == b"pass\n"


@pytest.mark.parametrize(
    "data", [APP, APP.replace(b"\n    return result\n", b""), b"\xef\xbb\xbf" + APP, crlf(APP)]
)
def test_git_applies_the_diff_that_is_shown(tmp_path, data):
    repo = make_repo(tmp_path, {"mes prix/été.py": data})
    diff = fix(repo, "mes prix/été.py").diff().encode()
    loosely = ["--ignore-whitespace"] * (b"\r" in data)
    subprocess.run(["git", "apply", *loosely], cwd=repo, input=diff, check=True)
    assert (repo / "mes prix/été.py").read_bytes().split() == data.replace(b"- 1", b"+ 0").split()


def test_a_patch_to_a_repo_inside_the_repo_says_so(repo):
    make_repo(repo / "vendor", {"app.py": APP})
    with pytest.raises(CommitError, match="changes vendor, a repo of its own"):
        commit_patch(repo, fix(repo, "vendor/app.py"), "fix", "Mend")


@pytest.mark.parametrize("file_mode", ["true", "false"])
def test_an_executable_stays_executable(repo, file_mode):
    (repo / "app.py").chmod(0o750)
    git(repo, "commit", "--all", "--message", "Make it a script")
    git(repo, "config", "core.fileMode", file_mode)
    commit_patch(repo, fix(repo), "fix", "Mend")
    apply_patch(repo, fix(repo))
    assert git(repo, "ls-tree", "fix", "app.py").startswith("100755")
    assert (repo / "app.py").stat().st_mode & 0o777 == 0o750


def test_a_linked_worktree_with_a_detached_head_works(repo, tmp_path):
    linked = tmp_path / "linked"
    git(repo, "worktree", "add", "--detach", str(linked))
    git(linked, "commit", "--allow-empty", "--message", "Only here")
    add_hook(repo, "commit-msg", 'echo Hooked > "$1"')
    before = users_side(linked), users_side(repo)
    commit_patch(linked, fix(linked), "fix", "Mend")
    assert (users_side(linked), users_side(repo)) == before
    assert git(repo, "log", "--format=%s", "fix").split("\n") == ["Hooked", "Only here", "Start"]


def test_a_repo_that_is_a_submodule_keeps_its_files(repo, tmp_path):
    outer = make_repo(tmp_path / "outer", {})
    git(outer, "-c", "protocol.file.allow=always", "submodule", "add", str(repo), "service")
    inner = outer / "service"
    git(inner, "config", "user.name", "Test")
    git(inner, "config", "user.email", "test@example.com")
    before = users_side(inner)
    commit_patch(inner, fix(inner), "fix", "Mend")
    assert (users_side(inner), blob(inner, "fix:app.py")) == (before, FIXED)


def test_a_sparse_checkout_loses_no_file(tmp_path):
    repo = make_repo(tmp_path, {"a/app.py": APP, "b/far.py": "x = 1\n"})
    git(repo, "sparse-checkout", "set", "a")
    patch = Patch((*fix(repo, "a/app.py").changes, FileChange("c/test_it.py", None, b"pass\n")))
    assert not has_uncommitted_edits(repo)
    commit_patch(repo, patch, "fix", "Mend")
    assert git(repo, "diff", "--name-status", "main", "fix") == "M\ta/app.py\nA\tc/test_it.py"


def test_variables_left_by_a_git_hook_do_not_redirect_the_commit(repo, monkeypatch):
    before = users_side(repo)
    monkeypatch.setenv("GIT_DIR", str(repo / ".git"))
    monkeypatch.setenv("GIT_INDEX_FILE", str(repo / ".git/index"))
    commit_patch(repo, fix(repo), "fix", "Mend")
    assert (users_side(repo), blob(repo, "fix:app.py")) == (before, FIXED)


def test_variables_that_name_another_repo_stay_set_and_reach_no_git(repo, tmp_path, monkeypatch):
    other = make_repo(tmp_path / "other", {})
    before = users_side(other)
    theirs = {
        "GIT_DIR": str(other / ".git"),
        "GIT_COMMON_DIR": str(other / ".git"),
        "GIT_WORK_TREE": str(other),
        "GIT_INDEX_FILE": str(other / ".git/index"),
        "GIT_ICASE_PATHSPECS": "1",
    }
    with monkeypatch.context() as host:
        for name, value in theirs.items():
            host.setenv(name, value)
        commit_patch(repo, fix(repo), "fix", "Mend")
        assert {name: os.environ.get(name) for name in theirs} == theirs
    assert (users_side(other), blob(repo, "fix:app.py")) == (before, FIXED)
    assert git(other, "branch", "--list", "fix") == ""


def test_the_fix_is_committed_where_git_assumes_files_unchanged(repo):
    git(repo, "config", "core.ignoreStat", "true")
    patch = Patch((*fix(repo).changes, FileChange("test_it.py", None, b"pass\n")))
    commit_patch(repo, patch, "fix", "Mend")
    assert blob(repo, "fix:app.py") == FIXED


def test_a_file_called_head_is_not_taken_for_the_commit(repo):
    commit_patch(repo, Patch((FileChange("HEAD", None, b"x\n"),)), "fix", "Mend")
    assert blob(repo, "fix:HEAD") == b"x\n"


def test_a_repo_with_no_commit_says_so(tmp_path):
    git(tmp_path, "init")
    with pytest.raises(UnreachableError, match=r"no commit yet.*git commit"):
        check_ready(tmp_path)


def test_a_repo_with_no_identity_says_so(repo):
    git(repo, "config", "--unset", "user.email")
    git(repo, "config", "user.useConfigOnly", "true")
    with pytest.raises(UnreachableError, match=r"git config user\.email"):
        check_ready(repo)


def test_uncommitted_edits_are_noticed_even_where_git_status_hides_them(repo):
    write_files(repo, {"__pycache__/app.pyc": b"ignored"})
    git(repo, "update-index", "--assume-unchanged", "other.py")
    git(repo, "config", "status.showUntrackedFiles", "no")
    assert not has_uncommitted_edits(repo)
    (repo / "new.py").touch()
    assert has_uncommitted_edits(repo)
    (repo / "new.py").unlink()
    (repo / "other.py").write_text("x = 2\n")
    assert has_uncommitted_edits(repo)


def test_applying_changes_the_files_only_and_can_be_repeated(repo):
    patch = Patch((*fix(repo).changes, FileChange("tests/test_it.py", None, b"pass\n")))
    apply_patch(repo, patch)
    apply_patch(repo, patch)
    assert (repo / "app.py").read_bytes() == FIXED
    assert git(repo, "status", "--porcelain").split("\n") == ["M app.py", "?? tests/"]
    assert git(repo, "diff", "--cached") == ""


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (FileChange("other.py", b"x = 0\n", b"x = 5\n"), "other.py has changed"),
        (FileChange("other.py/new.py", None, b"pass\n"), "can write there"),
    ],
)
def test_a_patch_is_applied_whole_or_not_at_all(repo, second, message):
    with pytest.raises(CommitError, match=message):
        apply_patch(repo, Patch((*fix(repo).changes, second)))
    assert git(repo, "status", "--porcelain") == ""


@pytest.mark.parametrize("path", ["../outside.py", ".git/hooks/pre-commit", ".env", "out/new.py"])
def test_no_patch_reaches_outside_the_source(repo, tmp_path, path):
    (repo / "out").symlink_to(tmp_path)
    patch = Patch((FileChange(path, None, b"x"),))
    with pytest.raises(RefusedError):
        apply_patch(repo, patch)
    with pytest.raises(RefusedError):
        commit_patch(repo, patch, "fix", "Mend")
    assert os.listdir(tmp_path) == [repo.name]
