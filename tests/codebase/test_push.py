import base64
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pexpect
import pytest

from autodebugger.codebase.push import push_branch
from autodebugger.settings import Settings
from autodebugger.support.errors import InputError, RefusedError, UnreachableError
from tests.support.repos import git, make_repo
from tests.support.sshd import sshd

PASSWORD = "p@ss w0rd'$HOME%s\\n"
SETTINGS = Settings(git_user="ada", git_password=PASSWORD)


class GitServer(BaseHTTPRequestHandler):
    """git's own HTTP backend, behind a password."""

    def answer(self):
        given = self.headers.get("Authorization", "")
        self.server.logins.append(given)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.server.moved_to:
            return self.write(f"302 Found\r\nLocation: {self.server.moved_to}{self.path}\r\n\r\n")
        if given != "Basic " + base64.b64encode(f"ada:{PASSWORD}".encode()).decode():
            return self.write('401 Unauthorized\r\nWWW-Authenticate: Basic realm="git"\r\n\r\n')
        path, _, query = self.path.partition("?")
        env = {
            **os.environ,
            "GIT_PROJECT_ROOT": str(self.server.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "ada",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
        }
        done = subprocess.run(["git", "http-backend"], input=body, env=env, capture_output=True)
        self.write("200 OK\r\n", done.stdout)

    def write(self, head, rest=b""):
        self.wfile.write(f"HTTP/1.0 {head}".encode() + rest)

    do_GET = do_POST = answer


@pytest.fixture
def start_server(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("SSH_ASKPASS", raising=False)
    servers = []

    def start(moved_to=None):
        server = ThreadingHTTPServer(("127.0.0.1", 0), GitServer)
        server.root, server.logins, server.moved_to = tmp_path, [], moved_to
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def repo(tmp_path):
    git(tmp_path, "init", "--bare", "remote.git")
    repo = make_repo(tmp_path / "repo", {})
    git(repo, "branch", "fix")
    return repo


def push(repo, settings, confirm=lambda question: True):
    return push_branch(repo, "fix", settings, None, git(repo, "rev-parse", "fix"), confirm)


def pushed(repo):
    return git(repo.parent / "remote.git", "for-each-ref", "--format=%(refname)")


def test_only_the_branch_is_pushed_and_the_password_is_stored_nowhere(repo, start_server, tmp_path):
    git(repo, "remote", "add", "team", f"{start_server().url}/remote.git")
    git(repo, "config", "credential.helper", f"store --file {tmp_path}/stored")
    git(repo, "config", "push.followTags", "true")
    git(repo, "tag", "--annotate", "--message", "Private", "v1")

    assert push(repo, SETTINGS) == "team"

    assert pushed(repo) == "refs/heads/fix"
    assert not [p for p in tmp_path.rglob("*") if p.is_file() and b"w0rd" in p.read_bytes()]


def test_a_failed_push_quotes_git_but_not_the_password(repo, start_server):
    git(repo, "remote", "add", "origin", f"{start_server().url}/remote.git")
    hook = repo / ".git/hooks/pre-push"
    hook.write_text('#!/bin/sh\nprintf "not today %s" "$AD_GIT_PASSWORD" >&2\nexit 1\n')
    hook.chmod(0o755)
    with pytest.raises(UnreachableError, match=r"not today \[redacted\]"):
        push(repo, SETTINGS)


@pytest.mark.parametrize("settings", [Settings(), Settings(git_user="ada", git_password="wrong")])
def test_missing_or_wrong_credentials_fail_without_a_prompt(repo, start_server, settings):
    git(repo, "remote", "add", "origin", f"{start_server().url}/remote.git")
    with pytest.raises(UnreachableError, match=r"(?s)commit is on fix.*AD_GIT_PASSWORD"):
        push(repo, settings)


def test_the_password_does_not_follow_a_redirect(repo, start_server):
    elsewhere = start_server()
    git(repo, "remote", "add", "origin", f"{start_server(elsewhere.url).url}/remote.git")
    with pytest.raises(UnreachableError):
        push(repo, SETTINGS)
    assert set(elsewhere.logins) == {""}


def test_a_branch_on_the_remote_is_never_overwritten(repo):
    git(repo, "remote", "add", "origin", str(repo.parent / "remote.git"))
    git(repo, "commit", "--allow-empty", "--message", "Theirs")
    git(repo, "push", "origin", "main:fix")
    with pytest.raises(UnreachableError, match="rejected"):
        push(repo, Settings())


def test_a_missing_or_unclear_remote_is_named(repo):
    with pytest.raises(InputError, match="no remote to push to"):
        push(repo, Settings())
    for name in ("one", "two"):
        git(repo, "remote", "add", name, str(repo.parent / "remote.git"))
    with pytest.raises(InputError, match="one, two"):
        push(repo, Settings())
    git(repo, "config", "remote.pushDefault", "two")
    assert push(repo, Settings()) == "two"


def test_the_branchs_remote_is_found_beside_a_tag_of_the_same_name(repo):
    for name in ("origin", "fork"):
        git(repo, "remote", "add", name, str(repo.parent / "remote.git"))
    git(repo, "config", "branch.main.pushRemote", "fork")
    git(repo, "tag", "main")
    assert push(repo, Settings()) == "fork"


def commit(repo, subject):
    git(repo, "commit", "--allow-empty", "--message", subject)
    git(repo, "branch", "--force", "fix")


@pytest.fixture
def published(repo):
    """A repo whose `main` is on `origin`."""
    git(repo, "remote", "add", "origin", str(repo.parent / "remote.git"))
    git(repo, "push", "origin", "main")
    return repo


def test_the_users_unpushed_commits_go_only_after_a_yes(published):
    commit(published, "Half-done pricing")
    commit(published, "The fix")
    questions = []

    with pytest.raises(RefusedError, match=r"(?s)Nothing was pushed.*1 other commit .*Half-done"):
        push(published, Settings(), questions.append)

    assert pushed(published) == "refs/heads/main"
    assert "Half-done pricing" in questions[0] and "The fix" not in questions[0]
    push(published, Settings())
    assert "refs/heads/fix" in pushed(published)


def test_the_fix_alone_needs_no_question_though_the_remote_has_moved_on(published, tmp_path):
    git(tmp_path, "clone", "--branch=main", "remote.git", "theirs")
    who = ("-c", "user.name=Bo", "-c", "user.email=bo@example.com")
    git(tmp_path / "theirs", *who, "commit", "--allow-empty", "--message", "Theirs")
    git(tmp_path / "theirs", "push")
    commit(published, "The fix")

    push(published, Settings(), pytest.fail)

    assert "refs/heads/fix" in pushed(published)


@pytest.mark.parametrize("how", [[], ["--push"], ["--add"]])
def test_what_one_address_has_is_not_taken_as_published_at_another(published, tmp_path, how):
    git(tmp_path, "init", "--bare", "public.git")
    git(published, "remote", "set-url", *how, "origin", str(tmp_path / "public.git"))
    commit(published, "The fix")

    with pytest.raises(RefusedError, match="1 other commit"):
        push(published, Settings(), lambda question: False)

    assert git(tmp_path / "public.git", "for-each-ref") == ""


PUSH = """
import sys
from pathlib import Path
from autodebugger.codebase.push import push_branch
from autodebugger.settings import Settings
push_branch(Path.cwd(), "fix", Settings(), None, "", bool)
"""


@pytest.mark.slow
@pytest.mark.parametrize("wrapped", ["", "env "])
def test_ssh_pushes_with_a_key_and_never_asks(repo, tmp_path, monkeypatch, wrapped):
    (askpass := tmp_path / "askpass").write_text(f"#!/bin/sh\ntouch {tmp_path}/asked\necho no\n")
    askpass.chmod(0o755)
    monkeypatch.setenv("SSH_ASKPASS", str(askpass))
    monkeypatch.setenv("DISPLAY", ":none")
    (tmp_path / "ssh").mkdir()
    with sshd(tmp_path / "ssh") as config:
        ssh = f"{wrapped}ssh -F {config} -oStrictHostKeyChecking=ask"
        git(repo, "config", "core.sshCommand", ssh)
        git(repo, "remote", "add", "origin", f"stranger:{tmp_path}/remote.git")
        with pexpect.spawn(sys.executable, ["-c", PUSH], cwd=repo, timeout=120) as terminal:
            assert terminal.expect(["Host key verification failed", "Are you sure"]) == 0
        assert not (tmp_path / "asked").exists()

        git(repo, "remote", "set-url", "origin", f"web:{tmp_path}/remote.git")
        push(repo, Settings())
    assert pushed(repo) == "refs/heads/fix"
