import io
import sys

import pytest
from rich.console import Console

from autodebugger.codebase.patch import FileChange, Patch
from autodebugger.console.diff import coloured, show_diff
from autodebugger.settings import Settings

PATCH = Patch(
    (FileChange("shop/cart.py", b"n = 1\r\nok = a <= b\r\n", b"n = 1\r\nok = a < b\r\n"),)
)
COMPARE = """\
import pathlib, sys
for name in sys.argv[-2:]:
    print(pathlib.Path(name).parts[-2:], pathlib.Path(name).read_bytes())
sys.exit(1)
"""


def shown(patch, program=None, **options):
    console = Console(file=io.StringIO(), width=20, **{"force_terminal": False, **options})
    show_diff(console, patch, Settings(bc_path=program))
    return console.file.getvalue()


def test_without_a_terminal_it_is_the_plain_diff():
    assert shown(PATCH) == shown(PATCH.diff()) == PATCH.diff()


def test_a_terminal_gets_colours_and_the_changed_words():
    output = shown(PATCH, force_terminal=True, color_system="standard", no_color=False)
    assert "\x1b[31m-ok = a <\x1b[0m\x1b[7;31m=\x1b[0m" in output
    assert "\x1b[32m+ok = a < b" in output


def test_a_removed_sql_comment_is_not_taken_for_a_header():
    text = coloured(Patch((FileChange("a.sql", b"-- old\n", b""),)).diff())
    assert {text.plain[s.start : s.end]: s.style for s in text.spans}["--- old"] == "red"


def test_the_patch_cannot_steer_the_terminal():
    output = shown(Patch((FileChange("a.py", None, b"# \x1b[2J [red]x[/red]\n"),)))
    assert "+# \\x1b[2J [red]x[/red]" in output


@pytest.fixture
def program(tmp_path):
    script = tmp_path / "Beyond Compare"
    script.write_text(f"#!{sys.executable}\n{COMPARE}")
    script.chmod(0o755)
    return script


def test_the_outside_program_gets_both_files_byte_for_byte(program):
    assert shown(PATCH, str(program)).splitlines() == [
        r"('before', 'cart.py') b'n = 1\r\nok = a <= b\r\n'",
        r"('after', 'cart.py') b'n = 1\r\nok = a < b\r\n'",
    ]


def test_a_command_with_flags_gets_the_two_sides_of_a_stored_diff(program):
    assert shown(PATCH.diff(), f"'{program}' --wait").splitlines() == [
        r"('before', 'cart.py') b'@@ -1,2 +1,2 @@\nn = 1\nok = a <= b\n'",
        r"('after', 'cart.py') b'@@ -1,2 +1,2 @@\nn = 1\nok = a < b\n'",
    ]


@pytest.mark.parametrize("name", ["no-such-diff-program", "'unclosed", " "])
def test_a_program_that_cannot_run_gives_a_warning_and_the_diff(name):
    output = shown(PATCH, name)
    assert "AD_BC_PATH" in output
    assert output.endswith(PATCH.diff())
