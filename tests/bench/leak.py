"""How much slurmctld's heap grows for each job, beside stock Slurm and beside a planted leak.

Each job is submitted, updated, started, requeued, started again and cancelled. With tpuslice, the
update is a new TPU request, and every other requeue is a recovery from a fault. The heap is what
malloc has handed out, read when Slurm has forgotten every job.
"""

import argparse
import sys
from concurrent.futures import ThreadPoolExecutor

from harness import wait_until
from harness.stub_cluster import STOCK, TPUSLICE, StubCluster, Submission

CUBES = 32
WAVE_JOBS = 500
FAULT = 'AdminComment=tpuslice-patch:{"v":1,"event":"hardware","detail":"chip error"}'
# Half of malloc's smallest block: one block lost for every other job would reach it.
LEAK_BYTES_PER_JOB = 16


def update(cluster: StubCluster, jobs: list[str], change: str) -> None:
    cluster.output("scontrol", "update", f"JobId={','.join(jobs)}", change)


def wait_running(cluster: StubCluster, restarts: int) -> None:
    listing = ("squeue", "--noheader", "--states=RUNNING", "--Format=RestartCnt")
    expected = [str(restarts)] * WAVE_JOBS
    wait_until(lambda: cluster.output(*listing).split() == expected, f"start {restarts + 1}")


def run_wave(cluster: StubCluster, selector: str) -> None:
    cluster.set_partition("tpu", "DOWN")
    jobs = cluster.submit([Submission(hosts=1, minutes=60)] * WAVE_JOBS)
    update(cluster, jobs, "Comment=tpu-topology=2x2x1 tpu-health=healthy")
    cluster.set_partition("tpu", "UP")
    wait_running(cluster, restarts=0)
    if selector == TPUSLICE:
        update(cluster, jobs[::2], FAULT)
        jobs = jobs[1::2]
    cluster.output("scontrol", "requeue", ",".join(jobs))
    wait_until(lambda: not cluster.count_jobs("COMPLETING"), "the requeues")
    update(cluster, jobs, "StartTime=now")
    wait_running(cluster, restarts=1)
    cluster.cancel_all()


def heap_after(cluster: StubCluster, selector: str, waves: int) -> int:
    for _ in range(waves):
        run_wave(cluster, selector)
    wait_until(lambda: not cluster.count_jobs("all"), "Slurm to forget the jobs")
    readings = []
    # The least of several, since a message or a state file may be in flight.
    for _ in range(20):
        cluster.set_counter("heap_bytes", 0)
        cluster.output("sbatch", "--test-only", "--partition=cpu", "--wrap=true")
        readings.append(cluster.counters.heap_bytes)
    return min(readings)


def growth_per_job(selector: str, stages: dict[str, tuple[int, int]]) -> dict[str, float]:
    """Each stage has a number of waves, and the bytes to lose at each start of a job."""
    scheduler = "default_queue_depth=1000,sched_interval=1,batch_sched_delay=0"
    growth = {}
    # malloc would count the freed blocks in each thread's cache as in use.
    env = {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}
    with StubCluster(
        selector, CUBES, scheduler=scheduler, slurm_conf=["MinJobAge=2"], env=env
    ) as cluster:
        # Tables and caches reach their size in the first wave.
        before = heap_after(cluster, selector, waves=1)
        for name, (waves, leak_bytes) in stages.items():
            cluster.set_counter("leak_bytes", leak_bytes)
            after = heap_after(cluster, selector, waves)
            jobs = waves * WAVE_JOBS
            growth[name] = (after - before) / jobs
            print(f"{name:<13} {jobs:>6} {before:>12} {after:>12} {growth[name]:>+10.1f}")
            before = after
    return growth


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=10_000)
    waves = max(parser.parse_args().jobs // WAVE_JOBS, 1)

    print(f"{'':<13} {'JOBS':>6} {'HEAP BEFORE':>12} {'HEAP AFTER':>12} {'BYTES/JOB':>10}")
    with ThreadPoolExecutor() as beside:
        peer = beside.submit(growth_per_job, STOCK, {"stock": (waves, 0)})
        stages = {"tpuslice": (waves, 0), "planted leak": (min(waves, 4), 1)}
        ours = growth_per_job(TPUSLICE, stages)
    stock = peer.result()["stock"]
    if ours["tpuslice"] - stock >= LEAK_BYTES_PER_JOB:
        sys.exit("the heap grows faster with tpuslice than without")
    if ours["planted leak"] - stock < LEAK_BYTES_PER_JOB:
        sys.exit("the planted leak was not seen, so the result means nothing")
    print("No leak from the plugins.")


if __name__ == "__main__":
    main()
