"""tpuslice against Slurm's own selectors, in a real slurmctld, on the same seeded queue."""

import argparse
import contextlib
import json
import math
import random
import statistics
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from harness import wait_until
from harness.planner import judge_plan
from harness.stub_cluster import (
    CPU_HOSTS,
    CUBES_PER_POD,
    STOCK,
    TPUSLICE,
    StubCluster,
    Submission,
    host_range,
    installation,
)

SIZE_WEIGHTS = {2**i: weight for i, weight in enumerate((20, 10, 15, 10, 15, 10, 8, 6, 3, 2, 1))}
BUSY_SHARE = 0.9
RESOLUTION_SECONDS = 60
PLANS_JUDGED = 150
POD_HOSTS = CUBES_PER_POD * 16
TORUS_SHAPES = "1x1x1 1x1x2 1x2x2 2x2x2 2x2x4 2x4x4 4x4x4 4x4x8 4x8x8 8x8x8 8x8x16"


class Backfill(NamedTuple):
    depth: int
    ms_per_job: float
    us_per_call: float
    select_share: float
    heap_mb: float
    resident_mb: float


def draw_jobs(seed: int, largest: int) -> Iterator[Submission]:
    """Time limits are log-uniform from 10 minutes to 12 hours."""
    rng = random.Random(seed)
    sizes = [size for size in SIZE_WEIGHTS if size <= largest]
    while True:
        [size] = rng.choices(sizes, [SIZE_WEIGHTS[size] for size in sizes])
        yield Submission(size, round(math.exp(rng.uniform(math.log(10), math.log(720)))))


def first_jobs(count: int, seed: int, largest: int) -> list[Submission]:
    jobs = draw_jobs(seed, largest)
    return [next(jobs) for _ in range(count)]


def jobs_that_fill(n_hosts: int) -> list[Submission]:
    jobs, room = [], int(n_hosts * BUSY_SHARE)
    for job in draw_jobs(seed=1, largest=256):
        if job.hosts <= room:
            jobs.append(job)
            room -= job.hosts
        if not room:
            break
    return jobs


def topology_yaml(name: str) -> str:
    """For one pod. JSON is YAML too."""
    cubes = [{"block": f"c{i}", "nodes": host_range(16 * i, 16)} for i in range(CUBES_PER_POD)]
    torus = {
        "name": "p0",
        "dims": {"x": 8, "y": 12, "z": 24},
        "nodes": host_range(0, POD_HOSTS),
        "placements": [
            {"dims": dict(zip("xyz", map(int, shape.split("x")), strict=True))}
            for shape in TORUS_SHAPES.split()
        ],
    }
    bodies = {"block": {"block_sizes": [16], "blocks": cubes}, "torus3d": {"toruses": [torus]}}
    return json.dumps([{"topology": name, "cluster_default": True, name: bodies[name]}])


def one_cycle(cluster: StubCluster) -> Backfill:
    """Opens the partition, and measures the first backfill cycle that tests its jobs."""
    before, cpu_before = cluster.counters, cluster.backfill_cpu_seconds
    cluster.set_partition("tpu", "UP")
    wait_until(lambda: cluster.counters.backfill_calls > before.backfill_calls, "backfill")
    # sdiag would make backfill yield its locks, so the end shows as a thread at rest.
    cpu = cpu_before
    while cpu != (cpu := cluster.backfill_cpu_seconds):
        time.sleep(0.7)
    after = cluster.counters
    cluster.set_partition("tpu", "DOWN")
    depth = cluster.backfill_statistic(r"Last depth cycle \(try sched\)")
    select_seconds = (after.backfill_select_ns - before.backfill_select_ns) / 1e9
    return Backfill(
        depth=depth,
        ms_per_job=1e3 * (cpu - cpu_before) / depth,
        us_per_call=1e6 * select_seconds / (after.backfill_calls - before.backfill_calls),
        select_share=select_seconds / (cpu - cpu_before),
        heap_mb=after.start_up_heap_bytes / 1e6,
        resident_mb=cluster.resident_bytes / 1e6,
    )


def measure_backfill(name: str, pods: int, options: argparse.Namespace) -> Backfill:
    scheduler = (
        "batch_sched_delay=0,default_queue_depth=5000,bf_continue,bf_interval=5,"
        f"bf_yield_sleep=10000,bf_max_time={options.max_seconds},bf_node_space_size=5000,"
        f"bf_max_job_test={options.depth},bf_resolution={RESOLUTION_SECONDS}"
    )
    selector = TPUSLICE if name == TPUSLICE else STOCK
    yaml = "" if name == selector else topology_yaml(name)
    with StubCluster(
        selector, pods * CUBES_PER_POD, scheduler=scheduler, topology_yaml=yaml
    ) as cluster:

        def submit(jobs: list[Submission]) -> list[str]:
            in_segments = name == "block"
            return cluster.submit(
                job._replace(segment=16 * (in_segments and job.hosts >= 16)) for job in jobs
            )

        filling = submit(jobs_that_fill(cluster.hosts))
        settled = -1
        while settled != (settled := cluster.count_jobs("RUNNING")) and settled < len(filling):
            time.sleep(6)
        cluster.set_partition("tpu", "DOWN")
        cluster.output("scancel", "--quiet", "--me", "--state=PENDING")
        queue = [Submission(1024, 120), *first_jobs(options.pending - 1, seed=2, largest=1024)]
        if options.ranges:
            queue[1::2] = [job._replace(fewest_hosts=job.hosts // 4) for job in queue[1::2]]
        submit(queue)
        result = one_cycle(cluster)
        print(
            f"{cluster.hosts:>6} {name:<10} {result.depth:>6} {result.ms_per_job:>8.2f}"
            f" {result.us_per_call:>9.1f} {result.select_share:>9.0%}"
            f" {result.heap_mb:>8.1f} {result.resident_mb:>7.0f}",
            flush=True,
        )
        if name == TPUSLICE and pods == 1 and not options.ranges:
            judged, late = judge_plan(cluster, PLANS_JUDGED, RESOLUTION_SECONDS)
            print(f"{'':>6} of {judged} planned starts, {len(late)} are later than brute force's")
        return result


def compare_backfill(options: argparse.Namespace) -> None:
    print(" hosts selector   tested   ms/job   us/call in select  heap MB  RSS MB")
    calls = []
    for pods in options.pods:
        peers = [STOCK]
        if pods == 1 and installation().slurm_release >= (26, 5) and not options.ranges:
            peers += ["block", "torus3d"]
        ours = measure_backfill(TPUSLICE, pods, options)
        theirs = {peer: measure_backfill(peer, pods, options) for peer in peers}
        calls.append(ours.us_per_call)
        for peer, result in theirs.items():
            print(f"{'':>6} per job, {result.ms_per_job / ours.ms_per_job:.1f}x below {peer}")
        print(f"{'':>6} the plugin adds {ours.heap_mb - theirs[STOCK].heap_mb:.1f} MB of heap")
    if len(calls) > 1:
        print(f"a call costs {calls[-1] / calls[0]:.1f}x as much on {options.pods[-1]} pods")


def queue_tpu_jobs(cluster: StubCluster) -> None:
    cluster.submit(first_jobs(500, seed=3, largest=1024))


def start_cpu_jobs(cluster: StubCluster) -> None:
    cluster.submit([Submission(1, 60, "cpu")] * CPU_HOSTS)
    wait_until(lambda: cluster.count_jobs("RUNNING") == CPU_HOSTS, "the CPU jobs to start")


def compare_throughput(rounds: int) -> None:
    """The two take turns, so that a change in the machine's load falls on both."""
    works: dict[str, Callable[[StubCluster], None]] = {
        "submitting TPU jobs": queue_tpu_jobs,
        "submitting and starting CPU jobs": start_cpu_jobs,
    }
    with contextlib.ExitStack() as stack:
        scheduler = "batch_sched_delay=0,default_queue_depth=5000"
        stock, ours = (
            stack.enter_context(StubCluster(selector, scheduler=scheduler))
            for selector in (STOCK, TPUSLICE)
        )
        for cluster in stock, ours:
            cluster.set_partition("tpu", "DOWN")
        for label, work in works.items():
            costs: dict[StubCluster, list[tuple[float, float]]] = {stock: [], ours: []}
            for turn in range(rounds):
                for cluster in (stock, ours) if turn % 2 else (ours, stock):
                    started, cpu = time.monotonic(), cluster.cpu_seconds
                    work(cluster)
                    costs[cluster].append((time.monotonic() - started, cluster.cpu_seconds - cpu))
                    cluster.cancel_all()
            pairs = list(zip(costs[stock], costs[ours], strict=True))
            wall, cpu = (statistics.median(a[i] / b[i] for a, b in pairs) for i in (0, 1))
            print(f"{label}: {wall:.0%} of stock's rate; {cpu:.0%} per second of slurmctld's CPU")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pods", type=int, nargs="*", default=[1, 10])
    parser.add_argument("--pending", type=int, default=2000)
    parser.add_argument("--depth", type=int, default=500, help="jobs that backfill tests")
    parser.add_argument("--max-seconds", type=int, default=150, help="of one backfill cycle")
    parser.add_argument("--rounds", type=int, default=15, help="of the throughput comparison")
    parser.add_argument(
        "--ranges", action="store_true", help="every second job would take a quarter of its hosts"
    )
    options = parser.parse_args()
    print("Slurm {}.{:02d}".format(*installation().slurm_release))
    if options.pods:
        compare_backfill(options)
    if options.rounds:
        compare_throughput(options.rounds)


if __name__ == "__main__":
    main()
