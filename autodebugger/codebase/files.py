"""Which files are the repo's own, and which of them a tool may touch."""

import difflib
import os
import re
from collections.abc import Iterator
from functools import cache
from itertools import islice
from pathlib import Path, PurePosixPath

from autodebugger.codebase.text import SourceFile
from autodebugger.support.errors import InputError, RefusedError
from autodebugger.support.git import listed_files, working_tree
from autodebugger.support.userfiles import decode

MAX_FILE_BYTES = 2 * 2**20
MAX_WALKED = 20_000
_IS_WALKED = re.compile(r"(?!\.|node_modules$|__pycache__$).*")

_PRIVATE_FOLDERS = frozenset({".git", ".autodebugger"})
_LIBRARY_FOLDERS = frozenset({"site-packages", "dist-packages", "node_modules", "__pycache__"})
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
_LONE = re.compile("[\ud800-\udfff]")
_TEST_FOLDERS = frozenset({"tests", "test"})
_TEST_NAME = re.compile(r"test_.*\.py|.*_tests?\.py|tests?\.py|conftest\.py")

_SECRET_FOLDERS = frozenset({".ssh", ".aws", ".azure", ".gnupg", ".kube", ".docker", ".secrets"})
_SECRET_NAME = re.compile(
    r"""
      \.env([._-].*)? | .*\.env | \.envrc | \.flaskenv
    | [._]netrc | \.pgpass | \.my\.cnf | \.pypirc | \.npmrc | \.htpasswd | \.git-credentials
    | id_(rsa|dsa|ecdsa|ed25519)(?!.*\.(pub|py)$).* | kubeconfig
    | .*\.(pem|key|p8|p12|pfx|ppk|jks|keystore|keytab|kdbx|tfvars|tfstate(\.backup)?)
    | (.*[._-])?(secrets?|credentials?|service[_-]?account)([._-].*)?
      \.(json|ya?ml|toml|ini|cfg|conf|properties)
    | \.?(secrets?|credentials?)(\.txt)?
    """,
    re.VERBOSE,
)
_SAMPLE_ENDINGS = (".example", ".sample", ".template", ".dist")


def repo_files(repo: Path) -> list[str]:
    """The files that are tracked, or untracked and not ignored, as sorted relative paths.

    Virtual environments, symbolic links and secrets files are left out.
    """
    return sorted(set(_own_files(repo, "")))


def python_files(repo: Path) -> list[str]:
    return sorted(set(_own_files(repo, ".py")))


def is_test_file(path: str | Path) -> bool:
    """Tell by its relative path whether a file belongs to the repo's tests."""
    *folders, name = Path(path).parts or ("",)
    return bool(_TEST_NAME.fullmatch(name)) or not _TEST_FOLDERS.isdisjoint(folders)


def is_secrets_file(path: str) -> bool:
    """Tell by its relative path whether a file exists to hold keys or passwords."""
    *folders, name = path.lower().split("/")
    if not _SECRET_FOLDERS.isdisjoint(folders):
        return True
    if name.endswith((".py", *_SAMPLE_ENDINGS)):
        return False
    return "secrets" in folders or bool(_SECRET_NAME.fullmatch(name))


def inside_repo(repo: Path, path: str | Path) -> str:
    """Return `path`, which need not exist, relative to the repo and with links followed.

    Refuses a path outside the repo, in `.git` or the workspace, or of a secrets file.
    """
    repo = repo.resolve()
    given = str(path)
    try:
        os.fsencode(given)
        real = (repo / given.replace("\\", "/")).resolve()
        real.exists()  # Raises for a name that the file system cannot hold.
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"{given[:200]!r} is not a usable path.") from error
    if not real.is_relative_to(repo) or real == repo:
        raise RefusedError(
            f"{given} is not a file inside the repo.", f"Give a path relative to {repo}."
        )
    relative = real.relative_to(repo).as_posix()
    # Windows ignores trailing dots and spaces, and it and macOS ignore letter case.
    parts = [part.rstrip(". ").lower() for part in relative.split("/")]
    if private := _PRIVATE_FOLDERS.intersection(parts):
        raise RefusedError(f"{given} is in {min(private)}, which is not source.")
    if is_secrets_file("/".join(parts)) or is_secrets_file(Path(given).name):
        raise RefusedError(
            f"{given} is a secrets file, which no tool reads or changes.",
            "Read the code that uses it instead.",
        )
    return relative


def find_file(repo: Path, path: str) -> str:
    """Return the repo's own file that `path` names, in full or by a unique ending."""
    relative = inside_repo(repo, path)
    files = repo_files(repo)
    if relative in files:
        return relative
    if (repo / relative).is_file():
        raise RefusedError(
            f"{relative} is ignored by git or belongs to a library, so no tool reads it.",
            "If it is part of the service's source, `git add --force` it.",
        )
    endings = [file for file in files if file.endswith(f"/{relative}")]
    if len(endings) == 1:
        return endings[0]
    name = PurePosixPath(relative).name
    near = (
        endings
        or [file for file in files if file.startswith(f"{relative}/")]
        or [file for file in files if file.rpartition("/")[2] == name]
        or difflib.get_close_matches(relative, files)
    )
    raise InputError(
        f"{path} matches {len(endings)} files." if endings else f"There is no file {path}.",
        f"Try: {', '.join(near[:10])}." if near else "Give a path relative to the repo.",
    )


def find_folder(repo: Path, path: str) -> str | None:
    """Return a folder relative to the repo, empty for its top; `None` if `path` is no folder."""
    if not os.path.isdir(repo / path):
        return None
    return "" if (repo / path).samefile(repo) else inside_repo(repo, path)


def read_file(repo: Path, path: str) -> SourceFile:
    """Read one of `repo_files` to show or search it. Text in UTF-16 comes back as UTF-8."""
    try:
        with open(os.path.join(repo, path), "rb") as file:
            too_large = os.fstat(file.fileno()).st_size > MAX_FILE_BYTES
            data = b"" if too_large else file.read()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    if too_large:
        raise InputError(f"{path} is larger than {MAX_FILE_BYTES // 2**20} MB, so it is not read.")
    if b"\0" in data:
        data = decode(data).encode()
        if b"\0" in data:
            raise InputError(f"{path} is not a text file.")
    return SourceFile(path, data)


def _own_files(repo: Path, ending: str, prefix: str = "") -> Iterator[str]:
    root = str(repo / prefix)

    @cache
    def is_own(folder: str) -> bool:
        if not folder:
            return True
        parent, _, name = folder.rpartition("/")
        return (
            name not in _LIBRARY_FOLDERS
            and name not in _PRIVATE_FOLDERS
            and is_own(parent)
            and not os.path.islink(f"{root}/{folder}")
            and not any(os.path.exists(f"{root}/{folder}/{mark}") for mark in _ENVIRONMENT_MARKS)
        )

    for entry in _entries(Path(root)):
        path = entry.rstrip("/")
        full = f"{root}/{path}"
        if not is_own(path.rpartition("/")[0]) or os.path.islink(full):
            continue
        if os.path.isfile(full):
            # A name that is not valid Unicode could be put in no JSON answer.
            if path.endswith(ending) and not (is_secrets_file(prefix + path) or _LONE.search(path)):
                yield prefix + path
        elif os.path.exists(f"{full}/.git") and is_own(path):
            yield from _own_files(repo, ending, f"{prefix}{path}/")


def _entries(folder: Path) -> list[str]:
    """What git tracks or would add."""
    if working_tree(folder):
        return listed_files(folder, "--cached", "--others", "--exclude-standard")
    return list(islice(_walk(folder), MAX_WALKED))


def _walk(root: Path) -> Iterator[str]:
    """For a folder that has no git: all but what is hidden or installed."""
    for folder, folders, names in os.walk(root):
        installed = "pyvenv.cfg" in names
        folders[:] = [] if installed else sorted(filter(_IS_WALKED.fullmatch, folders))
        yield from (Path(folder, name).relative_to(root).as_posix() for name in sorted(names))
