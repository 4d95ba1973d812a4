"""A real slurmctld with many nodes and jobs, judged by brute force. Nothing is executed."""

import itertools
import random
import re

import pytest

from harness import wait_until
from harness.planner import bookings, has_slice, judge_plan
from harness.stub_cluster import TPUSLICE, StubCluster, Submission, installation

SCHEDULER = (
    "batch_sched_delay=0,sched_interval=2,bf_interval=1,bf_resolution=1,bf_max_job_test=2000"
)
CUBES = 6
PREEMPTION = [
    "PreemptType=preempt/partition_prio",
    "PreemptMode=CANCEL",
    "PartitionName=urgent Nodes=h[00000-00095] PriorityTier=10",
]


def random_jobs(rng, count, sizes):
    return [Submission(rng.choice(sizes), rng.randint(10, 90)) for _ in range(count)]


def scatter_jobs(cluster, rng):
    """Fills the cluster and cancels some, which leaves no cube as placement would have it."""
    for jobs in random_jobs(rng, 40, [1, 2, 4, 8, 16, 32]), [Submission(1, 30)] * cluster.hosts:
        cluster.submit(jobs)
        wait_until(lambda: "Resources" in cluster.output("squeue", "-o%r"), "the hosts to run out")
        cluster.set_partition("tpu", "DOWN")
        cluster.output("scancel", "--me", "--state=PENDING")
        cluster.set_partition("tpu", "UP")
    running, _ = bookings(cluster)
    cluster.output("scancel", *(booking.job for booking in rng.sample(running, len(running) // 4)))
    wait_until(lambda: not cluster.count_jobs("COMPLETING"), "the cancelled jobs to end")


def estimate(cluster, size):
    trial = f"sbatch --test-only --exclusive -N{size} -t10 --wrap=true 2>&1"
    return int(re.search(r"to start at (\d+)", cluster.output("sh", "-c", trial))[1])


def test_start_estimates_equal_brute_force():
    rng = random.Random(0)
    with StubCluster(TPUSLICE, CUBES, scheduler=SCHEDULER) as cluster:
        for _ in range(3):
            scatter_jobs(cluster, rng)
            running, _ = bookings(cluster)
            for size in (1, 2, 4, 8, 16, 32, 48, 64, 80, 96):
                moments = sorted({0, *(job.end for job in running)})
                expected = next(
                    moment
                    for moment in moments
                    if has_slice(
                        sum(j.hosts for j in running if j.end > moment), cluster.hosts, size
                    )
                )
                answer = estimate(cluster, size)
                assert answer == expected if expected else answer < moments[1]
            cluster.cancel_all()


@pytest.mark.skipif(
    installation().slurm_release < (24, 11),
    reason="this Slurm's backfill can pass over a later slot, whatever the select plugin",
)
@pytest.mark.parametrize("seed", range(2))
def test_planned_starts_are_as_early_as_brute_force_finds(seed):
    rng = random.Random(seed)
    with StubCluster(TPUSLICE, CUBES, scheduler=SCHEDULER) as cluster:
        scatter_jobs(cluster, rng)
        cluster.set_partition("tpu", "DOWN")
        cluster.submit([Submission(96, 30), *random_jobs(rng, 20, [1, 4, 8, 16, 32, 48])])
        cluster.set_partition("tpu", "UP")

        def plan_is_sound():
            judged, late = judge_plan(cluster, depth=21, resolution=1)
            return judged == cluster.count_jobs("PENDING") > 10 and not late

        wait_until(plan_is_sound, "a plan that brute force cannot better", 60)


def fewest_hosts_to_end(running, size):
    unit = min(size, 16)
    units = [((1 << unit) - 1) << first for first in range(0, CUBES * 16, unit)]
    return min(
        sum(job.hosts.bit_count() for job in running if job.hosts & sum(chosen))
        for chosen in itertools.combinations(units, size // unit)
    )


def test_preemption_ends_as_few_hosts_as_brute_force_would():
    rng = random.Random(3)
    with StubCluster(TPUSLICE, CUBES, scheduler=SCHEDULER, slurm_conf=PREEMPTION) as cluster:
        for size in (8, 16, 32, 48):
            scatter_jobs(cluster, rng)
            before, _ = bookings(cluster)
            cluster.submit([Submission(size, 10, "urgent")])
            wait_until(lambda: cluster.output("squeue", "-h", "-purgent", "-tR"), "the urgent job")
            ended = set(before) - set(bookings(cluster)[0])
            assert sum(job.hosts.bit_count() for job in ended) == fewest_hosts_to_end(before, size)
            cluster.cancel_all()


def test_a_thousand_jobs_that_cannot_be_placed_do_not_hold_up_a_cpu_job():
    with StubCluster(TPUSLICE, CUBES, scheduler=SCHEDULER) as cluster:
        drain = ("scontrol", "update", "State=DRAIN", "Reason=test")
        cluster.output(*drain, "NodeName=" + ",".join(f"h{16 * cube:05d}" for cube in range(CUBES)))
        cluster.submit([Submission(16, 10)] * 1000)
        wait_until(lambda: cluster.counters.backfill_calls, "backfill to have tried them")
        cluster.output(*drain, "NodeName=h[00000-00095]")
        cluster.output("sbatch", "--comment=tpu-topology=2x2x2", "--nodelist=", "--wrap=true")
        cluster.submit([Submission(1, 10, "cpu")])
        wait_until(lambda: cluster.count_jobs("RUNNING") == 1, "the CPU job")
        assert cluster.count_jobs("PENDING") == 1001
