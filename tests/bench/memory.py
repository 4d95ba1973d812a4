"""slurmctld's resident memory for each pending job, with tpuslice and with stock Slurm."""

import argparse

from scheduler import first_jobs, jobs_that_fill

from harness import wait_until
from harness.stub_cluster import STOCK, TPUSLICE, StubCluster

SCHEDULER = "batch_sched_delay=3,bf_interval=5,bf_max_time=5"


def bytes_per_job(selector: str, n_jobs: int) -> float:
    settings = [f"MaxJobCount={2 * n_jobs + 1000}"]
    with StubCluster(selector, scheduler=SCHEDULER, slurm_conf=settings) as cluster:

        def wait_for_backfill() -> None:
            cycles = cluster.backfill_statistic("Total cycles")
            wait_until(lambda: cluster.backfill_statistic("Total cycles") > cycles + 1, "backfill")

        # Whatever a first queue costs once, such as backfill's tables, is not counted.
        cluster.submit([*jobs_that_fill(cluster.hosts), *first_jobs(500, seed=3, largest=1024)])
        wait_for_backfill()
        before = cluster.resident_bytes
        cluster.submit(first_jobs(n_jobs, seed=2, largest=1024))
        wait_for_backfill()
        return (cluster.resident_bytes - before) / n_jobs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, nargs="+", default=[5000, 50000])
    for n_jobs in parser.parse_args().jobs:
        ours, stock = (bytes_per_job(selector, n_jobs) / 1000 for selector in (TPUSLICE, STOCK))
        print(
            f"{n_jobs:6} pending: {ours:.1f} KB each, {stock:.1f} KB on stock: {ours / stock:.2f}x",
            flush=True,
        )


if __name__ == "__main__":
    main()
