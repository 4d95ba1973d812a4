"""SpareCubes: kept from ordinary jobs, lent to preemptable ones, taken back for a recovery."""

import pytest

from harness import wait_until
from harness.attempts import script, story, wait_for_tasks

LENDING = [
    "PreemptType=preempt/partition_prio",
    "PreemptMode=CANCEL",
    "PartitionName=scavenge Nodes=tpu[0000-0031] PriorityTier=0",
]


@pytest.fixture(scope="module")
def sandbox(make_sandbox):
    return make_sandbox(cubes=2, slurm_conf=LENDING, tpuslice_conf=["SpareCubes=1", "Probation=0"])


def test_a_recovering_job_takes_the_spare_cube_back_from_its_borrower(sandbox):
    job = sandbox.sbatch("--tpu-topology=4x4x4", script=script(then="sleep infinity"))
    before = wait_for_tasks(job)
    ordinary = sandbox.sbatch("--tpu-topology=4x4x4")
    wait_until(lambda: "spare" in ordinary["SystemComment"], "the reason for its wait")
    ordinary.cancel()
    borrower = sandbox.sbatch("--tpu-topology=4x4x4", "--partition=scavenge").wait_running()
    spare = borrower.hosts

    sandbox.fail(before[5])
    assert job.wait_for_output("attempt 1 on").hosts == spare
    assert story(job) == [("4x4x4", "hardware"), ("4x4x4", "")]
    assert borrower.wait_ended().state == "PREEMPTED"
