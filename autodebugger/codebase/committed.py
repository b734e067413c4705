"""What the repo's latest commit holds already, and so a new commit cannot give away."""

import tempfile
from pathlib import Path

from autodebugger.support.git import try_git

MAX_SEARCHES = 200


class CommittedText:
    """`value in` it, if a file of HEAD has that as whole words. Past `MAX_SEARCHES`, none is."""

    def __init__(self, repo: Path) -> None:
        self._repo = repo
        self._found: dict[str, bool] = {}

    def __contains__(self, value: str) -> bool:
        is_one_line = bool(value.strip()) and value.isprintable()
        if is_one_line and value not in self._found and len(self._found) < MAX_SEARCHES:
            # Through a file, since anyone can read a command line.
            with tempfile.TemporaryDirectory() as folder:
                (file := Path(folder, "value")).write_text(value, encoding="utf-8")
                search = ("grep", "-qwIF", "-f", str(file), "HEAD", "--")
                self._found[value] = try_git(self._repo, *search).ok
        return self._found.get(value, False)
