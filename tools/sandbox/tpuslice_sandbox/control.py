"""Breaks, repairs and restarts the parts of a running sandbox."""

import contextlib
import time
from pathlib import Path

from . import SandboxError
from .cluster import CPU_HOSTS, hostlist
from .daemons import Daemons
from .emulator import Emulator
from .installation import Installation
from .journal import journal_of
from .layout import Layout
from .slurm_daemons import node_states
from .waiting import wait_until

FAULTS = ("chip", "hbm", "link", "cube-link", "stopped", "missing", "maintenance", "preempting")
_SAVE_SECONDS = 0.5
_SAVE_INTERVAL_SECONDS = 7
# Slurm sees a boot only in a later second than the host's last answer; slurmd starts in the next.
BOOT_SECONDS = 2


class Control:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.hosts: list[str] = layout.read_manifest()["hosts"]
        self.daemons = Daemons(layout)

    def down(self) -> None:
        self.daemons.kill_with_descendants()
        journal_of(self.layout / "state").unlink(missing_ok=True)

    def fail(self, host: str, fault: str) -> None:
        self._require_host(host)
        if host in CPU_HOSTS:
            raise SandboxError(f"{host} has no chips; `kill {host}` takes it down")
        Emulator(self.layout).set_host(host, fault)

    def kill(self, host: str) -> None:
        self._require_host(host)
        self.daemons.kill_with_descendants(host)
        self._death_mark(host).touch()
        self._tell_fabric(host, "stopped")

    def repair(self, host: str, installation: Installation) -> None:
        self._require_host(host)
        if not self.daemons.running(host):
            with contextlib.suppress(FileNotFoundError):
                up_at = self._death_mark(host).stat().st_mtime + BOOT_SECONDS
                time.sleep(max(up_at - time.time(), 0))
            preloaded = self.daemons.recorded(host).env.get("LD_PRELOAD", "")
            self.daemons.start_again(
                host,
                LD_PRELOAD=f"{preloaded} {installation.script_dir / 'sandbox-uptime.so'}",
                TPUSLICE_SANDBOX_BOOT=str(int(time.time()) - 1),
            )
        self._tell_fabric(host, "healthy")

    def stop(self, name: str) -> None:
        self.daemons.recorded(name)
        self.daemons.kill(name)
        self._death_mark(name).touch()

    def start(self, name: str) -> None:
        self._require_up()
        if not self.daemons.running(name):
            self.daemons.start_again(name)
        if name == "slurmctld":
            wait_until(self._hosts_have_registered, "the hosts to register with slurmctld")

    def restart(self, name: str) -> None:
        if name == "slurmctld" and self.daemons.running(name):
            self.wait_for_saved_state()
        self.stop(name)
        self.start(name)

    def wait_for_saved_state(self) -> None:
        """slurmctld saves a change up to five seconds late, and forgets it if killed before."""
        asked = time.time()

        def is_saved() -> bool:
            saved = 0.0
            for path in (self.layout / "state").glob("*_state*"):
                with contextlib.suppress(FileNotFoundError):
                    saved = max(saved, path.stat().st_mtime)
            quiet = _SAVE_SECONDS if saved > asked else _SAVE_INTERVAL_SECONDS
            return time.time() - saved > quiet

        wait_until(is_saved, "slurmctld to save its state")

    def _hosts_have_registered(self) -> bool:
        """Until then Slurm starts nothing, and an srun inside a job backs off for two minutes."""
        self.daemons.require_running("slurmctld")
        states = node_states(self.daemons.recorded("slurmctld").env)
        unknown = [host for host in self.hosts if states.get(host, "").startswith("unknown")]
        return bool(states) and not any(map(self.daemons.running, unknown))

    def _require_up(self) -> None:
        if not self.daemons.any_alive():
            raise SandboxError(f"the sandbox in {self.layout.root} is down")

    def _death_mark(self, daemon: str) -> Path:
        return self.layout / "run" / f"{daemon}.killed"

    def _require_host(self, host: str) -> None:
        self._require_up()
        if host not in self.hosts:
            raise SandboxError(f"no host is named {host}; there are {hostlist(self.hosts)}")

    def _tell_fabric(self, host: str, state: str) -> None:
        if host not in CPU_HOSTS and self.daemons.running("emulator"):
            Emulator(self.layout).set_host(host, state)
