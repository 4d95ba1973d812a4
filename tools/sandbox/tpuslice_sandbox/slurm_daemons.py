"""Starts munged, slurmctld and the slurmd, and waits until they serve."""

import secrets
import subprocess
from collections.abc import Collection

from .daemons import Daemon, Daemons
from .plan import Plan
from .ports import is_listening
from .slurm_config import daemon_address
from .waiting import wait_until


def start_munged(plan: Plan, daemons: Daemons, hold_fds: Collection[int]) -> None:
    directory = plan.layout / "munge"
    (directory / "key").touch(0o600)
    (directory / "key").write_bytes(secrets.token_bytes(128))
    munged = plan.daemon(
        "munged",
        "munged",
        "--foreground",
        "--force",  # it would object to the modes of the directories above the sandbox
        "--num-threads=4",
        "--origin=127.0.0.1",
        f"--socket={plan.layout.munge_socket}",
        *(f"--{name}-file={directory / name}" for name in ("key", "pid", "seed")),
    )
    daemons.start(munged, hold_fds=hold_fds)

    def is_ready() -> bool:
        daemons.require_running("munged")
        return (directory / "pid").exists()

    wait_until(is_ready, "munged")


def start_slurm(plan: Plan, daemons: Daemons) -> None:
    """Returns when every node is idle."""
    layout, user = plan.layout, plan.options.slurm_user
    layout.log("slurmctld").touch()
    plan.give_to_slurm_user(layout / "state", layout.log("slurmctld"))
    daemons.start(plan.daemon("slurmctld", "slurmctld", "-D", user=user, writes_own_log=True))

    def controller_listens() -> bool:
        daemons.require_running("slurmctld")
        return is_listening(daemon_address(), plan.slurm_ports[0])

    wait_until(controller_listens, "slurmctld")
    daemons.start(*(_slurmd(plan, host) for host in plan.hosts))

    def all_idle() -> bool:
        daemons.require_running("slurmctld")
        states = node_states(plan.environment)
        waiting = [host for host in plan.hosts if states.get(host) != "idle"]
        daemons.require_running(*waiting[:1])
        return not waiting

    wait_until(all_idle, f"every node to be idle; see the logs in {layout / 'log'}")


def _slurmd(plan: Plan, host: str) -> Daemon:
    (plan.layout / f"spool/{host}").mkdir()
    return plan.daemon(host, "slurmd", "-D", "-N", host, writes_own_log=True)


def node_states(environment: dict[str, str]) -> dict[str, str]:
    """Empty while slurmctld does not answer."""
    sinfo = ["sinfo", "--all", "--noheader", "--Node", "--format=%N %T"]
    listing = subprocess.run(sinfo, env=environment, capture_output=True, text=True, check=False)
    return dict(line.split() for line in listing.stdout.splitlines())
