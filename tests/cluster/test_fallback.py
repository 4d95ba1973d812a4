"""A fallback never does worse than waiting."""

import pytest

from harness import wait_until
from harness.attempts import DEAF_TASKS, script, story, wait_for_tasks

SETTINGS = ["FallbackAfter=0", "Probation=0"]


@pytest.fixture(scope="module")
def sandbox(make_sandbox):
    return make_sandbox(tpuslice_conf=SETTINGS)


def break_on_full_cluster(sandbox, *options, script):
    """Returns the job, and one whose end makes room for its full shape."""
    job = sandbox.sbatch(*options, script=script)
    host = wait_for_tasks(job)[0]
    others = [sandbox.sbatch("--tpu-topology=2x2x4").wait_running() for _ in range(3)]
    sandbox.fail(host)
    return job, others[0]


def test_a_job_with_a_fixed_mesh_goes_back_to_wait_for_its_full_shape(sandbox):
    text = script(then="[[ $TPU_TOPOLOGY == 2x2x4 ]] || { echo ValueError; exit 1; }")
    job, other = break_on_full_cluster(
        sandbox, "--tpu-topology=2x2x4", "--tpu-fallback=auto", script=text
    )
    job.wait_for_output("ValueError")
    wait_until(
        lambda: "needs" in job["SystemComment"] and "2x2x4" in job["SystemComment"], "a reason"
    )
    other.cancel()
    assert story(job.wait_completed()) == [
        ("2x2x4", "hardware"),
        ("2x2x2", "crash"),
        ("2x2x4", "completed"),
    ]
    assert "needs its full one; now 2x2x4 instead of 2x2x2" in job.output


def test_a_count_of_nodes_alone_comes_back_whole(sandbox):
    job, other = break_on_full_cluster(sandbox, "--nodes=4", script=script())
    wait_until(lambda: "needs" in job["SystemComment"], "a reason")
    other.cancel()
    assert story(job.wait_completed()) == [("2x2x4", "hardware"), ("2x2x4", "completed")]


@pytest.mark.parametrize(("has_room", "shape"), [(True, "2x2x4"), (False, "2x2x2")])
def test_its_own_requeue_tries_the_full_request_first(sandbox, has_room, shape):
    text = script(until=2, work=DEAF_TASKS.replace('trap "" TERM; ', ""))
    job, other = break_on_full_cluster(
        sandbox, "--tpu-topology=2x2x4", "--tpu-fallback=auto", script=text
    )
    wait_for_tasks(job, 1)
    spent = wait_until(
        lambda: (
            (seconds := sandbox.json("tpuslice", "history", job, "--json")["chip_seconds"])[
                "computing"
            ]
            and seconds["smaller_shape"]
            and seconds
        ),
        "time on half the chips",
    )
    assert spent["smaller_shape"] % 8 == 0
    if has_room:
        other.cancel()
        other.wait_for("CANCELLED")
    sandbox.run("scontrol", "requeue", job)
    job.wait_for("PENDING")
    wait_until(lambda: ("target" in job.record) != has_room, "its size")
    job.cut_requeue_delay()
    assert story(job.wait_completed())[2] == (shape, "completed")


def test_nothing_shrinks_while_hosts_register_with_a_new_slurmctld(own_sandbox):
    sandbox = own_sandbox(deform_seconds=5, tpuslice_conf=SETTINGS)
    jobs = [
        sandbox.sbatch("--tpu-topology=2x2x4", "--tpu-fallback=auto", script=script())
        for _ in range(2)
    ]
    hosts = [wait_for_tasks(job)[0] for job in jobs]
    idle = sorted(set(sandbox.hosts) - {host for job in jobs for host in job.hosts})
    # These are slow to answer the new slurmctld.
    for host in idle:
        sandbox.stop_daemon(host)
    sandbox.drain(",".join(idle))
    for job in jobs:
        sandbox.run("scontrol", "uhold", job)
    for host in hosts:
        sandbox.fail(host)
    for job in jobs:
        job.wait_for("PENDING")
    sandbox.resume(",".join(idle))
    sandbox.restart("slurmctld")
    for job in jobs:
        sandbox.run("scontrol", "release", job)
    sandbox.sbatch("--partition=cpu", script="sleep 2").wait_completed()
    for host in idle:
        sandbox.start_daemon(host)
    assert [story(job.wait_completed())[1][0] for job in jobs] == ["2x2x4", "2x2x4"]


def test_jobs_keep_their_shape_when_slurmctld_stops_in_their_recovery(own_sandbox):
    sandbox = own_sandbox(deform_seconds=5, tpuslice_conf=SETTINGS)
    jobs = [
        sandbox.sbatch("--tpu-topology=2x2x4", "--tpu-fallback=auto", script=script())
        for _ in range(2)
    ]
    for host in [wait_for_tasks(job)[0] for job in jobs]:
        sandbox.fail(host)
    wait_until(lambda: all(story(job)[0][1] for job in jobs), "the faults to be known")
    sandbox.restart("slurmctld")
    assert [story(job.wait_completed())[-1][0] for job in jobs] == ["2x2x4", "2x2x4"]
