"""Elastic heads and their slices."""

import contextlib
import json
import re
import shlex
from collections.abc import Iterator
from typing import Any

from tpuslice_sandbox.ports import reserve_ports
from tpuslice_sandbox.waiting import wait_until

from .jax import Jax
from .job import Job
from .paths import CHECKOUT
from .sandbox import Sandbox

EXAMPLES = CHECKOUT / "docs/examples"
_STEP = re.compile(r"^step (\d+) loss (\S+) slices (\[.*\]) pid (\d+)\n", re.M)


def submit_head(sandbox: Sandbox, subcommand: str, *argv: object, **run: Any) -> Job:
    return sandbox.job(sandbox.output("tpuslice", subcommand, "--parsable", *argv, **run))


def members(head: Job, *options: str) -> dict[str, Any]:
    return dict(head.sandbox.json("tpuslice", "members", head, "--json", *options))


def wait_for_slice(head: Job, slice_id: int, **expected: object) -> dict[str, Any]:
    def entry() -> dict[str, Any] | None:
        found = dict(members(head, "--wait-for=0")["slices"][slice_id])
        return found if expected.items() <= found.items() else None

    return wait_until(entry, f"slice {slice_id} to have {expected}")


@contextlib.contextmanager
def leased_ports(count: int) -> Iterator[range]:
    lease = reserve_ports(count)
    try:
        yield lease.ports
    finally:
        for claim in lease.claims:
            claim.close()


def start_elastic_example(
    sandbox: Sandbox, jax: Jax, *options: str, steps: int = 10**9, checkpoint: str = ""
) -> Job:
    worker = shlex.join(["exec", str(jax.python), "-B", str(EXAMPLES / "elastic_worker.py")])
    head = [jax.python, "-B", EXAMPLES / "elastic_head.py", f"--steps={steps}"]
    head += [f"--checkpoint={checkpoint}"] if checkpoint else []
    return submit_head(sandbox, "elastic", *options, f"--worker={worker}", *head, env=jax.env)


def example_steps(output: str) -> list[tuple[int, float, list[int], int]]:
    """The step, loss, slices and process id of each line of elastic_head.py."""
    return [
        (int(step), float(loss), json.loads(slices), int(pid))
        for step, loss, slices, pid in _STEP.findall(output)
    ]
