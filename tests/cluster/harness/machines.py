"""Treats a sandbox's daemons as an admin's tools would: systemctl, and namespaces for machines.

Run as a program, it stands in for systemctl on the machine that $MACHINE names.
"""

import contextlib
import dataclasses
import os
import re
import signal
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import pytest

from tpuslice_sandbox.control import Control
from tpuslice_sandbox.layout import Layout
from tpuslice_sandbox.waiting import wait_until

from .paths import CHECKOUT
from .sandbox import Sandbox

_MACHINES = {
    "the controller": ["controller"],
    "every node": ["nodes"],
    "every machine": ["controller", "nodes"],
}


def terminate(control: Control, *names: str) -> None:
    """SIGTERM, as systemd sends it: slurmctld saves its state, and running steps go on."""
    for name in names:
        if daemon := control.daemons.running(name):
            os.kill(daemon.pid, signal.SIGTERM)
    wait_until(lambda: not any(map(control.daemons.running, names)), f"{names} to stop")


def restart_slurm(sandbox: Sandbox) -> None:
    """For a cluster without jobs; returns when every node is idle."""
    control = sandbox.control
    terminate(control, "slurmctld", *control.hosts)
    for name in ("slurmctld", *control.hosts):
        control.daemons.start_again(name)
    wait_until_idle(sandbox)


def wait_until_idle(sandbox: Sandbox, *prefix: object) -> None:
    states = (*prefix, "sinfo", "--noheader", "--format=%T")
    wait_until(lambda: set(sandbox.output(*states, check=False).split()) == {"idle"}, "idle nodes")


def follow_steps(sandbox: Sandbox, printed: str) -> Iterator[str]:
    """Runs the numbered steps that `tpuslice setup` has printed, and yields each command after."""
    tools = sandbox.work / "tools"
    tools.mkdir(exist_ok=True)
    (tools / "systemctl").write_text(
        f"#!/bin/sh\nPYTHONPATH={CHECKOUT}/tests/cluster:{CHECKOUT}/tools/sandbox "
        f'exec {sys.executable} -B -m harness.machines "$@"\n'
    )
    (tools / "systemctl").chmod(0o755)
    steps = re.findall(r"(?m)^\d+\. On ([^,]+), .*:\n +(.+)$", printed)
    assert steps, printed
    for where, command in steps:
        for machine in _MACHINES[where]:
            env = {"MACHINE": machine, "PATH": f"{tools}:{sandbox.env['PATH']}"}
            sandbox.run("sh", "-c", command, env=env)
        yield command


@contextlib.contextmanager
def own_mounts(sandbox: Sandbox, script: str) -> Iterator[list[str]]:
    """Namespaces with an empty /run, which the script sets up. Yields the words that enter them."""
    holding = f"mount -t tmpfs none /run && {script} && echo ready && exec cat"
    holder = sandbox.start("unshare", "--mount", "sh", "-c", holding)
    assert holder.stdout and holder.stderr
    if holder.stdout.readline() != "ready\n":
        pytest.skip(f"this machine allows no such mounts: {holder.stderr.read()}")
    yield [
        "/usr/bin/nsenter",
        f"--target={holder.pid}",
        "--mount",
        f"--wd={sandbox.work}",
    ]


@contextlib.contextmanager
def own_cgroups(sandbox: Sandbox) -> Iterator[list[str]]:
    """Namespaces whose cgroup v1 trees start below this process's own. It ends the daemons."""
    mine = dict(line.split(":")[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    own = {
        name: Path(f"/sys/fs/cgroup/{name}{mine[name]}") / sandbox.dir.parent.name
        for name in ("freezer", "devices", "memory")
    }
    script = ["mkdir /run/cgroup"]
    for name, directory in own.items():
        script += [
            f"mkdir {directory} /run/cgroup/{name}",
            f"mount --bind {directory} /run/cgroup/{name}",
        ]
    script += ["mount -t tmpfs none /sys/fs/cgroup"]
    for name in own:
        script += [
            f"mkdir /sys/fs/cgroup/{name}",
            f"mount --bind /run/cgroup/{name} /sys/fs/cgroup/{name}",
        ]
    try:
        with own_mounts(sandbox, " && ".join(script)) as enter:
            yield enter
    finally:
        sandbox.control.down()
        for directory in own.values():
            for below, _, _ in os.walk(directory, topdown=False):
                with contextlib.suppress(OSError):
                    os.rmdir(below)


def start_changed(
    sandbox: Sandbox, name: str, before: Sequence[str], after: Sequence[str] = (), drop: str = ""
) -> None:
    """Starts a daemon with more words around its command, and without the variable `drop`."""
    daemon = sandbox.control.daemons.recorded(name)
    env = {key: value for key, value in daemon.env.items() if key != drop}
    changed = dataclasses.replace(daemon, argv=[*before, *daemon.argv, *after], env=env)
    sandbox.control.daemons.start(changed)


@contextlib.contextmanager
def configless(sandbox: Sandbox, *hosts: str) -> Iterator[None]:
    """Restarts the hosts so that they have only the files that slurmctld sends."""
    layout = sandbox.control.layout
    address, port = re.findall(r"\((.*)\)\nSlurmctldPort=(\d+)", layout.slurm_conf.read_text())[0]
    script = (
        f"mount -t tmpfs none {layout / 'state'} && mkdir /run/munge && "
        f"ln -s {layout.munge_socket} /run/munge/munge.socket.2"
    )
    with own_mounts(sandbox, script) as enter:
        terminate(sandbox.control, *hosts)
        for host in hosts:
            (layout / f"spool/{host}/tpuslice.conf").unlink(missing_ok=True)
            start_changed(sandbox, host, enter, [f"--conf-server={address}:{port}"], "SLURM_CONF")
        for host in hosts:
            wait_until((layout / f"spool/{host}/conf-cache/slurm.conf").exists, f"{host}'s files")
        yield


def _systemctl(verb: str, unit: str) -> int:
    control = Control(Layout(Path(os.environ["TPUSLICE_SANDBOX"])))
    units = {
        "controller": {"slurmctld": ["slurmctld"], "tpuslice-watch": ["watch"]},
        "nodes": {"slurmd": control.hosts},
    }
    names = units[os.environ["MACHINE"]].get(unit, [])
    running = [daemon for name in names if (daemon := control.daemons.running(name))]
    if verb == "is-active":
        return 0 if running else 3
    if not names or verb == "show":
        return 5
    if verb == "reload":
        for daemon in running:
            os.kill(daemon.pid, signal.SIGHUP)
    if verb in ("stop", "disable", "restart"):
        terminate(control, *names)
    if verb in ("start", "enable", "restart"):
        for name in names:
            if not control.daemons.running(name):
                control.daemons.start_again(name)
    return 0


if __name__ == "__main__":
    sys.exit(_systemctl(sys.argv[1], sys.argv[-1]))
