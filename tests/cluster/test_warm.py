"""Slices that outlive their jobs."""

import pytest

from harness import wait_until
from harness.attempts import event_log

pytestmark = pytest.mark.keeps_slices


@pytest.fixture
def sandbox(own_sandbox):
    return own_sandbox(cubes=2, tpuslice_conf=["SliceLinger=3600", "SurveyInterval=1"])


def run(sandbox, shape, *options, **run):
    """Returns the slice's name, once the job has left the queue."""
    show = ("printenv", "TPUSLICE_NAME")
    [name] = set(sandbox.output("srun", f"--tpu-topology={shape}", *options, *show, **run).split())
    wait_until(lambda: not sandbox.queue(), "the epilog")
    return name


def owners(sandbox):
    return sorted(formed["owner"] for formed in sandbox.slices())


def test_the_next_job_of_that_shape_takes_over_and_another_shape_deforms(sandbox, ordinary_user):
    lock = sandbox.dir / "hosts/tpu0003/tmp/libtpu_lockfile"
    first = sandbox.sbatch(
        "--tpu-topology=4x4x8", script=f"touch {lock}; echo $TPUSLICE_NAME; srun true"
    )
    whole = first.wait_completed().output.strip()
    wait_until(lambda: not lock.exists(), "the node epilog to clean up")
    sandbox.emulator.add_fault(kind="status", status=400, method="PATCH", path="", count=-1)
    sandbox.restart("slurmctld")
    assert run(sandbox, "4x4x8", user=ordinary_user) == whole
    assert owners(sandbox) == [whole]
    sandbox.emulator.clear_faults()

    small = run(sandbox, "2x2x2", "-w", "tpu0022")
    assert owners(sandbox) == [small]
    assert run(sandbox, "2x2x2") == small
    cube = run(sandbox, "4x4x4")
    assert owners(sandbox) == sorted([small, cube])
    assert sandbox.emulator.events()["violations"] == []


def test_the_watcher_spares_a_slice_in_use_and_removes_one_that_is_spent(sandbox):
    conf = sandbox.dir / "tpuslice.conf"
    taken, broken, idle = (run(sandbox, shape) for shape in ("2x2x1", "2x2x2", "2x2x4"))
    job = sandbox.sbatch("--tpu-topology=2x2x1", script="echo $TPUSLICE_NAME; sleep infinity")
    job.wait_for_output(taken)
    sandbox.fail(next(s["hosts"][0] for s in sandbox.slices() if s["owner"] == broken))
    wait_until(lambda: owners(sandbox) == sorted([taken, idle]), "the failed slice to go")

    conf.write_text(conf.read_text().replace("SliceLinger=3600", "SliceLinger=0"))
    sandbox.run("scontrol", "reconfigure")
    wait_until(lambda: owners(sandbox) == [taken], "the idle slice to go")
    assert (job.state, job["Restarts"]) == ("RUNNING", "0")
    job.cancel()
    wait_until(lambda: not owners(sandbox), "the last slice to go")
    wait_until(lambda: "warm" not in sandbox.output("scontrol", "show", "node"), "the marks to go")


def test_a_slice_is_deformed_when_its_time_is_up(own_sandbox):
    sandbox = own_sandbox(tpuslice_conf=["SliceLinger=2", "SurveyInterval=1"])
    name = run(sandbox, "2x2x2")
    wait_until(lambda: not owners(sandbox), "the slice to go")
    assert f"kept {name} warm for 2 s" in event_log(sandbox)


def test_a_jobs_own_failure_stands_when_its_warm_slice_fails_later(sandbox):
    job = sandbox.sbatch("--tpu-topology=2x2x2", script="exit 3").wait_ended()
    wait_until(lambda: " warm for " in event_log(sandbox), "the epilog")
    [kept] = sandbox.slices()
    sandbox.fail(kept["hosts"][0])
    wait_until(lambda: kept["owner"] not in owners(sandbox), "the failed slice to go")
    assert (job.state, job["Restarts"]) == ("FAILED", "0")


def test_an_epilog_survives_a_fabric_that_does_not_answer(sandbox):
    job = sandbox.sbatch(
        "--tpu-topology=2x2x2", script="echo up; until [ -e go ]; do sleep 0.1; done"
    )
    job.wait_for_output("up")
    sandbox.stop_daemon("watch")
    sandbox.emulator.add_fault(kind="status", status=400, method="GET", path="", count=-1)
    (sandbox.work / "go").touch()
    wait_until(lambda: "cannot deform" in event_log(sandbox), "the epilog to give up")
