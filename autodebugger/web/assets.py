"""The page's files: ours, and the libraries that the build has put beside the package."""

from contextlib import suppress
from functools import cache
from importlib import resources
from pathlib import Path

LIBRARIES = "autodebugger_browser"
MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
    ".txt": "text/plain",
}
NO_MAP = "export default null;\n"


@cache
def assets() -> dict[str, str]:
    """The text of each file, by its name."""
    files = {"cytoscape.js": NO_MAP}
    folders = [resources.files(__package__) / "static"]
    # Without the libraries the build has warned, and the page says so where the map would be.
    with suppress(ModuleNotFoundError):
        folders.append(resources.files(LIBRARIES))
    for folder in folders:
        for file in folder.iterdir():
            if Path(file.name).suffix in MEDIA_TYPES:
                files[file.name] = file.read_text(encoding="utf-8")
    return files
