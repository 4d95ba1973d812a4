"""The environments that tasks start with."""

import json
import shlex
import sys
from typing import Any

from .sandbox import Sandbox

Environment = dict[str, str]

# One short line in one write, so that the lines of several tasks never mix.
_PROGRAM = """
import json, os
prefixes = ("TPU", "MEGASCALE", "JAX", "PJRT", "CLOUD_TPU", "SLURM_TPUSLICE_GRANT")
names = ("SLURM_PROCID", "SLURM_JOB_ID", "SLURMD_NODENAME")
shown = {k: v for k, v in os.environ.items() if k.startswith(prefixes) or k in names}
shown["cpus"] = " ".join(map(str, sorted(os.sched_getaffinity(0))))
os.write(1, json.dumps(shown).encode() + b"\\n")
"""

SHOW = [sys.executable, "-S", "-c", f"exec({_PROGRAM!r})"]
SHOW_LINE = shlex.join(SHOW)


def environments(output: str) -> list[Environment]:
    """What SHOW has printed among the lines of output, by rank."""
    found = [json.loads(line) for line in output.splitlines() if line.startswith('{"')]
    return sorted(found, key=lambda environment: int(environment.get("SLURM_PROCID", 0)))


def run_tasks(sandbox: Sandbox, *options: object, **run: Any) -> list[Environment]:
    return environments(sandbox.output("srun", *options, *SHOW, **run))


def column(tasks: list[Environment], name: str) -> list[str | None]:
    return [task.get(name) for task in tasks]
