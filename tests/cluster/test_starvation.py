"""A large job that has waited StarvationAfter has cubes cleared for it, with a margin for faults.

Backfill plans the large job on c0 alone, so only the clearing keeps long jobs off c1.
"""

from dataclasses import dataclass

import pytest

from harness import wait_until
from harness.job import Job

HALF_CUBE = "--tpu-topology=2x4x4"
NOT_ON_BROKEN_CUBE = "--exclude=tpu[0032-0047]"


@dataclass
class Scene:
    on_c1: Job
    large: Job
    long: Job


@pytest.fixture(scope="module")
def sandbox(make_sandbox):
    return make_sandbox(cubes=3, tpuslice_conf=["StarvationAfter=1"])


@pytest.fixture
def scene(sandbox):
    sandbox.drain("tpu0047")
    sandbox.restart("watch")  # it may keep the cubes that it cleared for the last test's job
    on_c0 = sandbox.sbatch(HALF_CUBE, "--nodelist=tpu[0000-0007]", "--time=10:00:00")
    on_c1 = sandbox.sbatch(HALF_CUBE, "--nodelist=tpu[0016-0023]", "--time=15:00:00")
    on_c0.wait_running()
    on_c1.wait_running()
    large = sandbox.sbatch("--tpu-topology=4x4x4", "--time=1-0")
    wait_until(lambda: "clearing" in large.record, "a clearing")
    assert large.record["clearing"]["hosts"] == "tpu[0000-0031]"
    long = sandbox.sbatch(HALF_CUBE, NOT_ON_BROKEN_CUBE, "--time=2-0")
    wait_until(lambda: f"job {large} has claimed" in long["SystemComment"], "the reason")
    return Scene(on_c1, large, long)


def test_large_job_starts_though_a_fault_breaks_the_cube_planned_for_it(sandbox, scene):
    # Backfill has passed over the long job by the time that it starts this later one.
    sandbox.sbatch(HALF_CUBE, NOT_ON_BROKEN_CUBE, "--time=1:00:00", script="true").wait_completed()
    assert scene.long.state == "PENDING"

    sandbox.drain("tpu0007")
    scene.on_c1.cancel()

    assert scene.large.wait_running()["NodeList"] == "tpu[0016-0031]"
    assert scene.long.wait_running()["NodeList"] == "tpu[0008-0015]"


def test_clearing_yields_to_a_later_job_of_higher_priority_and_ends_with_its_job(sandbox, scene):
    urgent = sandbox.sbatch(HALF_CUBE, NOT_ON_BROKEN_CUBE, "--time=2-0")
    priority = int(scene.large["Priority"]) + 1
    sandbox.run("scontrol", "update", "job", urgent.id, f"Priority={priority}")
    urgent.wait_running()
    assert scene.long.state == "PENDING"

    scene.large.cancel()
    scene.long.wait_running()
