"""Preemption by partition. test_accounting.py has preemption by QOS."""

import pytest

from harness import wait_until

PREEMPTION = [
    "PreemptType=preempt/partition_prio",
    "PreemptMode=CANCEL",
    "PartitionName=urgent Nodes=tpu[0000-0047] PriorityTier=10",
]


@pytest.fixture(scope="module")
def sandbox(make_sandbox):
    return make_sandbox(cubes=3, slurm_conf=PREEMPTION)


def start_all(sandbox, *shapes_and_hosts):
    jobs = [sandbox.sbatch(f"--tpu-topology={s}", "-w", host) for s, host in shapes_and_hosts]
    return [job.wait_running() for job in jobs]


def urgent(sandbox, shape):
    return sandbox.sbatch("-p", "urgent", f"--tpu-topology={shape}")


@pytest.mark.smoke
def test_only_the_cheapest_jobs_inside_one_slice_are_ended(sandbox):
    jobs = start_all(
        sandbox,
        ("2x4x4", "tpu0000"),
        ("2x2x2", "tpu0016"),
        ("2x2x1", "tpu0030"),
        ("2x2x4", "tpu0032"),
    )
    assert urgent(sandbox, "4x4x4").wait_running()["NodeList"] == "tpu[0016-0031]"
    states = [job.wait_ended().state if i in (1, 2) else job.state for i, job in enumerate(jobs)]
    assert states == ["RUNNING", "PREEMPTED", "PREEMPTED", "RUNNING"]


def test_nobody_is_ended_when_a_slice_is_free(sandbox):
    jobs = start_all(sandbox, ("2x2x1", "tpu0000"), ("2x2x1", "tpu0016"))
    assert urgent(sandbox, "4x4x4").wait_running()["NodeList"] == "tpu[0032-0047]"
    assert [job.state for job in jobs] == ["RUNNING", "RUNNING"]


def test_a_slice_that_is_being_deformed_is_waited_for(sandbox):
    leaving, *staying = start_all(sandbox, *(("2x2x1", host) for host in sandbox.hosts[::16]))
    wait_until(lambda: [s["state"] for s in sandbox.slices()] == ["ACTIVE"] * 3, "forming")
    sandbox.emulator.add_fault(kind="hold", method="POST", path="configureAccelerator", count=1)
    leaving.cancel()
    job = urgent(sandbox, "4x4x4")
    wait_until(lambda: "c0 is being released" in job["SystemComment"], "the job to wait")
    sandbox.emulator.clear_faults()
    assert job.wait_running()["NodeList"] == "tpu[0000-0015]"
    assert [job.state for job in staying] == ["RUNNING", "RUNNING"]
