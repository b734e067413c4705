"""Puts the web page's browser libraries into the wheel, as the lock file pins them.

All but one picture works without them, so no fault of the network fails or holds up a build.
"""

import base64
import hashlib
import io
import json
import os
import queue
import tarfile
import tempfile
import threading
import urllib.request
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

LOCK = "browser-libraries.lock.json"
# A package of its own, so that an editable install finds the files too.
PACKAGE = "autodebugger_browser"
ANSWER_SECONDS = 15
DOWNLOAD_SECONDS = 60
MAX_BYTES = 32 * 2**20


class BrowserLibraries(BuildHookInterface):
    def initialize(self, version, build_data):
        self._folder = tempfile.TemporaryDirectory()
        for name, pin in json.loads(Path(self.root, LOCK).read_bytes()).items():
            try:
                archive = _download(name, pin)
            except Exception as error:
                self.app.display_warning(
                    f"Cannot download {name} ({error}), so the web page will list hypotheses "
                    "without their map. To have it, set NPM_CONFIG_REGISTRY and install again."
                )
                continue
            with tarfile.open(fileobj=io.BytesIO(archive)) as package:
                for inside, shipped in pin["files"].items():
                    path = Path(self._folder.name, shipped)
                    path.write_bytes(package.extractfile(f"package/{inside}").read())
                    build_data["force_include"][str(path)] = f"{PACKAGE}/{shipped}"

    def finalize(self, version, build_data, artifact_path):
        self._folder.cleanup()


def _download(name, pin):
    named = os.environ.get("NPM_CONFIG_REGISTRY") or os.environ.get("npm_config_registry")  # noqa: SIM112
    registry = (named or "https://registry.npmjs.org").rstrip("/")
    url = f"{registry}/{name}/-/{name}-{pin['version']}.tgz"
    answer = _within(ANSWER_SECONDS, urllib.request.urlopen, url)
    archive = _within(DOWNLOAD_SECONDS, answer.read, MAX_BYTES)
    if f"sha512-{base64.b64encode(hashlib.sha512(archive).digest()).decode()}" != pin["integrity"]:
        raise ValueError(f"the answer is not the archive that {LOCK} pins")
    return archive


def _within(seconds, function, argument):
    """A socket's timeout leaves out the name's look-up, and starts again for each address."""
    outcome = queue.SimpleQueue()

    def call():
        try:
            outcome.put(function(argument))
        except Exception as error:
            outcome.put(error)

    threading.Thread(target=call, daemon=True).start()
    try:
        result = outcome.get(timeout=seconds)
    except queue.Empty:
        raise TimeoutError(f"it took more than {seconds} s") from None
    if isinstance(result, Exception):
        raise result
    return result
