import base64
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from autodebugger.codebase.push import push_branch
from autodebugger.errors import InputError, UnreachableError
from autodebugger.settings import Settings
from tests.support.repos import git, make_repo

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


def pushed(repo):
    return git(repo.parent / "remote.git", "for-each-ref", "--format=%(refname)")


def test_only_the_branch_is_pushed_and_the_password_is_stored_nowhere(repo, start_server, tmp_path):
    git(repo, "remote", "add", "team", f"{start_server().url}/remote.git")
    git(repo, "config", "credential.helper", f"store --file {tmp_path}/stored")
    git(repo, "config", "push.followTags", "true")
    git(repo, "tag", "--annotate", "--message", "Private", "v1")

    assert push_branch(repo, "fix", SETTINGS) == "team"

    assert pushed(repo) == "refs/heads/fix"
    assert not [p for p in tmp_path.rglob("*") if p.is_file() and b"w0rd" in p.read_bytes()]


def test_a_failed_push_quotes_git_but_not_the_password(repo, start_server):
    git(repo, "remote", "add", "origin", f"{start_server().url}/remote.git")
    hook = repo / ".git/hooks/pre-push"
    hook.write_text('#!/bin/sh\nprintf "not today %s" "$AD_GIT_PASSWORD" >&2\nexit 1\n')
    hook.chmod(0o755)
    with pytest.raises(UnreachableError, match=r"not today \[redacted\]"):
        push_branch(repo, "fix", SETTINGS)


@pytest.mark.parametrize("settings", [Settings(), Settings(git_user="ada", git_password="wrong")])
def test_missing_or_wrong_credentials_fail_without_a_prompt(repo, start_server, settings):
    git(repo, "remote", "add", "origin", f"{start_server().url}/remote.git")
    with pytest.raises(UnreachableError, match=r"(?s)commit is on fix.*AD_GIT_PASSWORD"):
        push_branch(repo, "fix", settings)


def test_the_password_does_not_follow_a_redirect(repo, start_server):
    elsewhere = start_server()
    git(repo, "remote", "add", "origin", f"{start_server(elsewhere.url).url}/remote.git")
    with pytest.raises(UnreachableError):
        push_branch(repo, "fix", SETTINGS)
    assert set(elsewhere.logins) == {""}


def test_a_branch_on_the_remote_is_never_overwritten(repo):
    git(repo, "remote", "add", "origin", str(repo.parent / "remote.git"))
    git(repo, "commit", "--allow-empty", "--message", "Theirs")
    git(repo, "push", "origin", "main:fix")
    with pytest.raises(UnreachableError, match="rejected"):
        push_branch(repo, "fix", Settings())


def test_a_missing_or_unclear_remote_is_named(repo):
    with pytest.raises(InputError, match="no remote to push to"):
        push_branch(repo, "fix", Settings())
    for name in ("one", "two"):
        git(repo, "remote", "add", name, str(repo.parent / "remote.git"))
    with pytest.raises(InputError, match="one, two"):
        push_branch(repo, "fix", Settings())
    git(repo, "config", "remote.pushDefault", "two")
    assert push_branch(repo, "fix", Settings()) == "two"


def test_the_branchs_remote_is_found_beside_a_tag_of_the_same_name(repo):
    for name in ("origin", "fork"):
        git(repo, "remote", "add", name, str(repo.parent / "remote.git"))
    git(repo, "config", "branch.main.pushRemote", "fork")
    git(repo, "tag", "main")
    assert push_branch(repo, "fix", Settings()) == "fork"
