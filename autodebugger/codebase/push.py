"""Pushing one branch, with credentials that reach no file, command line or message."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from urllib.parse import unquote, urlsplit

from autodebugger.settings import Settings
from autodebugger.support.errors import InputError, RefusedError, UnreachableError
from autodebugger.support.git import run_git, try_git
from autodebugger.support.programs import NO_ASKPASS
from autodebugger.support.redaction import MARK

_HELPER = (
    '!answer() { test "$1" != get || '
    'printf "username=%s\\npassword=%s\\n" "$AD_GIT_USER" "$AD_GIT_PASSWORD"; }; answer'
)
_OPENSSH = re.compile(r"""\A(?:\S*/)?ssh(?:\.exe)?(?=\s|\Z)""")
_SHOWN = 10


def push_branch(
    repo: Path,
    branch: str,
    settings: Settings,
    remote: str | None,
    fix: str,
    confirm: Callable[[str], bool],
) -> str:
    """Push `branch` under its own name, never by force. Returns the name of the remote.

    Any commit but `fix` that the remote lacks needs a yes from `confirm`.
    """
    remote, ref = _choose_remote(repo, remote), f"refs/heads/{branch}"
    urls = run_git(repo, "remote", "get-url", "--push", "--all", "--", remote).text.splitlines()
    fetched_from = run_git(repo, "remote", "get-url", "--", remote).text
    password = settings.git_password.get_secret_value() if settings.git_password else ""
    options, env = _credentials(urls[0], settings.git_user, password)
    env |= _no_prompts(repo)

    def reach(*arguments: str) -> str:
        done = try_git(repo, *options, *arguments, env=env, terminal=False)
        if done.ok:
            return done.text
        output = re.sub(r"(?<=://)[^/\s]+@", "", done.output)
        check = "AD_GIT_USER and AD_GIT_PASSWORD" if _is_http(urls[0]) else "your access to it"
        raise UnreachableError(
            f"The commit is on {branch}, but pushing it to {remote} failed.\n"
            f"{output.replace(password, MARK) if password else output}\n",
            f"Check {check}, or run `git push {remote} {branch}`.",
        )

    unpublished: dict[str, str] = {}
    for url in urls:
        # By its name where we can, so that its own configuration applies.
        listed = reach("ls-remote", "--heads", "--", remote if url == fetched_from else url)
        unpublished |= _missing_from(repo, ref, remote, listed)
    if others := [line for sha, line in unpublished.items() if sha != fix]:
        count = f"{len(others)} other commit{'s' if len(others) > 1 else ''}"
        shown = "".join(f"\n  {line}" for line in others[:_SHOWN])
        more = "\n  …" if others[_SHOWN:] else ""
        fact = f"Pushing {branch} would also publish {count} that {remote} lacks:{shown}{more}\n"
        if not confirm(f"{fact}Push all the same?"):
            raise RefusedError(
                f"Nothing was pushed. {fact}",
                f"Push your own work first, or publish it all with `git push {remote} {branch}`.",
            )
    reach("push", "--no-follow-tags", "--recurse-submodules=no", "--", remote, f"{ref}:{ref}")
    return remote


def _missing_from(repo: Path, ref: str, remote: str, listed: str) -> dict[str, str]:
    """The commits of `ref` that are on none of the branches that `ls-remote` listed, described."""
    tips = dict(line.split("\trefs/heads/")[::-1] for line in listed.splitlines())
    # `--missing` keeps a partial clone from fetching what it is asked about.
    walk = ("rev-list", "--ignore-missing", "--missing=allow-any")
    here = set(run_git(repo, *walk, "--no-walk", ref, *tips.values(), "--").text.split())
    # Of a branch that has moved on since the last fetch, we know where it was then.
    known = (sha if sha in here else f"refs/remotes/{remote}/{name}" for name, sha in tips.items())
    lines = run_git(repo, *walk, "--pretty=oneline", ref, "--not", *known, "--").data
    commits = (line.decode(errors="replace").partition(" ") for line in lines.splitlines())
    return {sha: f"{sha[:8]} {subject[:72]}" for sha, _, subject in commits}


def _is_http(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


def _credentials(url: str, user: str | None, password: str) -> tuple[list[str], dict[str, str]]:
    """The options and variables that give git our password."""
    if not (password and _is_http(url)):
        return [], {}
    address = urlsplit(url)
    user = user or unquote(address.username or "git")
    if re.search(r"[\0\r\n]", user + password):
        raise InputError("AD_GIT_USER or AD_GIT_PASSWORD holds a line break.", "Remove it.")
    # The empty helper drops those of the user, which would store the password. Ours answers
    # for the remote's host alone, and so not for one that it redirects to.
    host = f"{address.scheme}://{address.netloc.rpartition('@')[2]}"
    options = ["-c", "credential.helper=", "-c", f"credential.{host}.helper={_HELPER}"]
    return options, {"AD_GIT_USER": user, "AD_GIT_PASSWORD": password}


def _no_prompts(repo: Path) -> dict[str, str]:
    env = {"GIT_TERMINAL_PROMPT": "0", "GCM_INTERACTIVE": "never", **NO_ASKPASS}
    ssh = os.environ.get("GIT_SSH_COMMAND") or try_git(repo, "config", "core.sshCommand").text
    if ssh or not os.environ.get("GIT_SSH"):
        # An ssh that merely cannot ask would try empty passwords, which can lock an account.
        env["GIT_SSH_COMMAND"] = _OPENSSH.sub(r"\g<0> -oBatchMode=yes", ssh or "ssh")
    return env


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
