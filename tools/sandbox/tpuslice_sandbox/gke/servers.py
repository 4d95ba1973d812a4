"""Starts etcd, kube-apiserver and the controller. They bind and advertise 127.0.0.1 alone."""

import re
import secrets
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

from .. import SandboxError
from ..daemons import Daemon, Daemons
from ..layout import Layout, write_record
from ..plan import write_lines
from ..waiting import wait_until
from .clients import SLICES, ApiError, Client, kubernetes_client

_ACCOUNTS = "/api/v1/namespaces/slurm/serviceaccounts"
_COLLECTIONS = {
    "CustomResourceDefinition": "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
    "ServiceAccount": _ACCOUNTS,
    "ClusterRole": "/apis/rbac.authorization.k8s.io/v1/clusterroles",
    "ClusterRoleBinding": "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings",
}
_TOKEN_SECONDS = 365 * 86400


@dataclass(frozen=True)
class Gke:
    layout: Layout
    daemons: Daemons
    kube_apiserver: str
    rbac: Path
    slice_crd: Path | None

    @property
    def account(self) -> Path:
        """What Kubernetes would mount into slurmctld's pod: token and ca.crt."""
        return self.layout / "fabric/gke/account"

    @property
    def _private(self) -> Path:
        return self.layout / "fabric/gke/private"

    def start_servers(self, ports: Iterator[int]) -> list[str]:
        """Returns the settings for tpuslice.conf."""
        self.account.mkdir(parents=True)
        self._private.mkdir(mode=0o700)
        port, etcd_url = next(ports), f"http://127.0.0.1:{next(ports)}"
        self._make_credentials(port)
        self.daemons.start(self._etcd(etcd_url, next(ports)), self._apiserver(port, etcd_url))
        admin = kubernetes_client(self.layout)
        self._wait_for("kube-apiserver", lambda: admin.call("GET", "/api/v1/namespaces/default"))
        self._install(admin)
        self._wait_for("the Slice resource", lambda: admin.call("GET", SLICES))
        return [f"GkeEndpoint=https://127.0.0.1:{port}", f"GkeServiceAccount={self.account}"]

    def start_controller(self, emulator: Layout) -> None:
        """Returns once every VM of that running emulator has its Node."""
        command = [sys.executable, "-BPm", f"{__package__}.controller"]
        command += [str(self.layout.root), str(emulator.root)]
        packages = {"PYTHONPATH": str(Path(__file__).parents[2])}
        self.daemons.start(Daemon("slice-controller", command, packages))
        self._wait_for("the nodes", (emulator / "emulator/followed").exists)

    def _make_credentials(self, port: int) -> None:
        """One key serves TLS and signs the service account's token."""
        certificate, token = self.account / "ca.crt", secrets.token_hex(24)
        request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 365"
        subprocess.run(
            [
                _find("openssl", "install Debian's openssl"),
                *request.split(),
                *("-subj", "/CN=tpuslice-sandbox", "-addext", "subjectAltName=IP:127.0.0.1"),
                *("-keyout", str(self._private / "key.pem"), "-out", str(certificate)),
            ],
            check=True,
            capture_output=True,
        )
        write_lines(self._private / "users.csv", [f"{token},admin,admin,system:masters"])
        access = {"port": port, "token": token, "ca_file": str(certificate)}
        write_record(self._private / "admin.json", access)

    def _etcd(self, url: str, peer_port: int) -> Daemon:
        peer_url = f"http://127.0.0.1:{peer_port}"
        command = [
            _find("etcd", "install Debian's etcd-server"),
            f"--data-dir={self._private}/etcd",
            f"--listen-client-urls={url}",
            f"--advertise-client-urls={url}",
            f"--listen-peer-urls={peer_url}",
            f"--initial-advertise-peer-urls={peer_url}",
            f"--initial-cluster=default={peer_url}",
            "--unsafe-no-fsync",
        ]
        return Daemon("etcd", command)

    def _apiserver(self, port: int, etcd_url: str) -> Daemon:
        key = self._private / "key.pem"
        command = [
            _find(self.kube_apiserver, "get conda-forge's kubernetes-server; see --kube-apiserver"),
            f"--etcd-servers={etcd_url}",
            f"--secure-port={port}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--external-hostname=127.0.0.1",
            "--endpoint-reconciler-type=none",  # it refuses to publish a loopback address
            "--service-cluster-ip-range=10.0.0.0/24",  # only numbers: nothing routes or dials them
            f"--cert-dir={self._private}",
            f"--tls-cert-file={self.account}/ca.crt",
            f"--tls-private-key-file={key}",
            f"--token-auth-file={self._private}/users.csv",
            "--anonymous-auth=false",
            "--authorization-mode=RBAC",
            f"--service-account-issuer=https://127.0.0.1:{port}",
            f"--service-account-key-file={self.account}/ca.crt",
            f"--service-account-signing-key-file={key}",
        ]
        return Daemon("kube-apiserver", command)

    def _install(self, admin: Client) -> None:
        """The product gets only the rights that the shipped example grants."""
        admin.call("POST", "/api/v1/namespaces", {"metadata": {"name": "slurm"}})
        for file in (self.slice_crd or Path(__file__).with_name("slices.yaml"), self.rbac):
            for document in re.split(r"^---$", file.read_text(), flags=re.MULTILINE):
                if kind := re.search(
                    rf"^kind: ({'|'.join(_COLLECTIONS)})$", document, re.MULTILINE
                ):
                    admin.call("POST", _COLLECTIONS[kind[1]], document)
        request = {"spec": {"expirationSeconds": _TOKEN_SECONDS}}
        issued = admin.call("POST", f"{_ACCOUNTS}/tpuslice/token", request)
        write_lines(self.account / "token", [issued["status"]["token"]], mode=0o600)

    def _wait_for(self, what: str, probe: Callable[[], object]) -> None:
        def succeeds() -> bool:
            ours = {"etcd", "kube-apiserver", "slice-controller"}
            self.daemons.require_running(*ours.intersection(self.daemons.names()))
            try:
                return bool(probe())
            except ApiError as error:
                if error.may_pass or error.status == HTTPStatus.NOT_FOUND:
                    return False
                raise

        wait_until(succeeds, what)


def _find(program: str, mend: str) -> str:
    if found := shutil.which(program):
        return str(Path(found).absolute())
    raise SandboxError(f"--fabric gke needs {program}: {mend}")
