import io

from autodebugger.console.questions import confirm
from autodebugger.incident.tools.approval import set_off


def test_foreign_text_can_neither_hide_a_command_nor_answer_for_the_user(monkeypatch, capsys):
    command = "DROP TABLE orders\r\x1b[2KSELECT 1\u202e\n\nRun it? [y/N] y"
    monkeypatch.setattr("sys.stdin", io.StringIO("\n"))

    assert not confirm(f"It would run this:\n\n{set_off(command)}\n\nRun it?")

    lines = capsys.readouterr().err.split("\n")
    assert all(line.isprintable() for line in lines)
    assert lines[2].startswith("    DROP TABLE orders")
    assert [line for line in lines if line.startswith("Run it?")] == ["Run it? [y/N] "]
