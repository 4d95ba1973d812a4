"""A real slurmctld whose nodes are all one stub, so that pods fit on a small machine."""

import os
import pwd
import re
import secrets
import shutil
import socket
import struct
import subprocess
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tpuslice_sandbox import SandboxError
from tpuslice_sandbox.cluster import HOSTS_PER_CUBE
from tpuslice_sandbox.installation import Installation
from tpuslice_sandbox.journal import journal_of
from tpuslice_sandbox.ports import is_listening, reserve_ports
from tpuslice_sandbox.slurm_config import daemon_address
from tpuslice_sandbox.waiting import wait_until

from .paths import BUILD

CUBES_PER_POD = 144
CPU_HOSTS = 256
STOCK, TPUSLICE = "cons_tres", "tpuslice"


class Submission(NamedTuple):
    hosts: int
    minutes: int
    partition: str = "tpu"
    segment: int = 0
    fewest_hosts: int = 0

    @property
    def nodes(self) -> str:
        return f"{self.fewest_hosts or self.hosts}-{self.hosts}"


class Counters(NamedTuple):
    """What tests/bench/scale/timer.c has counted since the start."""

    start_up_heap_bytes: int
    backfill_calls: int
    backfill_select_ns: int
    heap_bytes: int
    leak_bytes: int


_COUNTERS = struct.Struct(f"{len(Counters._fields)}q")


def host_range(first: int, count: int) -> str:
    return f"h[{first:05d}-{first + count - 1:05d}]"


def installation() -> Installation:
    """The build's settings begin with the prefix of the Slurm that it is for."""
    return Installation(BUILD, Path((BUILD / "obj/settings").read_text().split()[0]))


class StubCluster:
    """Hosts h00000 and on are in the partition tpu, and cpu0 and on in cpu. Nothing is formed."""

    def __init__(
        self,
        selector: str,
        cubes: int = CUBES_PER_POD,
        *,
        scheduler: str,
        slurm_conf: Sequence[str] = (),
        topology_yaml: str = "",
        env: Mapping[str, str] | None = None,
        fabric: Sequence[str] = ("Fabric=exec FabricProgram=/bin/false",),
    ) -> None:
        self.hosts = cubes * HOSTS_PER_CUBE
        self.dir = Path(tempfile.mkdtemp(prefix="tpuslice-"))
        self._ports = reserve_ports(2)
        self._daemons: list[subprocess.Popen[bytes]] = []
        self.env = {
            "PATH": installation().search_path,
            "SLURM_CONF": str(self.dir / "slurm.conf"),
            "SLURM_TIME_FORMAT": "%s",
            **(env or {}),
        }
        try:
            self._write("slurm.conf", [*self._slurm_conf(selector, scheduler), *slurm_conf])
            self._write("tpuslice.conf", [*fabric, *self._inventory()])
            if topology_yaml:
                self._write("topology.yaml", [topology_yaml])
            self._start_daemons(selector)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> "StubCluster":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        while self._daemons:
            daemon = self._daemons.pop()
            daemon.kill()
            daemon.wait()
        for claim in self._ports.claims:
            claim.close()
        journal_of(self.dir / "state").unlink(missing_ok=True)
        shutil.rmtree(self.dir, ignore_errors=True)

    def output(self, *argv: object, input: str = "") -> str:
        words = [str(word) for word in argv]
        result = subprocess.run(
            words, input=input, env=self.env, capture_output=True, text=True, check=False
        )
        if result.returncode:
            log = (self.dir / "slurmctld.log").read_text(errors="replace")[-2000:]
            raise SandboxError(f"{words[0]} failed: {result.stderr}\n{log}")
        return result.stdout

    def submit(self, jobs: Iterable[Submission]) -> list[str]:
        lines = (f"{job.partition} {job.nodes} {job.minutes} {job.segment}\n" for job in jobs)
        return self.output(BUILD / "tests/submitter", input="".join(lines)).split()

    def set_partition(self, name: str, state: str) -> None:
        self.output("scontrol", "update", f"PartitionName={name}", f"State={state}")

    def count_jobs(self, *states: str) -> int:
        return len(self.output("squeue", "-h", "-o%A", f"--states={','.join(states)}").split())

    def cancel_all(self) -> None:
        for state in ("PENDING", "RUNNING"):
            self.output("scancel", "--quiet", "--me", f"--state={state}")
        wait_until(lambda: not self.count_jobs("PD", "R", "CG"), "the queue to empty")

    def backfill_statistic(self, name: str) -> int:
        found = re.search(rf"{name}:\s+(\d+)", self.output("sdiag").partition("Backfilling")[2])
        return int(found[1]) if found else 0

    @property
    def counters(self) -> Counters:
        return Counters(*_COUNTERS.unpack((self.dir / "counters").read_bytes()))

    def set_counter(self, name: str, value: int) -> None:
        with (self.dir / "counters").open("r+b") as counters:
            counters.seek(Counters._fields.index(name) * struct.calcsize("q"))
            counters.write(struct.pack("q", value))

    @property
    def _process(self) -> Path:
        return Path(f"/proc/{self._daemons[-1].pid}")

    @property
    def cpu_seconds(self) -> float:
        """Of all slurmctld's threads, past and present: the clock of clock_getcpuclockid(3)."""
        return time.clock_gettime((~self._daemons[-1].pid << 3) | 2)

    @property
    def backfill_cpu_seconds(self) -> float:
        for thread in self._process.glob("task/*"):
            try:
                if (thread / "comm").read_text().strip() == "bckfl":
                    return int((thread / "schedstat").read_text().split()[0]) / 1e9
            except OSError:
                continue
        raise SandboxError("slurmctld has no backfill thread")

    @property
    def resident_bytes(self) -> int:
        return int((self._process / "statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")

    def _write(self, name: str, lines: Iterable[str]) -> None:
        (self.dir / name).write_text("".join(f"{line}\n" for line in lines))

    def _inventory(self) -> Iterable[str]:
        for cube in range(self.hosts // HOSTS_PER_CUBE):
            pod, is_later = divmod(cube, CUBES_PER_POD)
            if not is_later:
                yield f"Pod=p{pod} Generation=tpu7x"
            hosts = host_range(cube * HOSTS_PER_CUBE, HOSTS_PER_CUBE)
            yield f"Cube=c{cube} Pod=p{pod} Nodes={hosts}"

    def _slurm_conf(self, selector: str, scheduler: str) -> Iterable[str]:
        plugins = (BUILD / "tests", BUILD / "lib/slurm", installation().slurm_plugin_dir)
        yield from f"""
            ClusterName=stub
            SlurmctldHost={socket.gethostname().partition(".")[0]}({daemon_address()})
            SlurmctldPort={self._ports.ports[0]}
            CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
            SlurmUser={pwd.getpwuid(os.getuid()).pw_name}
            SlurmdUser={pwd.getpwuid(os.getuid()).pw_name}
            AuthInfo=socket={self.dir / "munge.socket"}
            PluginDir={":".join(map(str, plugins))}
            StateSaveLocation={self.dir / "state"}
            SlurmctldPidFile={self.dir / "slurmctld.pid"}
            SlurmctldLogFile={self.dir / "slurmctld.log"}
            SlurmctldSyslogDebug=quiet
            SlurmdTimeout=0
            MessageTimeout=100
            MaxJobCount=50000
            MailProg=/bin/true
            SelectType=select/timed_cons_tres
            SelectTypeParameters=CR_Core
            SchedulerParameters={scheduler}
            NodeName=DEFAULT Sockets=2 CoresPerSocket=52 ThreadsPerCore=2 State=IDLE
        """.splitlines()
        if selector == TPUSLICE:
            yield "JobSubmitPlugins=tpuslice"
        where = f"NodeAddr={','.join(['127.0.0.1'] * HOSTS_PER_CUBE)} Port={self._ports.ports[1]}"
        for first in range(0, self.hosts, HOSTS_PER_CUBE):
            yield f"NodeName={host_range(first, HOSTS_PER_CUBE)} {where}"
        for first in range(0, CPU_HOSTS, HOSTS_PER_CUBE):
            yield f"NodeName=cpu[{first}-{first + HOSTS_PER_CUBE - 1}] {where}"
        yield f"PartitionName=tpu Nodes={host_range(0, self.hosts)} Default=YES"
        yield f"PartitionName=cpu Nodes=cpu[0-{CPU_HOSTS - 1}]"

    def _start(self, *argv: object, **env: str) -> None:
        words = [str(word) for word in argv]
        quiet = subprocess.DEVNULL
        self._daemons.append(
            subprocess.Popen(words, env=self.env | env, stdin=quiet, stdout=quiet, stderr=quiet)
        )

    def _start_daemons(self, selector: str) -> None:
        (self.dir / "munge.key").touch(0o600)
        (self.dir / "munge.key").write_bytes(secrets.token_bytes(128))
        (self.dir / "counters").write_bytes(bytes(_COUNTERS.size))
        (self.dir / "slurmctld.log").touch()
        files = (f"--{name}-file={self.dir}/munge.{name}" for name in ("key", "pid", "seed"))
        socket_option = f"--socket={self.dir / 'munge.socket'}"
        self._start("munged", "-F", "--force", "--origin=127.0.0.1", socket_option, *files)
        wait_until((self.dir / "munge.pid").exists, "munged")
        self._start(BUILD / "tests/node-stub", self._ports.ports[1])
        wait_until(lambda: is_listening("127.0.0.1", self._ports.ports[1]), "the node stub")
        timed = {"TIMED_PLUGIN": f"select/{selector}", "TIMED_COUNTERS": f"{self.dir}/counters"}
        self._start("slurmctld", "-D", **timed)

        def is_up() -> bool:
            if self._daemons[-1].poll() is not None:
                raise SandboxError((self.dir / "slurmctld.log").read_text(errors="replace")[-2000:])
            listens = is_listening(daemon_address(), self._ports.ports[0])
            return listens and set(self.output("sinfo", "-h", "-o%T").split()) == {"idle"}

        wait_until(is_up, "every node to be idle")
