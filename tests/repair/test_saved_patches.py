import pytest

from autodebugger.codebase.patch import FileChange, Patch
from autodebugger.repair import saved_patches
from autodebugger.support.errors import InputError
from autodebugger.support.redaction import Redactor
from autodebugger.verify.verdict import Doubt, DoubtKind
from tests.support.repos import git, make_repo

FAR = b"key = 'kept-out-of-the-archive'\n" + b"\n" * 9
CHANGES = (
    FileChange("a.py", FAR + b"x = 1\n", FAR + b"x = 2\ny = 3\n"),
    FileChange(
        "mý dir/b.py", b"# caf\xe9\r\nb = 1\r\n\x0c\r\nc", b"# caf\xe9\r\nb = 2\r\n\x0c\r\nd"
    ),
    FileChange("new.py", None, b"n = 1\n"),
    FileChange("old.py", b"o = 1\n", None),
    FileChange("pkg/__init__.py", None, b""),
)
KEPT = saved_patches.Kept(
    Patch(CHANGES),
    FileChange("tests/test_a.py", None, b"pass\n"),
    (Doubt(DoubtKind.SAVED, "Another disagrees."),),
    "abc",
)


@pytest.fixture
def repo(tmp_path):
    saved_patches.save(tmp_path, KEPT, Redactor())
    return make_repo(tmp_path / "repo", {c.path: c.before for c in CHANGES if c.before is not None})


def test_the_saved_file_applies_with_git_byte_for_byte(repo):
    git(repo, "apply", saved_patches.patch_file(repo.parent, KEPT.patch.id))
    for change in KEPT.with_test.changes:
        file = repo / change.path
        assert (file.read_bytes() if file.exists() else None) == change.after


def test_a_patch_is_restored_before_and_after_it_is_applied(repo):
    assert saved_patches.load(repo.parent, KEPT.patch.id, repo) == KEPT
    git(repo, "apply", "--index", saved_patches.patch_file(repo.parent, KEPT.patch.id))
    git(repo, "commit", "-qm", "Apply")
    assert saved_patches.load(repo.parent, KEPT.patch.id, repo) == KEPT


def test_the_rest_of_a_source_file_is_not_stored(repo):
    saved = [file.read_bytes() for file in repo.parent.glob("*.patch*")]
    assert len(saved) == 2
    assert not any(b"kept-out" in data for data in saved)


def test_a_patch_whose_file_has_moved_on_says_so(repo):
    (repo / "a.py").write_text("other")
    git(repo, "commit", "-qam", "Move on")
    with pytest.raises(InputError, match=r"a\.py has changed since .*git apply"):
        saved_patches.load(repo.parent, KEPT.patch.id, repo)


def test_a_saved_patch_that_was_edited_is_not_the_verified_one(repo):
    (stored,) = repo.parent.glob("*.json")
    stored.write_text(stored.read_text().replace("x = 2", "x = 9"))
    with pytest.raises(InputError, match="changed after it was verified"):
        saved_patches.load(repo.parent, KEPT.patch.id, repo)


@pytest.mark.parametrize(("gap", "options"), [(0, ["--unidiff-zero"]), (1, []), (2, [])])
def test_a_secret_near_a_change_or_in_a_doubt_is_not_stored(tmp_path, gap, options):
    rest = b"\n" * gap + b"PAY_PASSWORD = 'Planted-1'\n"
    change = FileChange("settings.py", b"a = 0\nPRICE = 7\n" + rest, b"a = 0\nPRICE = 8\n" + rest)
    doubt = Doubt(DoubtKind.DISPUTED, "To 'confirm=Planted-2' another answers 400.")
    kept = saved_patches.Kept(Patch((change,)), doubts=(doubt,))
    redactor = Redactor()
    redactor.learn({"password": "Planted-2"})
    saved_patches.save(tmp_path, kept, redactor)
    repo = make_repo(tmp_path / "repo", {change.path: change.before})

    assert not any(b"Planted" in file.read_bytes() for file in tmp_path.glob("*.patch*"))
    restored = saved_patches.load(tmp_path, kept.patch.id, repo)
    assert (restored.patch, restored.doubts[0].text) == (kept.patch, redactor.text(doubt.text))
    file = saved_patches.patch_file(tmp_path, kept.patch.id)
    assert ("--unidiff-zero" in file.read_text()) == bool(options)
    git(repo, "apply", *options, file)
    assert (repo / change.path).read_bytes() == change.after
