"""enable_stepmgr: a job's first host keeps its steps, and slurmctld knows of none."""

import pytest

from harness import wait_until
from harness.attempts import script, story, wait_for_tasks
from harness.stub_cluster import installation

pytestmark = pytest.mark.skipif(installation().slurm_release < (24, 11), reason="no stepmgr")

SAVING = """srun bash -c 'trap "sleep 8; echo saved; exit" TERM
    echo "up on attempt $0"; while :; do sleep 0.2; done' $attempt; echo went on"""


@pytest.fixture(scope="module")
def sandbox(make_sandbox):
    """A checkpoint outlasts KillWait, and no test waits for FaultGrace."""
    return make_sandbox(
        slurm_conf=["SlurmctldParameters=enable_stepmgr", "PrologFlags=Contain", "KillWait=1"],
        tpuslice_conf=["Probation=0", "CheckpointTime=15", "FaultGrace=600"],
    )


@pytest.mark.parametrize("fault", ["fail", "kill"])
@pytest.mark.parametrize("victim", [0, 1], ids=["first host", "worker"])
def test_a_job_restarts_after_a_fault(sandbox, fault, victim):
    job = sandbox.sbatch("--tpu-topology=2x2x2", script=script(then="srun true"))
    getattr(sandbox, fault)(wait_for_tasks(job)[victim])
    assert story(job.wait_completed()) == [("2x2x2", "hardware"), ("2x2x2", "completed")]


def test_a_warned_job_saves_and_restarts(sandbox):
    job = sandbox.sbatch("--tpu-topology=2x2x2", script=script(work=SAVING))
    wait_for_tasks(job)
    sandbox.run("tpuslice", "move", job)
    assert story(job.wait_completed()) == [("2x2x2", "move"), ("2x2x2", "completed")]
    assert job.output.count("saved") == 2 and "went on" not in job.output


def test_a_step_that_fails_behind_a_pipe_waits_for_the_fabrics_word(sandbox):
    job = sandbox.sbatch("--tpu-topology=2x2x2", script=script(work="srun false | cat"))
    wait_until(lambda: [cause for _, cause in story(job)] == ["completed"], "its end")
    sandbox.fail(sandbox.expand(job.record["grant"]["slices"][0]["hosts"])[1])
    wait_until(lambda: story(job)[0][1] == "hardware", "the verdict")
    assert story(job.wait_completed()) == [("2x2x2", "hardware"), ("2x2x2", "completed")]
