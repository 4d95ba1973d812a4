"""Run by ray.sbatch: an actor on each host, with all its chips."""

import os

import ray


class Host:
    def describe(self) -> str:
        return f"worker {os.environ['TPU_WORKER_ID']} of a {os.environ['TPU_TOPOLOGY']}"


ray.init()
on_a_host = ray.remote(resources={"TPU": 4})(Host)
hosts = [on_a_host.remote() for _ in range(int(os.environ["SLURM_JOB_NUM_NODES"]))]
print(*sorted(ray.get([host.describe.remote() for host in hosts])), sep="\n")
