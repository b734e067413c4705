"""A real sshd on loopback, with keys and configuration files of its own."""

import getpass
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.support.outside import need_program, need_server, running
from tests.support.servers import free_port, listening


@contextmanager
def sshd(folder):
    """Gives a client's configuration file, whose hosts are all this server or a closed port:

    `web` works, `stranger` has no known host key, `locked` refuses our key, and `gone` is down.
    """
    program = need_server("sshd", "/usr/sbin", os.environ["PATH"])
    for key in ("host", "user", "other"):
        keygen = [need_program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", folder / key]
        subprocess.run(keygen, check=True)
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)  # The empty folder that it confines itself to.
    port = free_port()
    (folder / "sshd_config").write_text(f"""
        ListenAddress 127.0.0.1:{port}
        HostKey "{folder}/host"
        AuthorizedKeysFile "{folder}/user.pub"
        PidFile none
        UsePAM no
        StrictModes no
        PasswordAuthentication no
        KbdInteractiveAuthentication no
        KexAlgorithms curve25519-sha256
        PermitUserRC no
        SetEnv "HOME={folder}"
    """)
    (folder / "known_hosts").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    (folder / "ssh_config").write_text(f"""
        Host stranger
            UserKnownHostsFile "{folder}/no_known_hosts"
            StrictHostKeyChecking no
        Host locked
            IdentityFile "{folder}/other"
        Host * !locked
            IdentityFile "{folder}/user"
        Host gone
            Port {free_port()}
        Host *
            HostName 127.0.0.1
            Port {port}
            User {getpass.getuser()}
            IdentitiesOnly yes
            IdentityAgent none
            UserKnownHostsFile "{folder}/known_hosts"
            GlobalKnownHostsFile /dev/null
            PermitLocalCommand yes
            LocalCommand touch "{folder}/local-command-ran"
    """)
    with running([program, "-D", "-e", "-f", folder / "sshd_config"], lambda: listening(port)):
        yield folder / "ssh_config"
