"""Checks what a test left in a sandbox, and readies the sandbox for the next test."""

import re

from tpuslice_sandbox import SandboxError
from tpuslice_sandbox.cluster import HOSTS_PER_CUBE
from tpuslice_sandbox.waiting import wait_until

from .sandbox import Sandbox

_LOG_TAIL_LINES = 40
_IN_EVERY_LOG = re.compile(r"pmix|state (save )?file|Zero Bytes were transmitted")
_DEFORM_DEADLINE_SECONDS = 90
_RESET_SETTINGS = (
    *("form_seconds", "deform_seconds", "lag_seconds", "report_seconds", "notice_seconds"),
    *("read_quota", "odd_share", "latency_ms"),
)


class Cleanup:
    """Made before a test, to know which of the emulator's events are that test's."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._has_emulator = bool(sandbox.control.daemons.running("emulator"))
        self._earlier_violations = len(self._violations())

    def finish(self, may_keep_slices: bool) -> None:
        sandbox = self._sandbox
        sandbox.end_background()
        self._restart_stopped_daemons()
        if self._has_emulator:
            sandbox.emulator.clear_faults()
            sandbox.emulator.configure(**dict.fromkeys(_RESET_SETTINGS, 0))
        sandbox.cancel_all()
        try:
            if self._has_emulator and not may_keep_slices:
                self._require_clean_fabric()
        finally:
            if self._has_emulator:
                self._mend_hardware()
            self._resume_nodes()

    def _violations(self) -> list[object]:
        return list(self._sandbox.emulator.events()["violations"]) if self._has_emulator else []

    def _require_clean_fabric(self) -> None:
        sandbox = self._sandbox
        try:
            wait_until(lambda: not sandbox.slices(), "deforming", _DEFORM_DEADLINE_SECONDS)
        except SandboxError:
            raise SandboxError(f"slices are left formed: {sandbox.slices()}") from None
        if violations := self._violations()[self._earlier_violations :]:
            raise SandboxError(f"the fabric's rules were broken: {violations}")

    def _restart_stopped_daemons(self) -> None:
        sandbox, daemons = self._sandbox, self._sandbox.control.daemons
        for name in ("slurmctld", "watch"):
            if name in daemons.names() and not daemons.running(name):
                sandbox.start_daemon(name)
        dead = [host for host in sandbox.control.hosts if not daemons.running(host)]
        started = {host: sandbox.node(host).get("SlurmdStartTime") for host in dead}
        for host in dead:
            sandbox.repair(host)
        # Slurm sets a host down as it registers after a boot, so a resume must come later.
        wait_until(
            lambda: all(
                sandbox.node(host).get("SlurmdStartTime") != started[host] for host in dead
            ),
            "the hosts to register",
        )

    def _mend_hardware(self) -> None:
        sandbox, emulator = self._sandbox, self._sandbox.emulator
        for host in sandbox.hosts:
            emulator.set_host(host, "healthy")
        for cube in range(len(sandbox.hosts) // HOSTS_PER_CUBE):
            emulator.set_cube(f"c{cube}", degraded=False)
            emulator.request("POST", f"/emulator/cubes/c{cube}", {"stray": False})
        emulator.configure(
            form_seconds=float(str(sandbox.options.get("form_seconds", 0))),
            deform_seconds=float(str(sandbox.options.get("deform_seconds", 0))),
        )

    def _resume_nodes(self) -> None:
        sandbox = self._sandbox

        def all_in_service() -> bool:
            states = sandbox.node_states()
            hosts = sandbox.control.hosts
            out = [
                host for host in hosts if states.get(host, "").startswith(("dr", "down", "fail"))
            ]
            if out:
                update = ("scontrol", "update", f"NodeName={','.join(out)}", "State=RESUME")
                sandbox.run(*update, check=False)
            return not out and not any(states.get(host, "").endswith("*") for host in hosts)

        wait_until(all_in_service, "every node to be back in service")


def diagnosis(sandbox: Sandbox) -> str:
    """The ends of the logs that explain most failures."""
    daemons = sandbox.control.daemons
    parts = []
    hosts = sandbox.control.hosts
    for path in sorted((sandbox.dir / "log").iterdir(), key=lambda log: (log.stem in hosts, log)):
        if path.suffix == ".stderr" and daemons.running(path.stem):
            continue
        lines = path.read_text(errors="replace").splitlines()
        lines = [line for line in lines if not _IN_EVERY_LOG.search(line)]
        if path.stem in hosts:
            lines = [line for line in lines if "error:" in line or "fatal:" in line][-3:]
        if lines and path.stem != "munged":
            parts += [f"--- {path.name}", *lines[-_LOG_TAIL_LINES:]]
    return "\n".join(parts[: 6 * _LOG_TAIL_LINES])
