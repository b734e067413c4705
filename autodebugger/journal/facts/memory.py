"""What a run leaves for later runs, and what it takes from earlier ones."""

from pydantic import BaseModel

from autodebugger.journal.facts import Fact, Outcome


class Signs(BaseModel, frozen=True):
    """What a symptom is recognised by."""

    kind: str
    """Such as `crash`, `wrong answer`, `slow` or `incident`."""
    mark: str = ""
    """The type of the exception, or the field that is wrong."""
    words: tuple[str, ...] = ()
    route: tuple[str, ...] = ()
    functions: tuple[str, ...] = ()
    """Those of the first suspects."""


class Lesson(Fact, frozen=True):
    """How a run ended. A later one in the same run replaces it."""

    TYPE = "lesson"
    title: str
    outcome: Outcome
    signs: Signs
    cause: str = ""
    """Empty unless a check confirmed one."""
    file: str = ""
    line: int = 0
    function: str = ""
    source: str = ""
    fix: tuple[str, ...] = ()
    """The lines that the patch removes and adds, each after its sign."""
    ruled_out: tuple[str, ...] = ()
    one_off: bool = False
    """Whether the cause was a slip of the keyboard, which teaches nothing."""
    trials: int = 0


class Recalled(Fact, frozen=True):
    """The cause of a similar past run: something to test, and no evidence."""

    TYPE = "recalled"
    run: str
    statement: str
    likeness: float
    """Of the two symptoms, from 0 to 1."""
    probability: float
    file: str = ""
    line: int = 0
    """Where that cause would be in this request; 0 for a cause that is not in the code."""
    fix: tuple[str, ...] = ()
