"""The jobs of a run."""

import random
import shlex
import time
from pathlib import Path

from harness import Sandbox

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
_SHARE_THAT_IGNORES_A_CRASH = 0.2


def job_script(
    sandbox: Sandbox, seconds: float, exit_status: int = 0, crash_status: int = 1
) -> str:
    task = shlex.join(map(str, [_TASK, sandbox.emulator.port, sandbox.emulator.token, seconds]))
    return f"""
        export JOB_RUN=$(date +%s.%N)
        touch "runs/$SLURM_JOB_NAME+${{SLURM_RESTART_COUNT:-0}}+$JOB_RUN"
        export JOB_HOSTS=$(scontrol show hostnames | xargs)
        # srun gives up if slurmctld is killed while it answers; a careful script asks again.
        until errors=$(srun --overlap {task} 2>&1); do
            echo "$errors"
            grep -qE 'Unable to (confirm|create).*(Zero Bytes|not connected|reset by peer)' \\
                <<<"$errors" || exit {crash_status}
        done
        exit {exit_status}"""


class Workload:
    def __init__(self, sandbox: Sandbox, ledger: Ledger, dice: random.Random) -> None:
        self._sandbox = sandbox
        self._ledger = ledger
        self._dice = dice
        self._cancels: dict[str, float] = {}

    def submit(self) -> None:
        dice = self._dice
        (request,) = dice.choices(list(_REQUESTS), list(_REQUESTS.values()))
        submission = Submission(fails=dice.random() < _SHARE_THAT_FAILS)
        seconds = round(dice.uniform(0.2, 2.5), 1)
        crash_status = int(submission.fails or dice.random() >= _SHARE_THAT_IGNORES_A_CRASH)
        script = job_script(self._sandbox, seconds, OWN_FAILURE * submission.fails, crash_status)
        name = f"job{len(self._ledger.jobs) + 1}"
        self._ledger.jobs[name] = submission
        # If slurmctld is killed before it answers, the job may or may not be there.
        argv = ("sbatch", *request.split(), "--time=10", f"--job-name={name}")
        self._sandbox.run(*argv, input=f"#!/bin/bash\n{script}\n", check=False)
        submission.time = time.time()
        if dice.random() < _SHARE_THAT_IS_CANCELLED:
            self._cancels[name] = time.time() + dice.uniform(0, 4)

    def cancel_due(self) -> None:
        for name in [name for name, due in self._cancels.items() if due <= time.time()]:
            del self._cancels[name]
            self._ledger.jobs[name].cancel_time = time.time()
            self._sandbox.run("scancel", "--quiet", f"--name={name}", check=False)
