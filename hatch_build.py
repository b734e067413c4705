"""Puts the web page's browser libraries into the wheel, as the lock file pins them."""

import base64
import hashlib
import io
import json
import os
import tarfile
import tempfile
import urllib.request
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

LOCK = "browser-libraries.lock.json"
# A package of its own, so that an editable install finds the files too.
PACKAGE = "autodebugger_browser"


class BrowserLibraries(BuildHookInterface):
    def initialize(self, version, build_data):
        self._folder = tempfile.TemporaryDirectory()
        for name, pin in json.loads(Path(self.root, LOCK).read_bytes()).items():
            try:
                archive = _download(name, pin)
            except OSError as error:
                # Many mirrors carry Python packages only, and all but one picture works without.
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
    registry = os.environ.get("NPM_CONFIG_REGISTRY") or "https://registry.npmjs.org"
    url = f"{registry.rstrip('/')}/{name}/-/{name}-{pin['version']}.tgz"
    with urllib.request.urlopen(url, timeout=30) as answer:
        archive = answer.read()
    if f"sha512-{base64.b64encode(hashlib.sha512(archive).digest()).decode()}" != pin["integrity"]:
        raise ValueError(f"{url} is not the archive that {LOCK} pins.")
    return archive
