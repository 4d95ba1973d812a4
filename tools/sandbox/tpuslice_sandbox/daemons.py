"""Starts and stops a sandbox's daemons.

Each daemon runs under a supervisor: a fork of this program that adopts whatever the daemon detaches
(slurmstepd, tasks, scripts) and lives as long as any of them. Its descendants are therefore
exactly what its daemon started, without cgroups and without root.
"""

import contextlib
import ctypes
import os
import pwd
import signal
import subprocess
from collections.abc import Collection, Sequence
from dataclasses import asdict, astuple, dataclass, field, replace
from pathlib import Path
from typing import NoReturn

from . import SandboxError
from .layout import Layout, read_record, write_record
from .processes import Process, descendants
from .waiting import wait_until

_PR_SET_NAME = 15
_PR_SET_CHILD_SUBREAPER = 36
_LIBC = ctypes.CDLL(None)


@dataclass(frozen=True)
class Daemon:
    """A program that stays in the foreground."""

    name: str
    argv: list[str]
    env: dict[str, str] = field(default_factory=dict)
    user: str | None = None  # None: whoever runs the sandbox
    writes_own_log: bool = False  # then its output, which repeats the log, goes to NAME.stderr


@dataclass(frozen=True)
class _Run:
    supervisor: Process
    daemon: Process | None


class Daemons:
    """The daemons of one sandbox, as recorded under its run/ directory."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._records = layout / "run"

    def start(self, *daemons: Daemon, hold_fds: Collection[int] = ()) -> None:
        """Returns once all have been executed. The supervisors keep hold_fds open."""
        for daemon in daemons:
            write_record(self._records / f"{daemon.name}.json", asdict(daemon))
        self._fork_supervisors(daemons, hold_fds)

    def start_again(self, name: str, **more_env: str) -> None:
        daemon = self.recorded(name)
        self._fork_supervisors([replace(daemon, env=daemon.env | more_env)], hold_fds=())

    def names(self) -> list[str]:
        return [path.stem for path in self._records.glob("*.json")]

    def recorded(self, name: str) -> Daemon:
        path = self._records / f"{name}.json"
        if not path.exists():
            raise SandboxError(f"this sandbox has no daemon named {name}")
        return Daemon(**read_record(path))

    def running(self, name: str) -> Process | None:
        daemons = (run.daemon for run in self._runs(name))
        return next((daemon for daemon in daemons if daemon and daemon.is_alive()), None)

    def any_alive(self) -> bool:
        return any(run.supervisor.is_alive() for run in self._runs("*"))

    def require_running(self, *names: str) -> None:
        for name in names:
            if not self.running(name):
                output = self._output(self.recorded(name))
                tail = "\n".join(output.read_text(errors="replace").splitlines()[-12:])
                raise SandboxError(f"{name} has stopped; {output} ends with:\n{tail}")

    def kill(self, name: str) -> None:
        """SIGKILL for the daemon alone: what it started lives on, as after a crash."""
        if daemon := self.running(name):
            daemon.kill()
            wait_until(lambda: not self.running(name), f"{name} to die")

    def kill_with_descendants(self, name: str = "*") -> None:
        """SIGKILL for a daemon and all that it ever started; by default, for every daemon."""
        supervisors = [run.supervisor for run in self._runs(name)]

        def none_left() -> bool:
            doomed = descendants(supervisors)
            others = [process for process in doomed if process.pid != os.getpid()]
            # On a host that dies, no process sees another's end. An orphan would be woken.
            for process in others:
                process.kill(signal.SIGSTOP)
            for process in (*reversed(others), *doomed):
                process.kill()
            return not any(supervisor.is_alive() for supervisor in supervisors)

        wait_until(none_left, "the sandbox's processes to die")
        for path in self._records.glob(f"{name}.*.run"):
            path.unlink(missing_ok=True)

    def _runs(self, name: str) -> list[_Run]:
        records = []
        for path in self._records.glob(f"{name}.*.run"):
            with contextlib.suppress(FileNotFoundError):  # its daemon has just been killed
                records.append(read_record(path))
        return [
            _Run(Process(*record["keeper"]), record["daemon"] and Process(*record["daemon"]))
            for record in records
        ]

    def _output(self, daemon: Daemon) -> Path:
        return self._layout.log(daemon.name).with_suffix(
            ".stderr" if daemon.writes_own_log else ".log"
        )

    def _fork_supervisors(self, daemons: Sequence[Daemon], hold_fds: Collection[int]) -> None:
        all_executed, executing = os.pipe()
        try:
            for daemon in daemons:
                if os.fork() == 0:
                    self._keep(daemon, executing, hold_fds)
        finally:
            os.close(executing)
            os.read(all_executed, 1)
            os.close(all_executed)

    def _keep(self, daemon: Daemon, executing: int, hold_fds: Collection[int]) -> NoReturn:
        try:
            _detach(self._layout.root, self._output(daemon), [executing, *hold_fds])
            started = _execute(daemon)
            supervisor, child = Process.find(os.getpid()), Process.find(started.pid)
            write_record(
                self._records / f"{daemon.name}.{os.getpid()}.run",
                {"keeper": supervisor and astuple(supervisor), "daemon": child and astuple(child)},
            )
            os.close(executing)
            _reap_all(daemon.name, started.pid)
        except OSError as error:
            os.write(2, f"cannot start {daemon.name}: {error}\n".encode())
        finally:
            os._exit(0)


def _detach(directory: Path, output: Path, keep_fds: Sequence[int]) -> None:
    """Leaves the caller's session, and lets go of its pipes and locks."""
    os.setsid()
    os.chdir(directory)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)
    _LIBC.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    _LIBC.prctl(_PR_SET_NAME, b"sandbox-parent", 0, 0, 0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(os.open(output, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644), 1)
    os.dup2(1, 2)
    for fd in {int(name) for name in os.listdir("/proc/self/fd")} - {0, 1, 2, *keep_fds}:
        with contextlib.suppress(OSError):
            os.close(fd)


def _execute(daemon: Daemon) -> "subprocess.Popen[bytes]":
    account = pwd.getpwnam(daemon.user) if daemon.user else None
    return subprocess.Popen(
        daemon.argv,
        env=daemon.env,
        start_new_session=True,
        user=account.pw_uid if account else None,
        group=account.pw_gid if account else None,
        extra_groups=os.getgrouplist(account.pw_name, account.pw_gid) if account else None,
    )


def _reap_all(name: str, daemon_pid: int) -> None:
    with contextlib.suppress(ChildProcessError):
        while True:
            pid, status = os.wait()
            if pid == daemon_pid:
                code = os.waitstatus_to_exitcode(status)
                how = f"signal {-code}" if code < 0 else f"status {code}"
                with contextlib.suppress(OSError):
                    os.write(2, f"{name} ended with {how}\n".encode())
