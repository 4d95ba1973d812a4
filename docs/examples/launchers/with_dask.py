"""python with_dask.py ADDRESS: two workers, each with the four chips of one host.

ADDRESS is this machine's, as the TPU hosts reach it.
"""

import os
import sys

from dask_jobqueue import SLURMCluster
from distributed import Client


def describe() -> str:
    return f"{os.environ['TPUSLICE_NAME']} is a {os.environ['TPU_TOPOLOGY']}"


if __name__ == "__main__":
    with (
        SLURMCluster(
            cores=1,
            processes=1,  # one process owns the chips
            memory="2GB",
            walltime="01:00:00",
            job_extra_directives=["--tpu-topology=2x2x1"],
            scheduler_options={"host": sys.argv[1], "dashboard_address": f"{sys.argv[1]}:0"},
        ) as cluster,
        Client(cluster) as client,
    ):
        cluster.scale(jobs=2)
        client.wait_for_workers(2)
        print(*client.run(describe).values(), sep="\n")
