"""docs/examples/resume.py at a TPU's steady pace, with the troubles that goodput.py orders.

It logs to `progress` when each step begins. A file `crash` or `hang` strikes rank 1 once, and a
file `broken.HOST` ends every rank that runs there.
"""

import os
import time
from pathlib import Path

import numpy as np

import checkpoint
import model
import resume

STEP_SECONDS = float(os.environ["STEP_SECONDS"])
RANK = int(os.environ["SLURM_PROCID"])
real_batch = model.batch


def strikes(trouble: str) -> bool:
    if RANK != 1 or not Path(trouble).exists():
        return False
    Path(trouble).unlink()
    return True


def batch(step: int) -> np.ndarray:
    if strikes("crash") or Path(f"broken.{os.environ['SLURMD_NODENAME']}").exists():
        os._exit(1)
    if strikes("hang"):
        time.sleep(1e6)
    if RANK == 0:
        with Path("progress").open("a") as log:
            log.write(f"{time.time()} {step}\n")
        print("step", step, flush=True)
        time.sleep(STEP_SECONDS - time.time() % STEP_SECONDS)
    return real_batch(step)


model.batch = batch
checkpoint.EVERY = int(os.environ["CHECKPOINT_STEPS"])
resume.main()
