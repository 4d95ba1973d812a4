"""How long status and map take on a real slurmctld with 23,040 hosts, beside sinfo and squeue."""

import argparse
import statistics
import time

from harness import wait_until
from harness.stub_cluster import CUBES_PER_POD, TPUSLICE, StubCluster, Submission
from tpuslice_sandbox.cluster import HOSTS_PER_CUBE

RUNNING_HOSTS = (1, 2, 4, 8, 16, 32)
RUNNING_JOBS_PER_POD = 120
POD_HOSTS = CUBES_PER_POD * HOSTS_PER_CUBE
COMMANDS = (("sinfo",), ("squeue",), ("tpuslice", "status"), ("tpuslice", "map"))


def fill(cluster: StubCluster, pods: int, n_pending: int) -> None:
    # A drained host in each pod keeps the jobs that want a whole one waiting.
    first_hosts = ",".join(f"h{pod * POD_HOSTS:05d}" for pod in range(pods))
    cluster.output("scontrol", "update", f"NodeName={first_hosts}", "State=DRAIN", "Reason=bench")
    sizes = RUNNING_HOSTS * (pods * RUNNING_JOBS_PER_POD // len(RUNNING_HOSTS))
    cluster.submit(Submission(hosts, 10 + index % 60) for index, hosts in enumerate(sizes))
    wait_until(lambda: cluster.count_jobs("RUNNING") == len(sizes), "the jobs to start")
    cluster.submit([Submission(POD_HOSTS, 60)] * n_pending)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pods", type=int, default=10)
    parser.add_argument("--pending", type=int, default=2000)
    parser.add_argument("--rounds", type=int, default=9)
    arguments = parser.parse_args()
    times: dict[tuple[str, ...], list[float]] = {command: [] for command in COMMANDS}

    cubes = arguments.pods * CUBES_PER_POD
    with StubCluster(TPUSLICE, cubes, scheduler="default_queue_depth=10000") as cluster:
        fill(cluster, arguments.pods, arguments.pending)
        print(
            f"{cluster.output('sinfo', '--version').strip()} with {cluster.hosts} hosts,",
            f"{cluster.count_jobs('RUNNING')} jobs running and {cluster.count_jobs('PD')} pending",
        )
        for _ in range(arguments.rounds):
            for command, seconds in times.items():
                started = time.monotonic()
                cluster.output(*command)
                seconds.append(time.monotonic() - started)

    sinfo = statistics.median(times[COMMANDS[0]])
    for command, seconds in times.items():
        median = statistics.median(seconds)
        print(f"{' '.join(command):<16} median {median:.3f} s ({median / sinfo:.2f}x sinfo)")


if __name__ == "__main__":
    main()
