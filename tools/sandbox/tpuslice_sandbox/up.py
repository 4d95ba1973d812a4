"""Builds a sandbox and starts it. A start that fails leaves the logs, and no process."""

import os
import pwd
import shlex
from pathlib import Path

from . import SandboxError
from .cluster import CPU_HOSTS, Pod, hosts_of, make_pods
from .daemons import Daemons
from .directory import claimed, make_alias, needs_alias
from .hardware import start_hardware
from .installation import Installation, is_reachable_by_all
from .layout import Layout
from .plan import Options, Plan, write_lines
from .ports import PortLease, reserve_ports
from .slurm_config import write_slurm_config
from .slurm_daemons import start_munged, start_slurm

_SPARE_PORTS = 8


def up(installation: Installation, layout: Layout, options: Options) -> Plan:
    pods = make_pods(
        options.pods, options.cubes, options.generation, options.fabric, options.host_format
    )
    hosts = [*hosts_of(pods), *CPU_HOSTS]
    lease = reserve_ports(_SPARE_PORTS + 1 + len(hosts))
    # Root's sandbox serves every user who can enter its directory, as a real cluster does.
    umask = os.umask(0o022)
    if os.getuid() != 0:
        os.umask(umask | 0o022)
    with claimed(layout, hosts):
        daemons = Daemons(layout)
        try:
            plan = _make_plan(installation, layout, options, pods, lease)
            _write_env(plan, layout.root)
            start_munged(plan, daemons, hold_fds=[claim.fileno() for claim in lease.claims])
            if not options.stock:
                start_hardware(plan, daemons)
            write_slurm_config(plan)
            start_slurm(plan, daemons)
            if options.watch and not options.stock:
                daemons.start(plan.daemon("watch", "tpuslice", "watch", user=options.slurm_user))
        except BaseException:
            daemons.kill_with_descendants()
            raise
    return plan


def _make_plan(
    installation: Installation, layout: Layout, options: Options, pods: list[Pod], lease: PortLease
) -> Plan:
    is_root, is_aliased = os.getuid() == 0, needs_alias(layout.root, hosts_of(pods))
    if options.slurm_user:
        _check_slurm_user(options.slurm_user, not is_aliased and is_reachable_by_all(layout.root))
    if is_aliased:
        layout = make_alias(layout)
    elif is_root and is_reachable_by_all(layout.root):
        installation = installation.reachable_by_all(spare_prefix=layout / "installation")
    spare_ports, slurm_ports = lease.ports[:_SPARE_PORTS], lease.ports[_SPARE_PORTS:]
    return Plan(options, installation, layout, pods, slurm_ports, iter(spare_ports))


def _check_slurm_user(name: str, directory_is_reachable: bool) -> None:
    if os.getuid() != 0:
        raise SandboxError("--slurm-user needs root")
    if name not in (account.pw_name for account in pwd.getpwall()):
        raise SandboxError(f"--slurm-user: there is no user {name}")
    if not directory_is_reachable:
        raise SandboxError("--slurm-user needs a short, plain directory that all users can enter")


def _put_on_path(program: Path) -> str:
    """Only if need be: /usr/bin in front would hide the python3 of the user's environment."""
    is_found = f'[ "$(command -v {program.name})" -ef {shlex.quote(str(program))} ]'
    return f'{is_found} || export PATH={shlex.quote(str(program.parent))}:"$PATH"'


def _write_env(plan: Plan, root: Path) -> None:
    prefix, slurm_prefix = plan.installation.prefix, plan.installation.slurm_prefix
    write_lines(
        plan.layout / "env",
        [
            f"export TPUSLICE_SANDBOX={shlex.quote(str(root))}",
            f"export SLURM_CONF={plan.layout.slurm_conf}",
            _put_on_path(slurm_prefix / "sbin/slurmctld"),
            _put_on_path(slurm_prefix / "bin/sbatch"),
            _put_on_path(prefix / "bin/tpuslice"),
            "unset TPUSLICE_CONF",
        ],
    )
