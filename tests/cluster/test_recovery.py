"""Faults under running jobs, as the watcher sees them."""

from functools import partial

import pytest

from harness import wait_until
from harness.attempts import (
    REQUEUE_DELAY_SECONDS,
    attempts,
    out_of_service,
    script,
    story,
    wait_for_tasks,
)
from harness.fabric import slice_of
from harness.watching import by_hand

COUNTS = """
    echo "counts $SLURM_JOB_NUM_NODES $SLURM_NNODES $SLURM_NTASKS $TPUSLICE_REQUESTED_TOPOLOGY"
    srun sh -c 'echo "task of $SLURM_NTASKS on $TPU_TOPOLOGY"'
"""


@pytest.fixture(scope="module")
def sandbox(make_sandbox):
    """With this KillWait, a job whose tasks ignore SIGTERM never restarts unless we kill them."""
    return make_sandbox(
        cubes=3, slurm_conf=["KillWait=900"], tpuslice_conf=["Probation=0", "FallbackAfter=600"]
    )


def cubes_of(sandbox, hosts):
    return {sandbox.hosts.index(host) // 16 for host in hosts}


@pytest.mark.smoke
def test_a_super_slice_swaps_its_bad_cube_ahead_of_other_jobs(sandbox):
    job = sandbox.sbatch("--tpu-topology=4x4x8", script=script(then="sleep infinity"))
    before = wait_for_tasks(job)
    priority = int(job["Priority"])
    rival = sandbox.sbatch("--tpu-topology=4x4x8")
    sandbox.run("scontrol", "update", f"JobId={rival}", f"Priority={priority + 1}")
    sandbox.fail(before[20], "link")

    after = job.wait_for_output("attempt 1 on 4x4x8").hosts
    assert cubes_of(sandbox, after) == {0, 1, 2} - cubes_of(sandbox, before[20:21])
    assert rival.state == "PENDING"
    assert int(job["Priority"]) == priority
    assert "attempt 0 on 4x4x8" in job.output
    assert f"tpuslice: restart 1: link error on {before[20]}; now 4x4x8 on " in job.output
    assert 0 <= attempts(job)[0]["lost_seconds"] < REQUEUE_DELAY_SECONDS
    assert f"link error on {before[20]}" in sandbox.output("tpuslice", "history", job)


@pytest.mark.parametrize("victim", [0, 2], ids=["batch host", "worker"])
def test_a_sub_slice_moves_off_a_dead_host_even_with_no_kill(sandbox, victim):
    job = sandbox.sbatch("--tpu-topology=2x2x4", "--no-kill", script=script())
    dead = wait_for_tasks(job)[victim]
    sandbox.kill(dead)
    assert story(job.wait_completed()) == [("2x2x4", "hardware"), ("2x2x4", "completed")]
    assert attempts(job)[0]["detail"] == f"missing VM on {dead}"
    assert out_of_service(sandbox) == {dead}


def test_a_fallback_changes_every_count(sandbox):
    sandbox.drain(",".join(sandbox.hosts[12:]))
    tasks = {"--ntasks-per-node=2": 4, "--ntasks=16": 8, "--ntasks-per-node=1": 2}
    jobs = [
        sandbox.sbatch(
            "--tpu-topology=2x2x4", "--tpu-fallback=auto", option, script=script(then=COUNTS)
        )
        for option in tasks
    ]
    broken = [wait_for_tasks(job)[0] for job in jobs]
    for host in broken:
        sandbox.fail(host)
    for job, n_tasks in zip(jobs, tasks.values(), strict=True):
        assert story(job.wait_completed()) == [("2x2x4", "hardware"), ("2x2x2", "completed")]
        assert f"counts 2 2 {n_tasks} 2x2x4\n" in job.output
        assert job.output.count(f"task of {n_tasks} on 2x2x2\n") == n_tasks
        assert "now 2x2x2 instead of 2x2x4" in job.output
        assert (job["NumNodes"], job["NumTasks"], job["NumCPUs"]) == ("2", str(n_tasks), "16")


def test_a_job_with_no_fallback_waits_for_the_repair(sandbox):
    sandbox.drain(",".join(sandbox.hosts[2:]))
    job = sandbox.sbatch("--tpu-topology=2x2x2", "--tpu-fallback=none", script=script())
    broken = wait_for_tasks(job)[1]
    sandbox.fail(broken, "hbm")
    wait_until(lambda: job.record.get("recovery", {}).get("phase") == "waiting", "the requeue")
    assert job.state == "PENDING"
    sandbox.repair(broken)
    assert story(job.wait_completed()) == [("2x2x2", "hardware"), ("2x2x2", "completed")]


def test_no_requeue_is_respected(sandbox):
    job = sandbox.sbatch("--tpu-topology=2x2x2", "--no-requeue", script=script())
    broken = wait_for_tasks(job)[1]
    sandbox.fail(broken)
    assert job.wait_ended().state == "NODE_FAIL"
    assert story(job) == [("2x2x2", "hardware")]
    assert f"chip error on {broken}" in job.output


@pytest.mark.parametrize("command", [["srun"], ["salloc", "--quiet"]], ids=lambda argv: argv[0])
def test_an_interactive_user_is_told_which_host_broke(sandbox, command):
    task = ["sh", "-c", "echo up; exec sleep infinity"]
    if command[0] == "salloc":
        command, task = ["salloc"], ["srun", *task]
    user = sandbox.start(*command, "--tpu-topology=2x2x1", *task)
    assert user.stdout.readline() == "up\n"
    (job,) = sandbox.queue()
    (broken,) = job.hosts
    sandbox.fail(broken, "hbm")
    assert f"HBM error on {broken}" in user.communicate()[1]
    assert user.returncode != 0


def test_a_running_job_cannot_be_resized(sandbox):
    job = sandbox.sbatch("--tpu-topology=2x2x4").wait_running()
    hosts = job.hosts
    for change in ("NumNodes=3", f"NodeList={','.join(hosts[:2])}"):
        assert sandbox.run("scontrol", "update", f"JobId={job}", change, check=False).returncode
    assert (job.state, job.hosts) == ("RUNNING", hosts)


def test_a_job_waits_for_a_shape_that_will_be_free_in_time(sandbox):
    sandbox.drain(",".join(sandbox.hosts[4:]))
    job = sandbox.sbatch("--tpu-topology=2x2x2", "--tpu-fallback=auto", script=script())
    broken = wait_for_tasks(job)[0]
    brief = sandbox.sbatch("--tpu-topology=2x2x2", "--time=8").wait_running()
    sandbox.fail(broken)
    wait_until(lambda: job.record.get("recovery", {}).get("phase") == "waiting", "the requeue")
    assert "target" not in job.record
    brief.cancel()
    assert story(job.wait_completed()) == [("2x2x2", "hardware"), ("2x2x2", "completed")]


def test_one_task_of_an_array_and_a_whole_heterogeneous_job_restart(sandbox):
    sleeper = script(work="sleep infinity")
    array = sandbox.sbatch("--tpu-topology=2x2x1", "--array=0-1", script=sleeper)
    head_and_slice = ("--partition=cpu", ":", "--tpu-topology=2x2x2")
    head = sandbox.sbatch(*head_and_slice, script=sleeper)

    def running(name):
        listing = sandbox.output("squeue", "-h", "-tRUNNING", "-o%i %N")
        return dict(line.split() for line in listing.splitlines()).get(name)

    def history(name):
        report = sandbox.json("tpuslice", "history", name, "--json")
        return [attempt["cause"] for attempt in report["attempts"]]

    for name in (f"{array}_1", f"{head}+1"):
        sandbox.fail(sandbox.expand(wait_until(partial(running, name), f"{name} to run"))[0])
        wait_until(lambda name=name: history(name) == ["hardware", "completed"], "its restart")
    assert history(f"{array}_0") == [""]
    array.cancel()


def test_a_host_that_is_found_broken_later_replaces_a_slice_that_failed(sandbox):
    # No deaf tasks in the restart: those that a cancel meets while they launch live for KillWait.
    work = script(then="sleep infinity")
    job = sandbox.sbatch("--tpu-topology=2x2x2", "--nodelist=tpu[0000-0001]", script=work)
    wait_for_tasks(job)
    by_hand(sandbox, "deform", slice_of(sandbox.slices()[0]["owner"], "2x2x2"))
    wait_until(lambda: len(attempts(job)) == 2, "the restart")
    assert attempts(job)[0]["detail"].startswith("a slice failed")
    sandbox.fail("tpu0001")
    wait_until(lambda: attempts(job)[0]["detail"] == "chip error on tpu0001", "the better cause")
