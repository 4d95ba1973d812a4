"""The jobs of a run."""

import contextlib
import random
import shlex
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from harness import Sandbox, wait_until

from .checker import OWN_FAILURE, Ledger, Submission

_TASK = Path(__file__).with_name("task.sh")
_REQUESTS = {
    "--tpu-topology=2x2x1": 40,
    "--tpu-topology=2x2x2": 28,
    "--tpu-topology=2x2x4": 15,
    "--tpu-topology=2x2x2 --tpu-slices=2": 5,
    "--tpu-topology=2x4x4": 6,
    "--tpu-topology=4x4x4": 5,
    "--tpu-topology=4x4x8": 1,
}
_SHARE_THAT_FAILS = 0.05
_SHARE_THAT_IS_CANCELLED = 0.08


def job_script(sandbox: Sandbox, seconds: float, exit_status: int = 0) -> str:
    task = shlex.join(map(str, [_TASK, sandbox.emulator.port, sandbox.emulator.token, seconds]))
    return f"JOB_HOSTS=$(scontrol show hostnames | xargs) srun {task} && exit {exit_status}"


class Workload:
    def __init__(self, sandbox: Sandbox, ledger: Ledger, dice: random.Random) -> None:
        self._sandbox = sandbox
        self._ledger = ledger
        self._dice = dice
        self._cancels: dict[str, float] = {}
        self._lock = threading.Lock()

    def submit(self) -> None:
        dice = self._dice
        (request,) = dice.choices(list(_REQUESTS), list(_REQUESTS.values()))
        submission = Submission(fails=dice.random() < _SHARE_THAT_FAILS)
        seconds = round(dice.uniform(0.2, 2.5), 1)
        script = job_script(self._sandbox, seconds, OWN_FAILURE if submission.fails else 0)
        with self._lock:
            job = self._sandbox.sbatch(*request.split(), "--time=10", script=script)
            self._ledger.jobs[job.id] = submission
        if dice.random() < _SHARE_THAT_IS_CANCELLED:
            self._cancels[job.id] = time.time() + dice.uniform(0, 4)

    def cancel_due(self) -> None:
        for job in [job for job, due in self._cancels.items() if due <= time.time()]:
            del self._cancels[job]
            with self._lock:
                self._ledger.jobs[job].cancel_time = time.time()
                self._sandbox.run("scancel", "--quiet", job, check=False)

    @contextlib.contextmanager
    def paused_and_saved(self) -> Iterator[None]:
        """Submits nothing meanwhile, and begins once slurmctld has on disk all that came before."""
        state, marker = self._sandbox.dir / "state/job_state", f"marker-{time.time_ns()}"

        def is_saved() -> bool:
            with contextlib.suppress(FileNotFoundError):
                return marker.encode() in state.read_bytes()
            return False

        with self._lock:
            self._sandbox.sbatch("--partition=cpu", "--hold", f"--job-name={marker}")
            wait_until(is_saved, "slurmctld to save its jobs")
            yield
