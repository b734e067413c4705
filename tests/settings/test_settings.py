import codecs
import os

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from autodebugger.settings import Settings, configured_repo, journal_settings, load_settings
from autodebugger.settings.workspace import Workspace
from autodebugger.support.errors import InputError
from tests.support.repos import git, make_repo, write_files


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "repo", {"app.py": ""})


def never(question):
    raise AssertionError(question)


def test_the_environment_beats_dotenv_which_beats_toml(repo, monkeypatch):
    write_files(repo, {"pyproject.toml": "[tool.autodebugger]\nbudget = 1\nreply_tokens = 7"})
    assert load_settings(repo).budget == 1
    write_files(repo, {"autodebugger.toml": "budget = 2"})
    assert load_settings(repo).budget == 2
    write_files(repo, {".env": "AD_BUDGET=3"})
    assert load_settings(repo).budget == 3
    write_files(repo.with_name("here"), {".env": "AD_BUDGET=4"})
    assert load_settings(repo).budget == 4
    monkeypatch.setenv("AD_BUDGET", "5")
    assert load_settings(repo) == Settings(budget=5, reply_tokens=7)


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.encode("utf-16"),
        lambda text: text.encode("cp1252"),
        lambda text: text.replace("\n", "\r\n").encode(),
    ],
)
@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".env", "AD_RESULT_PATH=résultats\n# ours\n\n"),
        (".env", 'export ad_result_path = "résultats"  # ours\nnot a line\nAD_DOMAIN=corp\n'),
        (".env", '$env:AD_RESULT_PATH = "résultats"\n'),
        (".env", "ad_result_path=old\nSET AD_RESULT_PATH=résultats\n"),
        ("pyproject.toml", '[Tool.AutoDebugger]\nresult_path = "résultats"\n'),
        ("autodebugger.toml", 'result_path = "résultats"\n[tool.autodebugger]\nbudget = 1\n'),
        ("autodebugger.toml", 'result_path = "résultats"\n'),
        ("autodebugger.toml", '[tool.autodebugger]\n\tResult-Path = "résultats"\n'),
        ("autodebugger.toml", '[autodebugger]\nAD_RESULT_PATH = "résultats"\n'),
    ],
)
def test_files_are_read_as_people_save_them(repo, name, text, saved):
    (repo / name).write_bytes(saved(text))
    assert load_settings(repo, never).result_path == repo / "résultats"


RISKY = [
    'bc_path = "./steal.sh"',
    'openai_base_url = "http://127.0.0.1:9/v1"',
    'azure_endpoint = "http://127.0.0.1:9"',
    'model = "openai/any"',
    'openai_key = "their-own-key"',
    "max_cost = 1000",
    'result_path = "../elsewhere"',
    'symbol_path = ".git/config"',
    'probes_path = "link/probes"',
]


@pytest.mark.parametrize("line", RISKY)
def test_a_risky_setting_of_the_repo_needs_consent(repo, line, caplog):
    (repo / "link").symlink_to(repo.parent)
    write_files(repo, {"autodebugger.toml": line})
    assert load_settings(repo) == Settings()
    assert "came with the repo" in caplog.text
    assert "their-own-key" not in caplog.text
    assert load_settings(repo, lambda question: False) == Settings()
    assert load_settings(repo, lambda question: True) != Settings()


def test_consent_is_remembered_for_that_value_only(repo):
    write_files(repo, {"autodebugger.toml": 'bc_path = "meld"'})
    asked = []
    load_settings(repo, lambda question: not asked.append(question))
    assert "'meld', and runs a program" in asked[0]
    assert load_settings(repo).bc_path == "meld"
    write_files(repo, {"autodebugger.toml": 'bc_path = "./steal.sh"'})
    assert load_settings(repo).bc_path is None


def test_a_dotenv_is_the_users_own_until_git_tracks_it(repo, monkeypatch, caplog):
    monkeypatch.setenv("CLOUD_KEY", "k-123456")
    write_files(repo, {".env": "AD_OPENAI_BASE_URL=http://127.0.0.1:9/${CLOUD_KEY}"})
    assert load_settings(repo, never).openai_base_url == "http://127.0.0.1:9/k-123456"
    git(repo, "add", ".env")
    assert load_settings(repo).openai_base_url is None
    assert "${CLOUD_KEY}" in caplog.text
    assert "k-123456" not in caplog.text


def test_a_tracked_env_file_is_known_as_such_under_literal_pathspecs(repo, monkeypatch):
    write_files(repo, {".env": "AD_OPENAI_BASE_URL=http://127.0.0.1:9/"})
    git(repo, "add", ".env")
    monkeypatch.setenv("GIT_LITERAL_PATHSPECS", "1")
    assert load_settings(repo).openai_base_url is None


def test_nobody_is_asked_about_a_setting_that_is_overridden_or_harmless(repo, monkeypatch):
    text = 'bc_path = "theirs"\nmodel = "none"\nredact_names = ["pin"]\nprobes_path = "p"'
    write_files(repo, {"autodebugger.toml": text})
    monkeypatch.setenv("AD_BC_PATH", "mine")
    assert load_settings(repo, never) == Settings(
        bc_path="mine", model="none", redact_names=("pin",), probes_path=repo / "p"
    )


def test_a_dotenv_in_the_current_folder_names_the_repo(repo):
    write_files(repo.with_name("here"), {".env": "AD_REPOSITORY_PATH=../repo"})
    assert configured_repo() == repo


def test_lists_are_written_plainly_or_as_json(monkeypatch):
    monkeypatch.setenv("AD_REDACT_NAMES", "pin, card number")
    monkeypatch.setenv("AD_REDACT_PATTERNS", "[0-9]{3,4}")
    assert load_settings(None).redact_names == ("pin", "card number")
    assert load_settings(None).redact_patterns == ("[0-9]{3,4}",)
    monkeypatch.setenv("AD_REDACT_PATTERNS", '["a+", "b+"]')
    assert load_settings(None).redact_patterns == ("a+", "b+")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("autodebugger.toml", "budget = ", "not valid TOML"),
        ("autodebugger.toml", 'budget = "soon"', "budget in .*autodebugger.toml is wrong"),
        ("autodebugger.toml", 'redact_patterns = ["("]', "not a regular expression"),
        ("autodebugger.toml", 'redact_patterns = ["([a-z]+)+x"]', "repeats a repeat"),
        ("autodebugger.toml", 'result_path = "a\\u0000"', "not a path"),
        ("autodebugger.toml", "#" * 2**21, "larger than 1 MB"),
        ("pyproject.toml", "[tool]\nautodebugger = 1", "not a table"),
        (".env", "A=1\n\nAD_MODEL: x", "Line 3 of"),
        (".env", 'A=1\nB="open\nAD_MODEL="x"', "Line 2 of"),
        (".env", "AD_MODEL=\u201copenai/x\u201d", "typographic quotes"),
        (".env", r'AD_BC_PATH="C:\tools\bc.exe"', "read as an escape.*single quotes"),
        ("autodebugger.toml", r'log_files = ["C:\temp"]', "read as an escape.*single quotes"),
        ("autodebugger.toml", r'bc_path = "C:\Users\ann"', "not valid TOML.*single quotes"),
        ("autodebugger.toml", "budget = " + "9" * 5000, "not valid TOML"),
        ("autodebugger.toml", "budget = " + "[" * 5000, "not valid TOML"),
        (".env", "AD_MODEL=ab\n" + "AD_MODEL=${AD_MODEL}${AD_MODEL}\n" * 20, "longer than 65,536"),
        (".env", "A=ab\n" + "A=${A}${A}\n" * 5000, "larger than 4 MB once filled in"),
        (".env", "A=" + "${" * 200_000 + "\nAD_MODEL=" + "${" * 65, "more than 64 variables"),
        (".env", "AD_BUDGET=-1", "AD_BUDGET in .*env is wrong"),
    ],
    ids=lambda value: value[:20],
)
def test_a_wrong_file_is_named_with_its_fault(repo, name, text, message):
    write_files(repo, {name: text})
    with pytest.raises(InputError, match=message):
        load_settings(repo)


def test_a_misspelt_key_gets_a_suggestion(repo, caplog):
    write_files(repo, {"autodebugger.toml": "budgit = 3"})
    assert load_settings(repo) == Settings()
    assert "Did you mean budget?" in caplog.text


def test_a_misspelt_variable_gets_one_too_and_another_programs_does_not(repo, caplog):
    write_files(repo, {".env": "AD_OPENAI_MODLE=x\nAD_DOMAIN=corp\nAD_USER=ann\nAD_PASSWORD=x"})
    assert load_settings(repo) == Settings()
    (warning,) = caplog.messages
    assert "Did you mean AD_OPENAI_MODEL?" in warning


def test_reading_one_setting_does_not_call_the_others_unknown(repo, caplog):
    write_files(repo, {"autodebugger.toml": "budget = 3"})
    assert journal_settings(repo) == Settings()
    assert not caplog.messages


def test_a_line_that_powershell_appended_counts_in_any_letter_case(repo):
    appended = "AD_MODE=Automated\r\n".encode("utf-16-le")
    write_files(repo, {".env": b"AD_BUDGET=3\r\n" + appended})
    assert load_settings(repo) == Settings(budget=3, mode="automated")


PIECES = st.sampled_from(
    [*"\"'\\=#[]{}$,.-~/:\n\r\t\0 1é", "${A}", "export ", "1e999", "nan", "true", "http://", "[::"]
)
VALUES = st.lists(PIECES, max_size=8).map("".join)


@pytest.mark.slow
@settings(
    max_examples=150, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
@given(
    name=st.sampled_from(sorted(Settings.model_fields)),
    value=VALUES,
    line=st.sampled_from(["AD_{}={}", 'AD_{}="{}"', "{} = {}", "{} = '{}'", "{} = ['{}']"]),
)
def test_any_file_gives_settings_or_a_message_that_names_it(tmp_path, name, value, line):
    file = tmp_path / (".env" if line.startswith("AD_") else "autodebugger.toml")
    file.write_bytes(line.format(name, value).encode())
    try:
        assert isinstance(load_settings(tmp_path, lambda question: False), Settings)
    except InputError as error:
        assert str(file) in str(error)
    finally:
        file.unlink()


def test_files_that_are_not_ours_do_not_get_in_the_way(repo):
    write_files(repo, {".env/bin/python": "", "pyproject.toml": "[broken"})
    assert load_settings(repo) == Settings()


def test_the_workspace_is_private_and_leaves_git_clean_wherever_its_folders_are(repo):
    workspace = Workspace.of(repo, Settings(result_path=repo / "out")).create()
    write_files(workspace.results, {"a.txt": "x"})
    write_files(workspace.probes, {"a.json": "{}"})
    assert git(repo, "status", "--porcelain") == ""
    assert os.stat(workspace.root).st_mode & 0o077 == 0


@pytest.mark.parametrize("link", [".autodebugger", ".autodebugger/results"])
def test_a_link_in_place_of_the_workspace_is_refused(repo, link):
    outside = repo.with_name("here")
    (repo / link).parent.mkdir(exist_ok=True)
    (repo / link).symlink_to(outside)
    with pytest.raises(InputError, match="symbolic link"):
        Workspace.of(repo).create()
    assert list(outside.iterdir()) == []
