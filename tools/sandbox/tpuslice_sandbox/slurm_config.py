"""Writes slurm.conf and the files beside it."""

import ipaddress
import os
import pwd
import re
import shlex
import shutil
import socket

from .cluster import CPU_HOSTS, hostlist, hosts_of
from .plan import Plan, overridden, write_lines

FRAGMENT = "tpuslice.slurm.conf"
_HARDWARE = "Sockets=2 CoresPerSocket=4 ThreadsPerCore=1 RealMemory=16000"
_SCRIPT_PATH = re.compile(r"(?<==)\S*/libexec/tpuslice/([\w-]+)")


def write_slurm_config(plan: Plan) -> None:
    layout, options = plan.layout, plan.options
    lines = [*_settings(plan), *_nodes(plan)]
    if options.stock:
        lines.append("SelectType=select/cons_tres")
    else:
        write_lines(layout / FRAGMENT, _fragment(plan))
        shutil.copy(plan.installation.example_dir / "plugstack.conf", layout / "plugstack.conf")
        lines.append(f"Include {layout / FRAGMENT}")
    write_lines(layout.slurm_conf, overridden(lines, options.slurm_conf))
    # 22.05 cannot do without a plugin. Its v2 needs root and systemd to load; its v1 lies idle.
    cgroups = "disabled" if plan.installation.slurm_release >= (24, 5) else "cgroup/v1"
    write_lines(layout / "cgroup.conf", [f"CgroupPlugin={cgroups}"])


def loopback_address() -> str | None:
    """The address of this machine's name, if on loopback: Slurm can bind only that one, or all."""
    try:
        address = socket.gethostbyname(socket.gethostname())
    except OSError:
        return None
    return address if ipaddress.ip_address(address).is_loopback else None


def daemon_address() -> str:
    return loopback_address() or "127.0.0.1"


def _settings(plan: Plan) -> list[str]:
    layout, installation = plan.layout, plan.installation
    me = pwd.getpwuid(os.getuid()).pw_name
    plugin_dirs = [installation.slurm_plugin_dir]
    if not plan.options.stock and installation.plugin_dir not in plugin_dirs:
        plugin_dirs.insert(0, installation.plugin_dir)
    return [
        "ClusterName=sandbox",
        f"SlurmctldHost={socket.gethostname().partition('.')[0]}({daemon_address()})",
        f"SlurmctldPort={plan.slurm_ports[0]}",
        *(["CommunicationParameters=NoInAddrAny,NoCtldInAddrAny"] if loopback_address() else []),
        f"SlurmUser={plan.options.slurm_user or me}",
        f"SlurmdUser={me}",
        f"AuthInfo=socket={layout.munge_socket}",
        f"PluginDir={':'.join(map(str, plugin_dirs))}",
        f"StateSaveLocation={layout / 'state'}",
        f"SlurmctldPidFile={layout / 'state/slurmctld.pid'}",
        f"SlurmctldLogFile={layout.log('slurmctld')}",
        "SlurmctldSyslogDebug=quiet",
        f"SlurmdSpoolDir={layout / 'spool/%n'}",
        f"SlurmdPidFile={layout / 'spool/%n.pid'}",
        f"SlurmdLogFile={layout.log('%n')}",
        "SlurmdSyslogDebug=quiet",
        "SlurmdParameters=config_overrides",
        f"TmpFS={layout / 'tmp'}",
        "ProctrackType=proctrack/pgid",
        "TaskPlugin=task/none",
        "MpiDefault=none",
        "MailProg=/bin/true",
        "PropagateResourceLimits=NONE",
        "SelectTypeParameters=CR_Core_Memory",
        "DefMemPerCPU=1000",
        "SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,bf_interval=2",
        "MinJobAge=3600",
        # Hundreds of daemons share a few cores.
        "MessageTimeout=30",
        "BatchStartTimeout=60",
    ]


def _nodes(plan: Plan) -> list[str]:
    tpu_hosts, cpu_hosts = hostlist(hosts_of(plan.pods)), hostlist(CPU_HOSTS)
    tpu_ports = plan.slurm_ports[1 : -len(CPU_HOSTS)]
    cpu_ports = plan.slurm_ports[-len(CPU_HOSTS) :]

    def node_line(hosts: str, ports: range, *extra: str) -> str:
        where = f"NodeHostname=localhost NodeAddr={daemon_address()} Port=[{ports[0]}-{ports[-1]}]"
        return " ".join([f"NodeName={hosts}", where, *extra])

    return [
        f"NodeName=DEFAULT {_HARDWARE}",
        node_line(tpu_hosts, tpu_ports, *plan.options.node_conf),
        node_line(cpu_hosts, cpu_ports),
        f"PartitionName=tpu Nodes={tpu_hosts} Default=YES",
        f"PartitionName=cpu Nodes={cpu_hosts}",
    ]


def _fragment(plan: Plan) -> list[str]:
    """The fragment that sites include, with each script replaced by a wrapper."""
    text = (plan.installation.example_dir / FRAGMENT).read_text()
    if "burninprogram" in str(plan.options.tpuslice_conf).lower():
        # The health check starts it, and an emulated repair does not take hours.
        text = re.sub(r"(?m)^HealthCheckInterval=.*", "HealthCheckInterval=2", text)
    return _SCRIPT_PATH.sub(lambda path: _wrap_script(plan, path[1]), text).splitlines()


def _wrap_script(plan: Plan, name: str) -> str:
    """Slurm does not tell its scripts which slurm.conf it runs on."""
    wrapper = plan.layout / f"scripts/{name}"
    write_lines(
        wrapper,
        [
            "#!/bin/sh",
            f"export SLURM_CONF={plan.layout.slurm_conf}",
            f'exec {shlex.quote(str(plan.installation.script_dir / name))} "$@"',
        ],
        mode=0o755,
    )
    return str(wrapper)
