"""A model's words, as they stream."""

from contextlib import ExitStack, suppress

from rich.console import Console
from rich.text import Text

from autodebugger.console.questions import held_still
from autodebugger.support.plaintext import one_line, plain


class Speech:
    """Writes a reply piece by piece, with the spinner held still until it ends."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._pause: ExitStack | None = None
        self._held = ""

    def write(self, text: str, speaker: str) -> None:
        # Space at either end of a reply is dropped, so it is held until more text follows.
        text = self._held + plain(text.replace("\r", ""))
        shown = text.rstrip()
        self._held = text[len(shown) :]
        if not shown:
            return
        with suppress(OSError):
            if self._pause is None:
                self._pause = ExitStack()
                self._pause.enter_context(held_still())
                self._console.print(Text(f"\n{one_line(speaker)}", "bold magenta"))
                shown = f"  {shown.lstrip()}"
            # Indented, so that a model cannot write a line that passes for one of ours.
            self._console.file.write(shown.replace("\n", "\n  "))
            self._console.file.flush()

    def end(self) -> None:
        held, self._pause, self._held = self._pause, None, ""
        if held:
            with held, suppress(OSError):
                self._console.print("\n")
