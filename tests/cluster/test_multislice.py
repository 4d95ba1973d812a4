"""Several slices in a job, and several pods and generations in a cluster."""

import pytest

from harness import wait_until

SHOW = "srun sh -c 'echo $MEGASCALE_NUM_SLICES $MEGASCALE_SLICE_ID $TPU_WORKER_ID'; echo done"


@pytest.fixture(scope="module")
def sandbox(make_sandbox):
    return make_sandbox(pods=3, cubes=1, generation="tpu7x,tpu7x,v6e")


def test_a_slice_never_crosses_a_pod(sandbox):
    refused = sandbox.run("sbatch", "--tpu-topology=4x4x8", "--wrap=true", check=False)
    assert "the nearest that fits is --tpu-topology=4x4x4" in refused.stderr


def test_each_generation_serves_its_own_shapes(sandbox):
    show = ("sh", "-c", "echo $SLURMD_NODENAME $TPU_ACCELERATOR_TYPE")
    assert sandbox.output("srun", "--tpu-topology=2x2", *show) == "tpu0032 v6e-4"
    assert sandbox.output("srun", "--tpu-type=tpu7x-8", *show) == "tpu0000 tpu7x-8"
    assert "--tpu-type=" in sandbox.run("srun", "-N1", "true", check=False).stderr


@pytest.mark.smoke
def test_slices_start_together_across_pods_or_not_at_all(sandbox):
    blocker = sandbox.sbatch("--tpu-topology=2x2x1").wait_running()
    job = sandbox.sbatch("--tpu-topology=4x4x4", "--tpu-slices=2", script=SHOW)
    wait_until(lambda: "needs 2 slices of 4x4x4, 1 free" in job["SystemComment"], "the reason")
    assert {formed["topology"] for formed in sandbox.slices()} <= {"2x2x1"}
    blocker.cancel()
    assert sorted(job.wait_completed().output.splitlines()[:-1]) == sorted(
        f"2 {index} {worker}" for index in range(2) for worker in range(16)
    )
    assert [granted["pod"] for granted in job.record["grant"]["slices"]] == ["p0", "p1"]


@pytest.mark.parametrize(("options", "tasks"), [([], 24), (["--ntasks-per-node=2"], 48)])
def test_a_range_takes_as_many_slices_as_are_free(sandbox, options, tasks):
    sandbox.sbatch("--tpu-topology=2x2x1").wait_running()
    job = sandbox.sbatch("--tpu-topology=2x4x4", "--tpu-slices=2-4", *options, script=SHOW)
    lines = job.wait_completed().output.splitlines()[:-1]
    assert [line.split()[0] for line in lines] == ["3"] * tasks


def test_no_task_starts_until_the_late_slice_has_formed(sandbox):
    sandbox.emulator.add_fault(
        kind="hold", method="PATCH", path="instanceGroupManagers/c1", count=1
    )
    job = sandbox.sbatch("--tpu-topology=4x4x4", "--tpu-slices=2", script=SHOW)
    wait_until(lambda: any(s["state"] == "ACTIVE" for s in sandbox.slices()), "the first slice")
    assert job.state == "CONFIGURING" or job["Reason"] == "Prolog"
    assert "being formed" in sandbox.output("tpuslice", "why", job)
    assert "forming" in job["SystemComment"]
    assert job.output == ""
    sandbox.emulator.clear_faults()
    job.wait_completed()
