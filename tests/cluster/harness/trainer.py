"""A stand-in for training that saves and exits 0 when it is warned, and a script around it."""

from pathlib import Path

from tpuslice_sandbox.waiting import wait_until

from .sandbox import Sandbox

# It halts at step 6 of 20 in its first run. Saving takes a moment, as a real checkpoint does.
TRAIN = """#!/bin/bash
rank=${SLURM_PROCID:-0}
trap 'sleep 1; echo 6 >ckpt.$rank; echo "saved at 6"; exit 0' "${1:-TERM}"
if [[ -e ckpt.$rank ]]; then
    echo "resumed from $(<ckpt.$rank)"
elif [[ ! -e up.$rank ]]; then
    touch up.$rank
    echo "at step 6"
    while [[ ! -e finish ]]; do sleep 0.1; done
fi
echo 20 >ckpt.$rank
"""

PUBLISH = "cat ckpt.0 >>published; rm ckpt.*"


class Trainer:
    """A directory of its own that holds ./train."""

    def __init__(self, sandbox: Sandbox) -> None:
        self.dir = Path(sandbox.output("mktemp", "--directory", f"--tmpdir={sandbox.work}"))
        (self.dir / "train").write_text(TRAIN)
        (self.dir / "train").chmod(0o755)

    def wait_for_tasks(self, count: int) -> None:
        wait_until(lambda: len(list(self.dir.glob("up.*"))) == count, f"{count} tasks")

    @property
    def published(self) -> list[str]:
        """The step of each model that was published."""
        path = self.dir / "published"
        return path.read_text().split() if path.exists() else []

    @property
    def checkpoints(self) -> list[str]:
        return [path.read_text().strip() for path in self.dir.glob("ckpt.*")]
