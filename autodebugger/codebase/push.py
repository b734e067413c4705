"""Pushing one branch, with credentials that reach no file, command line or message."""

import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

from autodebugger.codebase.git import run_git, try_git
from autodebugger.errors import InputError, UnreachableError
from autodebugger.redaction import MARK
from autodebugger.settings import Settings

_HELPER = (
    '!answer() { test "$1" != get || '
    'printf "username=%s\\npassword=%s\\n" "$AD_GIT_USER" "$AD_GIT_PASSWORD"; }; answer'
)


def push_branch(repo: Path, branch: str, settings: Settings, remote: str | None = None) -> str:
    """Push `branch` under its own name, never by force. Returns the name of the remote."""
    remote = _choose_remote(repo, remote)
    url = run_git(repo, "remote", "get-url", "--push", "--", remote).text
    password = settings.git_password.get_secret_value() if settings.git_password else ""
    options: list[str] = []
    env = {"GIT_TERMINAL_PROMPT": "0"}
    if password and url.lower().startswith(("http://", "https://")):
        address = urlsplit(url)
        user = settings.git_user or unquote(address.username or "git")
        if re.search(r"[\0\r\n]", user + password):
            raise InputError("AD_GIT_USER or AD_GIT_PASSWORD holds a line break.", "Remove it.")
        env |= {"AD_GIT_USER": user, "AD_GIT_PASSWORD": password}
        # The empty helper drops those of the user, which would store the password. Ours answers
        # for the remote's host alone, and so not for one that it redirects to.
        host = f"{address.scheme}://{address.netloc.rpartition('@')[2]}"
        options = ["-c", "credential.helper=", "-c", f"credential.{host}.helper={_HELPER}"]

    ref = f"refs/heads/{branch}"
    push = ("push", "--no-follow-tags", "--recurse-submodules=no", "--", remote, f"{ref}:{ref}")
    done = try_git(repo, *options, *push, env=env)
    if not done.ok:
        output = re.sub(r"(?<=://)[^/\s]+@", "", done.output)
        raise UnreachableError(
            f"The commit is on {branch}, but pushing it to {remote} failed.\n"
            f"{output.replace(password, MARK) if password else output}\n",
            f"Check AD_GIT_USER and AD_GIT_PASSWORD, or run `git push {remote} {branch}`.",
        )
    return remote


def _choose_remote(repo: Path, named: str | None) -> str:
    remotes = run_git(repo, "remote").text.split()
    # `--short` would give `heads/main` where a tag is called `main` too.
    current = try_git(repo, "symbolic-ref", "--quiet", "HEAD").text.removeprefix("refs/heads/")
    keys = (f"branch.{current}.pushRemote", "remote.pushDefault", f"branch.{current}.remote")
    usual = [*(try_git(repo, "config", "--get", key).text for key in keys), "origin"]
    for choice in [named] if named else [*usual, *(remotes if len(remotes) == 1 else ())]:
        if choice in remotes:
            return choice
    if not remotes:
        raise InputError("The repo has no remote to push to.", "Add one with `git remote add`.")
    raise InputError(
        f"There is no remote {named or 'origin'}.",
        f"Choose among {', '.join(remotes)} with `git config remote.pushDefault NAME`.",
    )
