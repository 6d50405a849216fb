"""A throwaway kube-apiserver and etcd on loopback. They admit objects, and run no pod."""

import json
import secrets
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from deploy.programs import answers, free_ports, program, running

_HINT = "conda-forge has kubernetes-server, kubernetes-client, etcd and openssl"


@dataclass(frozen=True)
class Kubectl:
    """Knows only the throwaway server: it gets none of the caller's environment."""

    folder: Path

    @property
    def config(self) -> Path:
        return self.folder / "kubeconfig"

    def __call__(self, *arguments: str, given: Any = None) -> subprocess.CompletedProcess[str]:
        files = ["--filename=-"] if given else []
        return subprocess.run(
            [program("kubectl", hint=_HINT), *arguments, *files],
            input=json.dumps(given),
            capture_output=True,
            text=True,
            env={"HOME": str(self.folder), "KUBECONFIG": str(self.config)},
        )


@contextmanager
def control_plane(folder: Path) -> Iterator[Kubectl]:
    """`folder` gets the keys, the data and the logs."""
    with _etcd(folder) as etcd_url, _api_server(folder, etcd_url) as kubectl:
        yield kubectl


@contextmanager
def _etcd(folder: Path) -> Iterator[str]:
    url, peer_url = (f"http://127.0.0.1:{port}" for port in free_ports(2))
    command = [
        program("etcd", hint=_HINT),
        f"--data-dir={folder / 'etcd'}",
        f"--listen-client-urls={url}",
        f"--advertise-client-urls={url}",
        f"--listen-peer-urls={peer_url}",
        f"--initial-advertise-peer-urls={peer_url}",
        f"--initial-cluster=default={peer_url}",
    ]
    with running(command, url, folder / "etcd.log", lambda: answers(f"{url}/health"), env={}):
        yield url


@contextmanager
def _api_server(folder: Path, etcd_url: str) -> Iterator[Kubectl]:
    (port,), token = free_ports(1), secrets.token_hex()
    url, key, tokens = f"https://127.0.0.1:{port}", folder / "accounts.key", folder / "tokens.csv"
    openssl = program("openssl", hint=_HINT)
    subprocess.run([openssl, "genrsa", "-out", key, "2048"], check=True, capture_output=True)
    tokens.write_text(f"{token},admin,admin,system:masters\n")
    (egress := folder / "egress.json").write_text(_no_egress(folder / "nowhere"))
    kubectl = Kubectl(folder)
    kubectl.config.write_text(_kubeconfig(url, folder / "apiserver.crt", token))
    command = [
        program("kube-apiserver", hint=_HINT),
        f"--etcd-servers={etcd_url}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        f"--secure-port={port}",
        "--endpoint-reconciler-type=none",  # which would refuse a loopback address
        f"--cert-dir={folder}",
        f"--token-auth-file={tokens}",
        "--authorization-mode=RBAC",
        f"--service-account-issuer={url}",
        f"--service-account-key-file={key}",
        f"--service-account-signing-key-file={key}",
        "--service-cluster-ip-range=10.0.0.0/24",
        "--allow-privileged",  # as on most clusters, which leave that to the pod standard
        "--disable-admission-plugins=ServiceAccount",  # no controller makes the accounts
        f"--egress-selector-config-file={egress}",
    ]

    def is_ready() -> bool:
        return kubectl("get", "--raw=/readyz", "--request-timeout=5s").returncode == 0

    with running(command, url, folder / "kube-apiserver.log", is_ready, env={}):
        yield kubectl


def _no_egress(missing_socket: Path) -> str:
    """Through a webhook or an APIService, a manifest could make the server call any address."""
    proxy = {"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": str(missing_socket)}}}
    return json.dumps(
        {
            "apiVersion": "apiserver.k8s.io/v1beta1",
            "kind": "EgressSelectorConfiguration",
            "egressSelections": [
                {"name": name, "connection": proxy} for name in ("cluster", "controlplane")
            ],
        }
    )


def _kubeconfig(url: str, certificate: Path, token: str) -> str:
    cluster = {"server": url, "certificate-authority": str(certificate)}
    return json.dumps(
        {
            "clusters": [{"name": "local", "cluster": cluster}],
            "users": [{"name": "admin", "user": {"token": token}}],
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": "admin"}}],
            "current-context": "local",
        }
    )
