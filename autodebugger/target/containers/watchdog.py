"""Ends an `exec` that has fallen silent. Podman's may never end when its container restarts."""

import subprocess
import threading
import time

from autodebugger.target.containers.engine import SECONDS
from autodebugger.target.containers.inside.mirror import PULSE

_SILENCE = 16.0


class Watchdog:
    """What runs inside must send something every `PULSE` seconds, once it has started."""

    def __init__(self, client: "subprocess.Popen[bytes]") -> None:
        self._client, self._left = client, SECONDS
        self.has_fired = False
        threading.Thread(target=self._watch, daemon=True).start()

    def feed(self) -> None:
        self._left = _SILENCE

    def _watch(self) -> None:
        # Counted, and not read from the clock: while we are suspended, we hear nothing either.
        while self._left > 0 and self._client.returncode is None:
            time.sleep(PULSE)
            self._left -= PULSE
        if self._client.poll() is None:
            self.has_fired = True
            self._client.kill()
