"""A real Prometheus on loopback, with a past already in it, behind TLS and a password."""

import ssl
import subprocess
from contextlib import contextmanager, suppress

import httpx

from tests.support.outside import need_server, running
from tests.support.servers import free_port

USER, PASSWORD = "reader", "scrape-me-gently"
_BCRYPT = "$2b$04$L.E9Vc0J18BsLUmPrOg4EuSAFsSJXkLVqQbZAWuNyxi2o2cULDCc6"


@contextmanager
def prometheus(folder, series):
    """`series` maps a name with its labels to (time, value) pairs. Yields the settings for it."""
    server, promtool, openssl = map(need_server, ("prometheus", "promtool", "openssl"))
    lines = [f"{name} {v} {t}\n" for name, points in series.items() for t, v in points]
    (folder / "past.txt").write_text("".join(lines) + "# EOF\n")
    (folder / "prometheus.yml").write_text("global: {}\n")
    (folder / "web.yml").write_text(
        "tls_server_config: {cert_file: cert.pem, key_file: key.pem}\n"
        f"basic_auth_users: {{{USER}: '{_BCRYPT}'}}\n"
    )
    certificate = (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=test "
        "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    )
    backfill = "tsdb create-blocks-from openmetrics past.txt data"
    for program, words in ((openssl, certificate), (promtool, backfill)):
        subprocess.run([program, *words.split()], cwd=folder, check=True, capture_output=True)
    address = f"127.0.0.1:{free_port()}"
    argv = [
        server,
        f"--config.file={folder / 'prometheus.yml'}",
        f"--web.config.file={folder / 'web.yml'}",
        f"--storage.tsdb.path={folder / 'data'}",
        f"--web.listen-address={address}",
    ]
    trust = ssl.create_default_context(cafile=folder / "cert.pem")

    def is_ready():
        with suppress(httpx.TransportError):
            ready = f"https://{USER}:{PASSWORD}@{address}/-/ready"
            return httpx.get(ready, verify=trust, trust_env=False).status_code == 200

    with running(argv, is_ready):
        yield {
            "prometheus_url": f"https://{address}",
            "prometheus_user": USER,
            "prometheus_password": PASSWORD,
            "source_ca_file": folder / "cert.pem",
        }
