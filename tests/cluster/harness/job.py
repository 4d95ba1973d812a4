"""A submitted job."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tpuslice_sandbox import SandboxError
from tpuslice_sandbox.waiting import DEADLINE_SECONDS, wait_until

from .scontrol import parse_fields

if TYPE_CHECKING:
    from .sandbox import Sandbox

ENDED = (
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED"),
    *("NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"),
)


class Job:
    """Every property asks Slurm anew. str(job) is its id."""

    def __init__(self, sandbox: "Sandbox", job_id: int | str) -> None:
        self.sandbox = sandbox
        self.id = str(job_id)

    def __str__(self) -> str:
        return self.id

    def __repr__(self) -> str:
        return f"Job({self.id})"

    def __getitem__(self, field: str) -> str:
        return self.fields.get(field, "")

    @property
    def fields(self) -> dict[str, str]:
        return parse_fields(self.sandbox.output("scontrol", "show", "job", self.id))

    @property
    def state(self) -> str:
        return self["JobState"]

    @property
    def hosts(self) -> list[str]:
        return self.sandbox.expand(self["NodeList"].removeprefix("(null)"))

    @property
    def record(self) -> dict[str, Any]:
        """What tpuslice keeps in the job's AdminComment."""
        return dict(json.loads(self["AdminComment"] or "{}").get("tpuslice", {}))

    @property
    def output(self) -> str:
        """What the job has written so far."""
        path = Path(self["StdOut"])
        return path.read_text(errors="replace") if path.exists() else ""

    def cancel(self) -> None:
        self.sandbox.run("scancel", self.id)

    def cut_requeue_delay(self) -> None:
        """Not to nothing: slurmd fails a job that is launched in the second in which it ended."""
        self.wait_for("PENDING")
        self.sandbox.run("scontrol", "update", f"JobId={self}", "StartTime=now+2")

    def wait_for(self, *states: str, seconds: float = DEADLINE_SECONDS) -> "Job":
        """Waits for one of the states."""
        return self._wait(lambda: self.state in states, f"be {' or '.join(states)}", seconds)

    def wait_running(self) -> "Job":
        return self.wait_for("RUNNING")

    def wait_ended(self) -> "Job":
        return self.wait_for(*ENDED)

    def wait_completed(self) -> "Job":
        """Waits for the job to end, and requires that it succeeded."""
        if self.wait_ended().state != "COMPLETED":
            raise SandboxError(f"job {self} did not succeed\n{self._describe()}")
        return self

    def wait_for_output(self, text: str, count: int = 1) -> "Job":
        return self._wait(lambda: self.output.count(text) >= count, f"print {text!r} {count}x")

    def _wait(
        self, holds: Callable[[], bool], what: str, seconds: float = DEADLINE_SECONDS
    ) -> "Job":
        try:
            wait_until(holds, f"job {self} to {what}", seconds)
        except SandboxError as error:
            raise SandboxError(f"{error}\n{self._describe()}") from None
        return self

    def _describe(self) -> str:
        return self.sandbox.output("scontrol", "show", "job", self.id) + "\n" + self.output[-2000:]
