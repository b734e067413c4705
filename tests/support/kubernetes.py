"""A real Kubernetes API on loopback. It has no kubelet, so its pods never run."""

import json
import os
import secrets
import ssl
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest

from tests.support.outside import need_server, running, self_signed
from tests.support.pythons import CACHE
from tests.support.servers import free_port, listening

PROGRAMS = CACHE / "kubernetes" / "bin"


@dataclass
class Cluster:
    kubeconfig: Path
    """Its contexts: `test` is the administrator, `expired` has a wrong token, `gone` is down."""
    api: httpx.Client

    def create(self, path, **body):
        return self.api.post(path, json=body).raise_for_status().json()


@contextmanager
def kubernetes(folder):
    """While it runs, the `kubectl` on PATH is its own, and knows of no other cluster."""
    etcd, apiserver, _ = (need_server(n, PROGRAMS) for n in ("etcd", "kube-apiserver", "kubectl"))
    (key, certificate), token = self_signed(folder), secrets.token_hex(16)
    (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    store, peers, port = free_port(), free_port(), free_port()
    etcd_argv = [
        *(etcd, f"--data-dir={folder}/etcd", "--unsafe-no-fsync"),
        *(f"--{kind}-client-urls=http://127.0.0.1:{store}" for kind in ("listen", "advertise")),
        *(
            f"--{kind}-peer-urls=http://127.0.0.1:{peers}"
            for kind in ("listen", "initial-advertise")
        ),
        f"--initial-cluster=default=http://127.0.0.1:{peers}",
    ]
    api_argv = [
        *(apiserver, f"--etcd-servers=http://127.0.0.1:{store}", f"--secure-port={port}"),
        *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1"),
        *(f"--tls-cert-file={certificate}", f"--tls-private-key-file={key}"),
        *(f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}"),
        *("--service-account-issuer=test", f"--token-auth-file={folder}/tokens.csv"),
        *("--endpoint-reconciler-type=none", "--authorization-mode=RBAC", "--watch-cache=false"),
        *("--disable-admission-plugins=ServiceAccount", "--service-cluster-ip-range=10.0.0.0/24"),
    ]
    url = f"https://127.0.0.1:{port}"
    api = httpx.Client(
        base_url=url,
        headers={"Authorization": f"Bearer {token}"},
        verify=ssl.create_default_context(cafile=certificate),
        trust_env=False,
        timeout=120,
    )

    def ready():
        try:
            return listening(port) and all(
                api.get(path).is_success for path in ("/readyz", "/api/v1/namespaces/default")
            )
        except httpx.TransportError:
            return False

    cluster = Cluster(_kubeconfig(folder, url, certificate, token), api)
    with (
        api,
        running(etcd_argv, lambda: listening(store)),
        running(api_argv, ready),
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("PATH", f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}")
        patch.setenv("KUBECONFIG", str(cluster.kubeconfig))
        patch.setenv("KUBECACHEDIR", str(folder / "cache"))
        patch.setenv("KUBERC", "off")
        yield cluster


def _kubeconfig(folder, url, certificate, token):
    def named(kind, **entries):
        return [{"name": name, kind: entry} for name, entry in entries.items()]

    trust = {"certificate-authority": str(certificate)}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "test",
        "clusters": named(
            "cluster",
            up={"server": url, **trust},
            down={"server": f"https://127.0.0.1:{free_port()}", **trust},
        ),
        "users": named("user", admin={"token": token}, nobody={"token": "wrong"}),
        "contexts": named(
            "context",
            test={"cluster": "up", "user": "admin"},
            expired={"cluster": "up", "user": "nobody"},
            gone={"cluster": "down", "user": "admin"},
        ),
    }
    (folder / "kubeconfig").write_text(json.dumps(config))
    return folder / "kubeconfig"
