"""Import this, and submitit's wait() and result() last until Slurm is done with the job.

Left alone, submitit takes the first attempt's error for the result, though the job restarts.
"""

import subprocess
import time
from typing import Any

import submitit


def is_queued(job_id: str) -> bool:
    """True also while tpuslice asks whether broken hardware made the job fail."""
    squeue = subprocess.run(
        ["squeue", "--noheader", f"--jobs={job_id}"], capture_output=True, text=True, check=False
    )
    if squeue.returncode:
        return "Invalid job id" not in squeue.stderr
    return bool(squeue.stdout)


def wait(job: Any) -> None:
    pause = 1.0
    while is_queued(job.job_id):
        time.sleep(pause)
        pause = min(pause * 1.2, 30)


submitit.SlurmJob.wait = wait
