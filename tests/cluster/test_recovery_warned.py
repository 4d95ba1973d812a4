"""Attempts that end after a warning: Spot notices, regrowing, and leaving a degraded cube."""

import pytest

from harness import wait_until
from harness.attempts import script, story, wait_for_tasks


def checkpointing(signal="TERM", then="exit 0"):
    return f"""srun bash -c 'trap "echo checkpoint; {then}" {signal}
        echo "up on attempt $0"; while :; do sleep 0.2; done' $attempt"""


@pytest.fixture(scope="module")
def sandbox(make_sandbox):
    """The tasks must get to their checkpoint within CheckpointTime, even on a loaded machine."""
    return make_sandbox(cubes=2, tpuslice_conf=["Probation=0", "CheckpointTime=12"])


def test_a_spot_notice_warns_the_job_and_requeues_it_however_it_exits(sandbox):
    jobs = [
        sandbox.sbatch("--tpu-topology=2x2x2", *options, script=script(work=work))
        for options, work in (
            ([], checkpointing()),
            (["--signal=USR1"], checkpointing("USR1", then=":")),
        )
    ]
    for job in jobs:
        sandbox.fail(wait_for_tasks(job)[1], "preempting")
    for job in jobs:
        assert story(job.wait_completed()) == [("2x2x2", "spot"), ("2x2x2", "completed")]
        assert job.output.count("checkpoint\n") == 2


def test_a_job_regrows_onto_hosts_that_are_held_for_it(sandbox):
    sandbox.drain(",".join(sandbox.hosts[4:]))
    work = script(until=2, work=checkpointing(then=":"), then="sleep infinity")
    job = sandbox.sbatch("--tpu-topology=2x2x4", "--tpu-fallback=auto", "--tpu-regrow", script=work)
    broken = wait_for_tasks(job)[0]
    sandbox.fail(broken)
    assert len(wait_for_tasks(job, attempt=1)) == 2

    sandbox.repair(broken)
    job.wait_for_output("checkpoint\n")
    rival = sandbox.sbatch("--tpu-topology=2x2x1")
    job.wait_for_output("attempt 2 on 2x2x4")
    assert story(job) == [("2x2x4", "hardware"), ("2x2x2", "regrow"), ("2x2x4", "")]
    assert rival.state == "PENDING"


def test_only_a_job_that_asked_for_health_leaves_a_degraded_cube(sandbox):
    work = script(work=checkpointing())
    job = sandbox.sbatch("--tpu-topology=4x4x4", "--tpu-health=healthy", script=work)
    wait_for_tasks(job)
    tolerant = sandbox.sbatch("--tpu-topology=4x4x4").wait_running()
    other = tolerant.record["grant"]["slices"][0]["cubes"]
    for cube in ("c0", "c1"):
        sandbox.emulator.set_cube(cube, degraded=True)
    wait_until(
        lambda: all(
            "degraded" in sandbox.node(host).get("Extra", "") for host in sandbox.hosts[::16]
        ),
        "the watcher to see it",
    )
    assert story(tolerant) == [("4x4x4", "")]
    tolerant.cancel()
    tolerant.wait_ended()
    assert story(job) == [("4x4x4", "")]

    sandbox.emulator.set_cube(other, degraded=False)
    assert story(job.wait_completed()) == [("4x4x4", "degraded"), ("4x4x4", "completed")]
    assert job.record["grant"]["slices"][0]["cubes"] == other
