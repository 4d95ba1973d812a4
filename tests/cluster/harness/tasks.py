"""The environments that tasks start with."""

import re
import shlex
import sys
from typing import Any

from .sandbox import Sandbox

Environment = dict[str, str]

# A line for each variable, since srun keeps only lines of under 1 KiB from mixing.
_PROGRAM = """
import os
prefixes = ("TPU", "MEGASCALE", "JAX", "PJRT", "CLOUD_TPU", "SLURM_TPUSLICE_GRANT")
names = ("SLURM_PROCID", "SLURMD_NODENAME")
shown = {k: v for k, v in os.environ.items() if k.startswith(prefixes) or k in names}
shown.pop("TPUSLICE_SANDBOX", None)
shown["cpus"] = " ".join(map(str, sorted(os.sched_getaffinity(0))))
for name, value in shown.items():
    os.write(1, f"process {os.getpid()} {name}={value}\\n".encode())
"""
_LINE = re.compile(r"^process (\d+) (\w+)=(.*)$", re.M)

SHOW = [sys.executable, "-S", "-c", f"exec({_PROGRAM!r})"]
SHOW_LINE = shlex.join(SHOW)


def environments(output: str) -> list[Environment]:
    """What SHOW has printed among the lines of output, by rank."""
    found: dict[str, Environment] = {}
    for process, name, value in _LINE.findall(output):
        found.setdefault(process, {})[name] = value
    return sorted(found.values(), key=lambda environment: int(environment.get("SLURM_PROCID", 0)))


def run_tasks(sandbox: Sandbox, *options: object, **run: Any) -> list[Environment]:
    return environments(sandbox.output("srun", *options, *SHOW, **run))


def column(tasks: list[Environment], name: str) -> list[str | None]:
    return [task.get(name) for task in tasks]
