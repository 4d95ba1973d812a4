"""The main job, and its recovery, on the other back ends. test_main_job.py has Compute Engine."""

import pytest

from harness.attempts import script, story, wait_for_tasks
from harness.gke import gke_options

FABRICS = {
    "exec": {"fabric": "exec"},
    "static": {"fabric": "static", "generation": "v5p", "fixed_slices": "8x8x8,4x4x4"},
    "gke": gke_options(),
}


@pytest.mark.parametrize(
    ("fabric", "after_the_fault"),
    [("exec", "8x8x8"), ("static", "4x4x4"), pytest.param("gke", "8x8x8", marks=pytest.mark.conda)],
)
def test_8x8x8_runs_and_recovers(own_sandbox, fabric, after_the_fault):
    sandbox = own_sandbox(cubes=9, tpuslice_conf=["FallbackAfter=0"], **FABRICS[fabric])
    job = sandbox.sbatch("--tpu-topology=8x8x8", "--tpu-fallback=4x4x4", script=script())
    hosts = wait_for_tasks(job)
    assert len(hosts) == 128
    formed = [(each["state"], sorted(each["hosts"])) for each in sandbox.slices()]
    assert formed == ([] if fabric == "static" else [("ACTIVE", hosts)])

    sandbox.fail(hosts[70])
    assert story(job.wait_completed()) == [("8x8x8", "hardware"), (after_the_fault, "completed")]
    assert hosts[70] not in job.hosts
