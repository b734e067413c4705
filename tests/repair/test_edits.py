import pytest

from autodebugger.repair.edits import Replacement, patch_of
from autodebugger.support.errors import InputError
from tests.support.repos import make_repo, write_files

LATIN = b"# coding: latin-1\r\nname = 'caf\xe9'\r\nsize = 1\r\n"


@pytest.fixture(scope="module")
def repo(tmp_path_factory):
    files = {
        ".gitignore": "local.py\n",
        "pkg/a.py": "def f():\n    x = 1\n    y = 1\n",
        "b.py": LATIN,
    }
    return write_files(make_repo(tmp_path_factory.mktemp("repo"), files), {"local.py": "a = 1"})


def patch(repo, *edits):
    return patch_of(repo, repo, [Replacement(file=f, old=old, new=new) for f, old, new in edits])


def test_edits_apply_in_order_across_files_and_keep_encoding_and_line_endings(repo):
    edits = [("b.py", "size = 1\n", "size = 2\nmore = 3\n"), ("b.py", "more = 3", "more = 'é'")]
    made = patch(repo, *edits, ("pkg/new.py", "", "z = 1\n"))
    assert [(c.path, c.before, c.after) for c in made.changes] == [
        ("b.py", LATIN, LATIN.replace(b"size = 1", b"size = 2\r\nmore = '\xe9'")),
        ("pkg/new.py", None, b"z = 1\n"),
    ]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (("pkg/a.py", "= 1", "= 2"), "more than once in pkg/a.py: at lines 2 and 3"),
        (("pkg/a.py", "\tx = 1", "x = 2"), "nearest text is at line 2:\n    x = 1"),
        (("a.py", "x = 1", "x = 2"), "Try: pkg/a.py"),
        (("pkg/a.py", "", "x = 2"), "exists already"),
        (("pkg/a.py", "x = 1", "x = 1"), "change nothing"),
        (("pkg/a.py", "x = 1", "x = '[redacted]'"), "stands for a secret"),
        (("pkg", "", "x"), "cannot be a file"),
        (("b.py/c.py", "", "x"), "cannot be a file|not a usable path"),
        (("../out.py", "", "x"), "not a file inside the repo"),
        ((".git/hooks/pre-commit", "", "x"), "not source"),
        ((".env", "", "x"), "secrets file"),
        (("local.py", "a = 1", "a = 2"), "ignored by git"),
    ],
)
def test_a_wrong_edit_is_told_what_would_work(repo, edit, message):
    with pytest.raises(InputError, match=message):
        patch(repo, edit)
