import os

import pytest

from autodebugger.codebase.files import (
    MAX_FILE_BYTES,
    find_file,
    inside_repo,
    is_test_file,
    python_files,
    read_file,
    repo_files,
)
from autodebugger.support.errors import InputError, RefusedError, UnreachableError
from tests.support.repos import git, make_repo, write_files


def test_the_repos_files_are_its_own_and_no_others(tmp_path):
    tracked = ["app.py", "gone.py", "café menu.txt", ".env", ".env.example", "env/settings.py"]
    libraries = ["py/pyvenv.cfg", "py/bin/tool.py", "vendor/site-packages/six.py"]
    repo = make_repo(tmp_path / "repo", dict.fromkeys(tracked + libraries, ""))
    write_files(repo, {"new.py": "", "sub/.gitignore": "made_*.py\n", "sub/made_1.py": ""})
    write_files(repo, {"conda/conda-meta/history": "", "conda/lib/os.py": ""})
    make_repo(repo / "nested", {"inner.py": ""})
    (repo / "gone.py").unlink()
    (repo / "link.py").symlink_to(write_files(tmp_path, {"outside.py": ""}) / "outside.py")

    assert python_files(repo) == ["app.py", "env/settings.py", "nested/inner.py", "new.py"]
    others = set(repo_files(repo)) - set(python_files(repo))
    assert {path for path in others if "gitignore" not in path} == {".env.example", "café menu.txt"}


def test_a_tracked_folder_that_became_a_link_is_not_followed(tmp_path):
    repo = make_repo(tmp_path / "repo", {"pkg/a.py": ""})
    (repo / "pkg").rename(tmp_path / "outside")
    (repo / "pkg").symlink_to(tmp_path / "outside")
    assert python_files(repo) == []


def test_listing_files_runs_no_program_that_the_repo_names(tmp_path):
    repo = make_repo(tmp_path / "repo", {"a.py": ""})
    git(repo, "config", "core.fsmonitor", f"touch {tmp_path}/ran")
    assert python_files(repo) == ["a.py"]
    assert not (tmp_path / "ran").exists()


def test_a_folder_with_no_git_is_walked(tmp_path):
    for name in ("app/main.py", ".cache/old.py", "env/pyvenv.cfg", "env/lib/tool.py", ".env"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert repo_files(tmp_path) == ["app/main.py"]


def test_a_machine_with_no_git_is_told_so(tmp_path, monkeypatch):
    (tmp_path / ".git").mkdir()
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UnreachableError, match="Install git"):
        repo_files(tmp_path)


@pytest.fixture(scope="module")
def repo(tmp_path_factory):
    outside = write_files(tmp_path_factory.mktemp("files"), {"outside.txt": "", "repo-2/a.py": ""})
    files = {"shop/cart.py": "", "shop/api.py": "", "admin/api.py": "", ".gitignore": "local.py"}
    repo = make_repo(outside / "repo", {**files, ".env": "", "local.py": ""})
    (repo / "out").symlink_to(outside)
    (repo / "notes.txt").symlink_to(".env")
    (repo / "basket.py").symlink_to("shop/cart.py")
    (repo / "loop").symlink_to("loop")
    return repo


@pytest.mark.parametrize("path", ["shop/cart.py", "./admin/../shop//cart.py", "shop\\cart.py"])
def test_any_spelling_of_a_path_inside_is_accepted(repo, path):
    assert inside_repo(repo, path) == "shop/cart.py"
    assert inside_repo(repo, repo / "basket.py") == "shop/cart.py"


@pytest.mark.parametrize(
    "path",
    [
        *("../outside.txt", "../repo-2/a.py", "out/outside.txt", "out/new.py", "..\\outside.txt"),
        *("", ".git/config", ".GIT/config", "sub/.git/hooks/x", ".autodebugger/probes/a.json"),
        *(".env", ".ENV", ".env.", "api/.env.production", "prod.env", "notes.txt", ".netrc"),
        *("tls/server.key", "id_rsa", ".aws/config", "secrets.yaml", "secrets/db_password"),
        *("client_secret_1.json", "credentials.json", ".streamlit/secrets.toml", "prod.tfvars"),
    ],
)
def test_paths_outside_and_secrets_files_are_refused(repo, path):
    with pytest.raises(RefusedError):
        inside_repo(repo, path)


@pytest.mark.parametrize(
    "path", [".env.example", "secrets.py", "secrets/views.py", "keys.json", "id_rsa.pub", "env.py"]
)
def test_files_that_only_sound_secret_are_allowed(repo, path):
    assert inside_repo(repo, path) == path


@pytest.mark.parametrize("path", ["a\0b", "x" * 5000, "\ud800"], ids=["null", "long", "surrogate"])
def test_an_impossible_path_is_an_input_error(repo, path):
    with pytest.raises(InputError, match="not a usable path"):
        inside_repo(repo, path)


def test_a_file_is_found_by_a_unique_ending(repo):
    assert find_file(repo, "cart.py") == "shop/cart.py"


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("api.py", "matches 2 files. Try: admin/api.py, shop/api.py"),
        ("shop/crat.py", "Try: shop/cart.py"),
        ("shop", "Try: shop/api.py, shop/cart.py"),
        ("local.py", "ignored by git"),
        ("loop", "loop"),
    ],
)
def test_a_miss_names_what_would_work(repo, path, message):
    with pytest.raises(InputError, match=message):
        find_file(repo, path)


def test_only_text_of_a_bounded_size_is_read(tmp_path):
    files = {"wide.txt": "café".encode("utf-16"), "a.db": b"SQLite\0\0\0\0\0\0", "big.txt": b""}
    os.truncate(write_files(tmp_path, files) / "big.txt", MAX_FILE_BYTES + 1)
    assert read_file(tmp_path, "wide.txt").text == "café"
    with pytest.raises(InputError, match="not a text file"):
        read_file(tmp_path, "a.db")
    with pytest.raises(InputError, match="larger than 2 MB"):
        read_file(tmp_path, "big.txt")


def test_tests_are_told_from_code():
    tests = [
        "tests/data.json",
        "a/test/b.py",
        "test_a.py",
        "a_test.py",
        "a/tests.py",
        "conftest.py",
    ]
    assert all(map(is_test_file, tests))
    assert not any(map(is_test_file, ["contest.py", "latest/a.py", "testimony.py", ""]))
