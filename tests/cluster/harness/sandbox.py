"""A running sandbox."""

import contextlib
import json
import os
import pwd
import re
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tpuslice_sandbox import SandboxError
from tpuslice_sandbox.control import Control
from tpuslice_sandbox.emulator import Emulator
from tpuslice_sandbox.layout import Layout
from tpuslice_sandbox.waiting import DEADLINE_SECONDS, wait_until

from .job import Job
from .paths import BUILD
from .scontrol import parse_fields

Result = subprocess.CompletedProcess[str]

# These would steer Slurm's commands, or send a request off this machine.
_FOREIGN_VARIABLE = re.compile(
    r"(SLURM|SBATCH|SALLOC|SRUN|SQUEUE|SINFO|SCANCEL|TPU|TPUSLICE|MEGASCALE)_.*|.*_proxy", re.I
)


def command_line(options: Mapping[str, object]) -> list[str]:
    """cubes=2 is --cubes=2, stock=True is --stock, watch=False is --no-watch; a list repeats."""
    words = []
    for keyword, value in options.items():
        name = keyword.replace("_", "-")
        if value is True:
            words += [] if name == "watch" else [f"--{name}"]
        elif value is False:
            words += [f"--no-{name}"] if name == "watch" else []
        else:
            values = value if isinstance(value, list | tuple) else [value]
            words += [f"--{name}={each}" for each in values]
    return words


class Sandbox:
    """Starts `tpuslice-sandbox up` with the options. close() takes it down and deletes it.

    Commands run in `work`, which every user can write, with the environment of DIR/env.
    """

    def __init__(self, *, prefix: Path = BUILD, subdirectory: str = "s", **options: object) -> None:
        if prefix == BUILD:
            # Or each job that fails would stay in the queue for half a minute.
            settings = options.get("tpuslice_conf", [])
            assert isinstance(settings, list | tuple)
            if "FaultGrace" not in str(settings):
                options["tpuslice_conf"] = ["FaultGrace=0", *settings]
        self.options = options
        self._top = Path(tempfile.mkdtemp(prefix="tpuslice-"))
        self._top.chmod(0o755)
        self._program = prefix / "bin/tpuslice-sandbox"
        self._background: list[subprocess.Popen[str]] = []
        self.dir = self._top / subdirectory
        self.work = self._top / "work"
        self.work.mkdir()
        self.work.chmod(0o1777)
        self.env = {k: v for k, v in os.environ.items() if not _FOREIGN_VARIABLE.fullmatch(k)}
        try:
            self.run(self._program, "up", self.dir, *command_line(options), timeout=600)
            variables = self.output("sh", "-c", '. "$0" && env -0', self.dir / "env")
        except BaseException:
            self.close()
            raise
        self.env = dict(entry.split("=", 1) for entry in variables.split("\0") if entry)
        self.control = Control(Layout(self.dir))
        self.hosts = [host for host in self.control.hosts if not host.startswith("cpu")]

    def __enter__(self) -> "Sandbox":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.end_background()
        if (self.dir / "sandbox.json").exists():
            self.run(self._program, "down", self.dir)
        shutil.rmtree(self._top, ignore_errors=True)

    @property
    def is_open(self) -> bool:
        return self._top.exists()

    # Commands

    def start(
        self, *argv: object, env: Mapping[str, str] | None = None, user: str = "", **popen: Any
    ) -> "subprocess.Popen[str]":
        """Starts a command in the background. `env` adds variables; `user` needs root."""
        variables = {**self.env, **(env or {})}
        if user:
            account = pwd.getpwnam(user)
            popen |= {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
            variables |= {"USER": user, "LOGNAME": user, "HOME": str(self.work)}
        for stream in ("stdin", "stdout", "stderr"):
            popen.setdefault(stream, subprocess.PIPE)
        popen.setdefault("cwd", self.work)
        process = subprocess.Popen(
            [str(word) for word in argv],
            env=variables,
            text=True,
            errors="replace",
            start_new_session=True,
            **popen,
        )
        self._background.append(process)
        return process

    def run(
        self,
        *argv: object,
        check: bool = True,
        input: str = "",
        timeout: float = DEADLINE_SECONDS,
        **start: Any,
    ) -> Result:
        """Runs a command to its end, and unless check=False requires that it succeeds."""
        process = self.start(*argv, **start)
        stdout, stderr = process.communicate(input, timeout)
        self._background.remove(process)
        if check and process.returncode != 0:
            command = " ".join(map(str, argv))
            raise SandboxError(f"`{command}` ended with {process.returncode}:\n{stdout}{stderr}")
        return Result(process.args, process.returncode, stdout, stderr)

    def output(self, *argv: object, **run: Any) -> str:
        return self.run(*argv, **run).stdout.strip()

    def json(self, *argv: object, **run: Any) -> Any:
        return json.loads(self.output(*argv, **run))

    def sbatch(self, *options: object, script: str = "sleep infinity", **run: Any) -> Job:
        """Submits a bash script, which may open with #SBATCH lines."""
        text = script if script.startswith("#!") else f"#!/bin/bash\n{script}\n"
        job_id = self.output("sbatch", "--parsable", *options, input=text, **run)
        return Job(self, job_id.partition(";")[0])

    def end_background(self) -> None:
        while self._background:
            process = self._background.pop()
            if process.poll() is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()

    # Slurm's view

    def job(self, job_id: int | str) -> Job:
        return Job(self, job_id)

    def queue(self, *options: str) -> list[Job]:
        """The jobs that have not ended; the options are squeue's."""
        ids = self.output("squeue", "--all", "--noheader", "--format=%A", *options)
        return [Job(self, job_id) for job_id in ids.split()]

    def node(self, host: str) -> dict[str, str]:
        return parse_fields(self.output("scontrol", "show", "node", host))

    def node_states(self) -> dict[str, str]:
        """As sinfo words them: idle, allocated, drained, down*, ..."""
        listing = self.output("sinfo", "--all", "--noheader", "--Node", "--format=%N %T")
        return dict(line.split() for line in listing.splitlines())

    def expand(self, hostlist: str) -> list[str]:
        return self.output("scontrol", "show", "hostnames", hostlist).split() if hostlist else []

    def drain(self, hosts: str, reason: str = "test") -> None:
        self.run("scontrol", "update", f"NodeName={hosts}", "State=DRAIN", f"Reason={reason}")

    def resume(self, hosts: str) -> None:
        self.run("scontrol", "update", f"NodeName={hosts}", "State=RESUME")

    @contextlib.contextmanager
    def tpuslice_settings(self, *lines: str) -> Iterator[None]:
        """Adds lines to tpuslice.conf for a while. Nodes see them at once; slurmctld does not."""
        path = self.control.layout.tpuslice_conf
        before = path.read_text()

        def replace(text: str) -> None:
            path.with_suffix(".new").write_text(text)
            path.with_suffix(".new").replace(path)

        replace(before + "".join(f"{line}\n" for line in lines))
        try:
            yield
        finally:
            replace(before)

    def log(self, daemon: str = "slurmctld") -> str:
        return self.control.layout.log(daemon).read_text(errors="replace")

    # The hardware and the daemons

    @property
    def emulator(self) -> Emulator:
        return Emulator(self.control.layout)

    def slices(self) -> list[dict[str, Any]]:
        return self.emulator.slices()

    def fail(self, host: str, fault: str = "chip") -> None:
        self.run("tpuslice-sandbox", "fail", host, "--fault", fault)

    def kill(self, host: str) -> None:
        self.run("tpuslice-sandbox", "kill", host)

    def repair(self, host: str) -> None:
        self.run("tpuslice-sandbox", "repair", host)

    def restart(self, daemon: str) -> None:
        self.run("tpuslice-sandbox", "restart", daemon)

    def stop_daemon(self, daemon: str) -> None:
        self.run("tpuslice-sandbox", "stop", daemon)

    def start_daemon(self, daemon: str) -> None:
        self.run("tpuslice-sandbox", "start", daemon)

    def cancel_all(self) -> None:
        """Returns once the queue is empty."""

        def is_empty() -> bool:
            jobs = self.queue()
            if jobs:
                self.run("scancel", "--quiet", *jobs, check=False)
            return not jobs

        wait_until(is_empty, "the queue to empty")
