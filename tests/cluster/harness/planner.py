"""A brute-force planner that judges backfill's plan on a StubCluster. It shares no product code."""

from collections.abc import Iterable
from typing import NamedTuple

from tpuslice_sandbox.cluster import HOSTS_PER_CUBE

from .stub_cluster import CUBES_PER_POD, StubCluster


class Booking(NamedTuple):
    """A running job, or a pending one where backfill has planned it."""

    job: int
    start: int
    end: int
    hosts: int  # one bit for each


def host_bits(hostlist: str) -> int:
    bits = 0
    for part in hostlist.strip("h[]").split(","):
        first, _, last = part.partition("-")
        bits |= ((1 << (int(last or first) - int(first) + 1)) - 1) << int(first)
    return bits


def bookings(cluster: StubCluster) -> tuple[list[Booking], list[Booking]]:
    """The running jobs, and the planned ones in the order of the queue."""
    running, planned = [], []
    listing = cluster.output("squeue", "-h", "-ptpu", "--sort=i", "-o%A|%T|%S|%e|%N|%Y")
    for job, state, start, end, hosts, planned_hosts in (x.split("|") for x in listing.split()):
        if state == "RUNNING":
            running.append(Booking(int(job), int(start), int(end), host_bits(hosts)))
        elif start.isdigit() and planned_hosts.startswith("h"):
            planned.append(Booking(int(job), int(start), int(end), host_bits(planned_hosts)))
    return running, planned


def has_slice(taken: int, n_hosts: int, size: int) -> bool:
    """Whether the hosts that are not taken hold a legal slice of that many hosts."""
    unit = min(size, HOSTS_PER_CUBE)
    pod_hosts = CUBES_PER_POD * HOSTS_PER_CUBE
    for pod in range(0, n_hosts, pod_hosts):
        units = range(pod, min(pod + pod_hosts, n_hosts), unit)
        if sum(not taken >> first & ((1 << unit) - 1) for first in units) >= size // unit:
            return True
    return False


def earliest_start(job: Booking, ahead: Iterable[Booking], n_hosts: int, margin: int) -> int:
    """Tries every moment at which a job ahead ends. The job must leave `margin` seconds spare."""
    others = list(ahead)
    for start in sorted({other.end for other in others}):
        end = start + job.end - job.start + margin
        taken = 0
        for other in others:
            if other.end > start and other.start < end:
                taken |= other.hosts
        if start >= job.start or has_slice(taken, n_hosts, job.hosts.bit_count()):
            return start
    return job.start


def judge_plan(cluster: StubCluster, depth: int, resolution: int) -> tuple[int, list[int]]:
    """How many plans were judged, and the jobs that are illegal or could have started sooner.

    Backfill rounds both ends of a booking to its resolution, which is not held against it.
    """
    running, planned = bookings(cluster)
    planned = planned[:depth]
    everything = (1 << cluster.hosts) - 1
    return len(planned), [
        job.job
        for index, job in enumerate(planned)
        if not has_slice(everything & ~job.hosts, cluster.hosts, job.hosts.bit_count())
        or job.start
        > earliest_start(job, running + planned[:index], cluster.hosts, 2 * resolution) + resolution
    ]
