"""Jobs on real Slurm, with their slices formed through a real kube-apiserver."""

import pytest

from harness import wait_until
from harness.gke import gke_options
from tpuslice_sandbox.gke.clients import SLICES, kubernetes_client

pytestmark = pytest.mark.conda


@pytest.fixture(scope="module")
def sandbox(make_sandbox):
    return make_sandbox(cubes=3, **gke_options())


def slice_objects(sandbox):
    return kubernetes_client(sandbox.control.layout).call("GET", SLICES)["items"]


def test_jobs_run_on_slice_objects_and_leave_none(sandbox):
    script = "srun printenv TPU_TOPOLOGY; sleep infinity"
    sizes = {"4x4x8": 32, "2x2x4": 4}
    jobs = {shape: sandbox.sbatch(f"--tpu-topology={shape}", script=script) for shape in sizes}
    for shape, job in jobs.items():
        job.wait_for_output(shape, sizes[shape])

    formed = {each["topology"]: each for each in sandbox.slices()}
    objects = {each["spec"]["topology"]: each for each in slice_objects(sandbox)}
    assert formed.keys() == objects.keys() == sizes.keys()
    for shape, job in jobs.items():
        assert (formed[shape]["state"], formed[shape]["hosts"]) == ("ACTIVE", job.hosts)
        assert objects[shape]["metadata"]["name"] == formed[shape]["owner"]
        job.cancel()
    wait_until(lambda: not slice_objects(sandbox), "the Slices to go")


def test_a_job_recovers_from_a_fault_on_the_free_cube(sandbox):
    script = 'echo "attempt ${SLURM_RESTART_COUNT:-0} on $TPU_TOPOLOGY"; sleep infinity'
    job = sandbox.sbatch("--tpu-topology=4x4x8", "--open-mode=append", script=script)
    job.wait_for_output("attempt 0 on 4x4x8")
    broken = job.hosts[5]
    sandbox.fail(broken)

    job.wait_for_output("attempt 1 on 4x4x8")
    assert broken not in job.hosts
    assert sandbox.node(broken)["Reason"].startswith("tpuslice:")
    assert [(each["state"], each["hosts"]) for each in sandbox.slices()] == [("ACTIVE", job.hosts)]
