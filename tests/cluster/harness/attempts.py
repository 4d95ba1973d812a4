"""Jobs for tests of recovery, and what became of their attempts."""

from typing import Any

from .job import Job
from .sandbox import Sandbox

# Slurm's own wait after a requeue; a recovery that takes this long has not lifted it.
REQUEUE_DELAY_SECONDS = 120

DEAF_TASKS = """srun sh -c 'trap "" TERM; echo "up on attempt $0"; exec sleep infinity' $attempt"""


def script(*, until: int = 1, work: str = DEAF_TASKS, then: str = "true") -> str:
    """Runs `work` in attempts before restart `until`, and `then` from that one on."""
    return f"""
        attempt=${{SLURM_RESTART_COUNT:-0}}
        echo "attempt $attempt on $TPU_TOPOLOGY"
        if ((attempt < {until})); then
            {work}
        else
            {then}
        fi
    """


def wait_for_tasks(job: Job, attempt: int = 0) -> list[str]:
    """Returns the hosts, once each has its task."""
    hosts = job.wait_for_output(f"attempt {attempt} on").hosts
    job.wait_for_output(f"up on attempt {attempt}", len(hosts))
    return hosts


def attempts(job: Job) -> list[dict[str, Any]]:
    return list(job.sandbox.json("tpuslice", "history", job, "--json")["attempts"])


def story(job: Job) -> list[tuple[str, str]]:
    """The shape and the ending of each attempt."""
    return [(attempt["topology"], attempt["cause"]) for attempt in attempts(job)]


def event_log(sandbox: Sandbox) -> str:
    path = sandbox.dir / "state/tpuslice/events.log"
    return path.read_text() if path.exists() else ""


def out_of_service(sandbox: Sandbox) -> set[str]:
    states = sandbox.node_states()
    return {host for host, state in states.items() if state.startswith(("drain", "down"))}
