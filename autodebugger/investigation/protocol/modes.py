"""When the person is asked: before each test, only when the run is stuck, or never."""

from autodebugger.journal.facts import Approval, Message
from autodebugger.journal.facts.protocol import PlannedTest, Stuck
from autodebugger.plaintext import one_line
from autodebugger.tools.run import Run


def may_test(run: Run, test: PlannedTest, parent: str) -> bool:
    """In the interactive mode, with nobody there to ask, it is a no."""
    if run.settings.mode != "interactive" or run.user.yes:
        return True
    lines = [f"Test {test.id}: {one_line(test.question, 300)}"]
    lines += [f"  {test.tool} {one_line(str(test.arguments or ''), 300)}"]
    for each in test.predictions:
        lines += [f"  If {each.hypothesis} is true: {one_line(str(each.if_true), 200)}"]
        lines += [f"  If it is false: {one_line(str(each.if_false), 200)}"]
    question = run.redactor.text("\n".join([*lines, "Run it?"]))
    granted = bool(run.user.confirm and run.user.confirm(question))
    run.record(Approval(question=question, granted=granted), [parent])
    return granted


def ask_for_help(run: Run, stuck: Stuck, wanted: str, parent: str) -> str:
    """The person's reply; empty when they have none, or are not to be asked."""
    user = run.user
    if run.settings.mode == "automated" or user.yes:
        return ""
    question = run.redactor.text(f"The investigation is stuck. {one_line(stuck.detail, 600)}")
    if user.ask:
        question += f"\n{wanted} Or nothing, to leave it:"
        reply = user.ask(question).strip()
    elif user.confirm and stuck.rule == "no_cause":
        question += " Go on testing?"
        reply = "Go on." * user.confirm(question)
    else:
        return ""
    asked = run.journal.record(Message(role="assistant", text=question), "Protocol", [parent])
    run.journal.record(Message(role="user", text=reply), "User", [asked.id])
    return reply
