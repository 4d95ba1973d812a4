"""Data-parallel training that checkpoints, and resumes on whatever shape it is given.

sbatch --tpu-topology=4x4x4 --wrap='srun python resume.py --checkpoint=run.npz'
"""

import argparse
import os
from pathlib import Path

import jax
import numpy as np

import model

CHECKPOINT_EVERY = 10


def restore(path: Path) -> tuple[int, model.Weights]:
    if not path.exists():
        return 0, model.initial_weights()
    weights = dict(np.load(path))
    return int(weights.pop("step")), weights


def save(path: Path, step: int, weights: model.Weights) -> None:
    """By rename, since the job can be killed at any moment."""
    unfinished = path.with_suffix(".unfinished")
    with unfinished.open("wb") as file:
        np.savez(file, step=step, **jax.device_get(weights))
        file.flush()
        os.fsync(file.fileno())
    unfinished.replace(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkpoint", type=Path, required=True, help="on a shared file system")
    parser.add_argument("--steps", type=int, default=1000)
    arguments = parser.parse_args()

    jax.distributed.initialize()
    mesh = jax.sharding.Mesh(jax.devices(), "data")
    leads = jax.process_index() == 0
    done, weights = restore(arguments.checkpoint)
    weights = {name: model.spread(value, mesh) for name, value in weights.items()}
    if leads:
        print(f"starting after step {done} on {os.environ['TPU_TOPOLOGY']}", flush=True)

    for step in range(done + 1, arguments.steps + 1):
        weights, loss = model.train_step(weights, model.spread(model.batch(step), mesh, "data"))
        if leads and (step % CHECKPOINT_EVERY == 0 or step == arguments.steps):
            save(arguments.checkpoint, step, weights)
            print(f"step {step} loss {float(loss):.7f}", flush=True)


if __name__ == "__main__":
    main()
