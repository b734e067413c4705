"""What the tests against outside servers share: finding their programs, and running them."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress

import pytest

from tests.support.servers import wait_for


def need_program(name, *folders):
    """The program's path, from `folders` if any are given, else from PATH.

    Without it the test is skipped, but in CI it fails.
    """
    if found := shutil.which(name, path=os.pathsep.join(map(str, folders)) or None):
        return found
    return give_up(f"{name} is not installed; .ci/install-servers would do it")


def need_server(name, *folders):
    """`need_program` for a server or a browser. `AD_TEST_NO_SERVERS=1` leaves their tests out."""
    if os.environ.get("AD_TEST_NO_SERVERS"):
        pytest.skip("AD_TEST_NO_SERVERS is set")
    return need_program(name, *folders)


def give_up(reason):
    """Skip the test, but fail it in CI."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def self_signed(folder):
    """The files of a key and of its certificate for 127.0.0.1."""
    openssl, key, certificate = need_program("openssl"), folder / "key.pem", folder / "cert.pem"
    curve = ["-name", "prime256v1", "-genkey", "-noout"]
    subprocess.run([openssl, "ecparam", *curve, "-out", key], check=True)
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(
        [openssl, "req", "-x509", "-key", key, *subject, "-out", certificate], check=True
    )
    return key, certificate


@contextmanager
def running(argv, ready, *, user=None, stop=signal.SIGKILL, env=None):
    """Run a server from when `ready()` is true until the block ends.

    `user` is the account for a server that refuses to be root.
    """
    account = []
    if user and os.geteuid() == 0:
        account = [f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups"]
    if account or shutil.which("setpriv"):
        # It then also ends when the tests are killed.
        argv = ["setpriv", *account, f"--pdeathsig={stop.name.removeprefix('SIG')}", *argv]
    with tempfile.TemporaryFile("ab+") as log:
        process = subprocess.Popen(
            list(map(str, argv)),
            cwd="/",
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            wait_for(lambda: process.poll() is not None or ready(), timeout=240)
            assert process.poll() is None, os.pread(log.fileno(), 1 << 20, 0).decode()
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, stop)
            process.wait()
