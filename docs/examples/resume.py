"""Data-parallel training that checkpoints, and resumes on whatever shape it is given.

sbatch --tpu-topology=4x4x4 --tpu-fallback=auto --tpu-watchdog=10m --tpu-max-restarts=3 \\
    --wrap='srun python resume.py --checkpoint=run-$SLURM_JOB_ID.npz'
"""

import argparse
import os
import sys
from pathlib import Path

import jax
from jax.experimental.multihost_utils import broadcast_one_to_all, reached_preemption_sync_point

import checkpoint
import model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkpoint", type=Path, required=True, help="on a shared file system")
    parser.add_argument("--steps", type=int, default=1000)
    arguments = parser.parse_args()

    jax.distributed.initialize()
    mesh = jax.sharding.Mesh(jax.devices(), "data")
    leads = jax.process_index() == 0
    # Hosts can see a shared file at different ages, so all take the leader's.
    saved = checkpoint.restore(arguments.checkpoint, model.initial_weights())
    done, weights = broadcast_one_to_all(saved)
    weights = {name: model.spread(value, mesh) for name, value in weights.items()}
    if leads:
        print(f"starting after step {done} on {os.environ['TPU_TOPOLOGY']}", flush=True)

    for step in range(done + 1, arguments.steps + 1):
        weights, loss = model.train_step(weights, model.spread(model.batch(step), mesh, "data"))
        # A process that runs far ahead of its devices can hang in their collectives.
        loss.block_until_ready()
        # JAX catches the SIGTERM of a warning, and has all processes agree on a step to stop at.
        warned = reached_preemption_sync_point(step)
        if leads and (warned or step % checkpoint.EVERY == 0 or step == arguments.steps):
            checkpoint.save(arguments.checkpoint, step, weights)
            print(f"step {step} loss {float(loss):.7f}", flush=True)
        if warned and step < arguments.steps:
            # Not 0: a time limit or scancel sends the same signal, and the work is not done.
            sys.exit(f"stopped after step {step}, on a warning" if leads else 1)


if __name__ == "__main__":
    main()
