"""A sandbox whose hosts each have a network namespace. No link leads to this machine's own."""

import contextlib
import ctypes
import os
import pwd
import re
import socket
import subprocess
from collections.abc import Iterator

from tpuslice_sandbox.cluster import CPU_HOSTS
from tpuslice_sandbox.waiting import wait_until

from .sandbox import Sandbox

HEAD = CPU_HOSTS[0]
TPU_HOSTS = [f"tpu{number:04}" for number in range(4)]
_SUBNET = "192.0.2"
_CLONE_NEWNET = 0x40000000
_LIBC = ctypes.CDLL(None, use_errno=True)


def can_make_namespaces() -> bool:
    probe = ["unshare", "--net", "--mount", "true"]
    return os.getuid() == 0 and subprocess.run(probe, check=False).returncode == 0


def _check(result: int) -> None:
    if result:
        raise OSError(ctypes.get_errno(), "cannot change the network namespace")


class Network:
    """Until `stack` closes, this thread is on the controller, which also is the switch."""

    def __init__(self, stack: contextlib.ExitStack, **options: object) -> None:
        self._stack = stack
        self._namespaces: dict[str, int] = {}
        self._slurmds: dict[str, subprocess.Popen[str]] = {}
        self.addresses = {host: f"{_SUBNET}.{10 + i}" for i, host in enumerate(TPU_HOSTS)}
        self.addresses |= {HEAD: f"{_SUBNET}.100", "stranger": f"{_SUBNET}.200"}
        self._remember("machine")
        stack.callback(self._enter, "machine")
        for name in (*self.addresses, "controller"):
            _check(_LIBC.unshare(_CLONE_NEWNET))
            self._remember(name)
        self._ip(f"link add switch type bridge\naddress add {_SUBNET}.1/24 dev switch")
        self._ip("link set lo up\nlink set switch up")
        for name, address in self.addresses.items():
            far_end = f"peer name eth0 netns /proc/{os.getpid()}/fd/{self._namespaces[name]}"
            self._ip(f"link add to-{name} up master switch type veth {far_end}")
            with self.on(name):
                self._ip(f"link set lo up\nlink set eth0 up\naddress add {address}/24 dev eth0")
        self.sandbox = stack.enter_context(Sandbox(watch=False, **options))  # type: ignore[arg-type]
        self._spread()

    def _remember(self, name: str) -> None:
        self._namespaces[name] = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
        self._stack.callback(os.close, self._namespaces[name])

    def _enter(self, name: str) -> None:
        _check(_LIBC.setns(self._namespaces[name], _CLONE_NEWNET))

    def _ip(self, commands: str) -> None:
        subprocess.run(["ip", "-batch", "-"], input=f"{commands}\n", text=True, check=True)

    def _spread(self) -> None:
        sandbox, layout = self.sandbox, self.sandbox.control.layout
        sandbox.drain(",".join(set(sandbox.control.hosts) - set(self.addresses)))
        for daemon in (*sandbox.control.hosts, "slurmctld"):
            sandbox.stop_daemon(daemon)
        text = layout.slurm_conf.read_text()
        for old, new in {
            r"\(127\..*\)": f"({_SUBNET}.1)",
            r"CommunicationParameters=.*": "",
            r"(NodeName=tpu.*NodeAddr=)\S+": rf"\g<1>{_SUBNET}.[10-25]",
            r"(NodeName=cpu.*NodeAddr=)\S+": rf"\g<1>{_SUBNET}.[100-{99 + len(CPU_HOSTS)}]",
        }.items():
            text = re.sub(old, new, text)
        layout.slurm_conf.write_text(text)
        settings = layout.tpuslice_conf.read_text()
        layout.tpuslice_conf.write_text(settings.replace("TrustedNetwork=yes\n", ""))
        sandbox.start_daemon("slurmctld")
        for host in (HEAD, *TPU_HOSTS):
            self.start_slurmd(host)

    @contextlib.contextmanager
    def on(self, host: str) -> Iterator[None]:
        self._enter(host)
        try:
            yield
        finally:
            self._enter("controller")

    def start_slurmd(self, host: str, setup: str = "true") -> None:
        """Replaces any that runs. `setup` is a shell command, run in its own mount namespace."""
        if host in self._slurmds:
            self._slurmds[host].terminate()
            self._slurmds[host].wait()
        started = self.sandbox.log(host).count("slurmd started")
        script = f"{setup} && exec slurmd -D -N {host}"
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with self.on(host):
            self._slurmds[host] = self.sandbox.start(
                "unshare",
                "--mount",
                "sh",
                "-c",
                script,
                **quiet,  # type: ignore[arg-type]
            )
        wait_until(lambda: self.sandbox.log(host).count("slurmd started") > started, "slurmd")

    def nft(self, host: str, command: str) -> str:
        with self.on(host):
            return self.sandbox.output("/usr/sbin/nft", command)

    def reaches(self, source: str, target: str, port: int, user: str = "root") -> bool:
        """`target` is a host, or an address as `source` sees it."""
        with self.on(source):
            os.seteuid(pwd.getpwnam(user).pw_uid)
            try:
                connection = socket.socket()
            finally:
                os.seteuid(0)
        with connection:
            connection.settimeout(0.5)
            return connection.connect_ex((self.addresses.get(target, target), port)) == 0
