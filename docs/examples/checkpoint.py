"""Checkpoints that stay whole, whenever their writer is killed."""

import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

EVERY = 10  # steps


def restore(path: Path, initial: Mapping[str, ArrayLike]) -> tuple[int, dict[str, ArrayLike]]:
    """The last step that was saved, and its weights."""
    if not path.exists():
        return 0, dict(initial)
    weights = dict(np.load(path))
    return int(weights.pop("step")), weights


def save(path: Path, step: int, weights: Mapping[str, ArrayLike]) -> None:
    # No other job shares this name, and a restart writes over what a kill has left under it.
    unfinished = Path(f"{path}.{os.environ.get('SLURM_JOB_ID', os.getpid())}.unfinished")
    with unfinished.open("wb") as file:
        np.savez(file, step=step, **weights)
        file.flush()
        os.fsync(file.fileno())
    unfinished.replace(path)
    # Until then the rename could die with the host.
    directory = os.open(path.parent, os.O_RDONLY)
    os.fsync(directory)
    os.close(directory)
