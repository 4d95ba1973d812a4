"""Moves for an owner, an admin or maintenance, and restarts that wait no more than they must."""

import time

import pytest

from harness import wait_until
from harness.attempts import event_log, script, story, wait_for_tasks
from harness.watching import node_records, owners, reasons, state_file

SAVER = """srun sh -c 'trap "echo saved; exit" TERM; echo "up on attempt $0"
    sleep 999 & wait' $attempt"""
MOVED = [("2x2x2", "move"), ("2x2x2", "completed")]


@pytest.fixture(scope="module")
def sandbox(make_sandbox):
    return make_sandbox(cubes=2, form_seconds=1, tpuslice_conf=["Probation=0"])


def start(sandbox, *options, shape="2x2x2", **run):
    job = sandbox.sbatch(f"--tpu-topology={shape}", *options, script=script(work=SAVER), **run)
    return job, wait_for_tasks(job)


@pytest.mark.smoke
def test_an_owner_leaves_a_slow_host_for_a_slice_that_is_formed_ahead(sandbox, ordinary_user):
    job, hosts = start(sandbox, user=ordinary_user)
    answer = sandbox.output("tpuslice", "move", job, "--avoid", hosts[1], user=ordinary_user)
    assert "once they are formed" in answer
    assert story(job.wait_completed()) == MOVED
    assert job.output.count("saved") == 2
    assert hosts[1] not in job.hosts
    log = event_log(sandbox)
    name = job.record["grant"]["slices"][0]["name"]
    assert log.index(f"formed {name} in") < log.index(
        f"job {job}: ending attempt 0: moved by its owner"
    )
    wait_until(lambda: node_records(sandbox).get(hosts[1], {}).get("strikes"), "a strike")
    assert reasons(sandbox) == {}


def test_a_move_that_cannot_be_leaves_the_job_alone(sandbox, ordinary_user):
    job, hosts = start(sandbox, shape="4x4x8")

    def refusal(*words, **run):
        result = sandbox.run("tpuslice", "move", job, *words, check=False, **run)
        assert result.returncode == 1
        return result.stderr

    assert "no other hosts are free" in refusal()
    assert "and not on cpu0" in refusal("--avoid=cpu0")
    to_a_stranger = refusal("--avoid", hosts[0], user=ordinary_user)
    assert "denied" in to_a_stranger or "Invalid user id" in to_a_stranger  # Slurm's own words
    assert story(job) == [("4x4x8", "")]


def test_an_owner_cannot_claim_a_fault_or_blame_anothers_host(sandbox, ordinary_user):
    job, hosts = start(sandbox, user=ordinary_user)
    stranger = next(host for host in reversed(sandbox.hosts) if host not in hosts)

    def send(members):
        patch = f'ExcNodeList=tpuslice-patch:{{"v":1,{members}}}'
        return sandbox.run(
            "scontrol", "update", f"JobId={job}", patch, user=ordinary_user, check=False
        ).returncode

    for event in ("hardware", "crash", "hang", "maintenance", "formed"):
        assert send(f'"event":"{event}"') != 0
    assert send(f'"event":"move","stage":3,"suspects":"{stranger}","dead_hosts":"{hosts[0]}"') == 0
    assert story(job.wait_completed()) == MOVED
    assert "suspects" not in job.record["history"][0]
    assert reasons(sandbox) == {}


def test_a_cancel_takes_the_slice_that_was_formed_ahead_with_it(sandbox):
    job = sandbox.sbatch("--tpu-topology=2x2x2", script=script())
    wait_for_tasks(job)
    sandbox.run("tpuslice", "move", job)
    wait_until(lambda: len(owners(sandbox)) == 2, "both slices")
    sandbox.run("scancel", "--signal=KILL", job)
    wait_until(lambda: not sandbox.slices(), "both to go")


def test_drain_empties_a_cube_and_books_no_fault(sandbox):
    job, hosts = start(sandbox)
    cube = job.record["grant"]["slices"][0]["cubes"]
    answer = sandbox.output("tpuslice", "drain", cube, "--move", "--wait", "--reason=cables")
    assert f"job {job} on " in answer and "no job is left" in answer
    assert story(job.wait_completed()) == MOVED
    assert job.output.count("saved") == 2
    assert job.record["grant"]["slices"][0]["cubes"] != cube
    assert set(reasons(sandbox).values()) == {"tpuslice: emptied by an admin (cables)"}
    faults = state_file(sandbox, "faults.json")
    assert not faults.exists() or hosts[0] not in faults.read_text()
    sandbox.run("tpuslice", "resume", cube)


def test_a_drain_for_later_keeps_long_jobs_off_and_moves_even_with_no_room(sandbox):
    sandbox.run("tpuslice", "drain", "c0", "--at=now+1hour")
    long, short = (sandbox.sbatch("--tpu-topology=4x4x4", f"--time={limit}") for limit in (120, 5))
    assert [job.wait_running().record["grant"]["slices"][0]["cubes"] for job in (long, short)] == [
        "c1",
        "c0",
    ]
    assert "called off" in sandbox.output("tpuslice", "resume", "c0")
    sandbox.cancel_all()
    job, _ = start(sandbox, shape="4x4x8")
    began = time.time()
    sandbox.run("tpuslice", "drain", "c1", "--move", "--at=now+3", "--wait")
    assert job.record["history"][0]["end"] >= int(began) + 3
    assert (job.wait_for("PENDING").output.count("saved"), story(job)) == (32, [("4x4x8", "move")])
    sandbox.run("tpuslice", "resume", "c1")
    job.wait_completed()


def test_a_job_is_moved_before_maintenance_that_would_kill_it(own_sandbox):
    sandbox = own_sandbox(cubes=2)
    job, hosts = start(sandbox, shape="4x4x4")
    sandbox.emulator.set_host(hosts[5], "maintenance", seconds=45)
    assert story(job.wait_completed()) == [("4x4x4", "maintenance"), ("4x4x4", "completed")]
    assert job.output.count("saved") == 16
    brief, hosts = start(sandbox, "--time=5")
    lasting, more = start(sandbox, "--time=50")
    for host in (hosts[0], more[0]):
        sandbox.emulator.set_host(host, "maintenance", seconds=1800)
    assert story(lasting.wait_completed())[0] == ("2x2x2", "maintenance")
    assert story(brief) == [("2x2x2", "")]


RESUBMITS = """#!/bin/bash
#SBATCH --tpu-topology=2x2x1 --signal=B:USR1@300
trap 'sbatch %s; sbatch --partition=cpu --job-name=evaluate --wrap=true; exit' USR1
trap 'echo warned; exit' USR2
((SLURM_RESTART_COUNT)) || { echo up; sleep 999 & wait; }
"""


@pytest.mark.parametrize("itself", ["$0", "again.sh"])
def test_a_script_that_resubmits_itself_on_its_signal_stays_one_run(sandbox, itself):
    (sandbox.work / "again.sh").write_text(RESUBMITS % itself)
    job = sandbox.job(sandbox.output("sbatch", "--parsable", "again.sh"))
    host = job.wait_for_output("up").hosts[0]
    sandbox.fail(host, "preempting")
    assert [cause for _, cause in story(job.wait_completed())] == ["spot", "completed"]
    assert "restarts by itself" in job.output
    later = sandbox.output("squeue", "--noheader", "--states=all", "--format=%A %j").splitlines()
    assert [line.split()[1] for line in later if int(line.split()[0]) > int(job.id)] == ["evaluate"]


def test_warnings_can_have_a_signal_of_their_own(sandbox):
    job = sandbox.sbatch("--tpu-signal=B:usr2", script=RESUBMITS % "$0").wait_for_output("up")
    sandbox.run("tpuslice", "move", job)
    assert "warned\n" in job.wait_completed().output
    assert "sbatch" not in job.output


def test_the_new_slice_forms_while_the_old_one_deforms(own_sandbox):
    sandbox = own_sandbox(deform_seconds=600)
    job, hosts = start(sandbox)
    old = job.record["grant"]["slices"][0]["name"]
    sandbox.fail(hosts[0])
    job.wait_for_output("attempt 1 on")
    assert old in owners(sandbox)
    others = [sandbox.sbatch("--tpu-topology=2x2x1").wait_running() for _ in range(2)]
    assert hosts[1] not in [other.hosts[0] for other in others]


def test_steps_do_not_wait_a_minute_for_a_host_that_will_never_report(own_sandbox):
    sandbox = own_sandbox()
    work = """srun -K0 sh -c 'echo "up on attempt 0"
        until [ -e go ]; do sleep 0.1; done; echo gone; exit 1'"""
    job = sandbox.sbatch("--tpu-topology=2x2x4", script=script(work=work))
    host = wait_for_tasks(job)[2]
    sandbox.stop_daemon("watch")
    sandbox.kill(host)
    (sandbox.work / "go").touch()
    job.wait_for_output("gone", 3)
    sandbox.start_daemon("watch")
    job.wait_completed()
    assert "Rank 0 timed out waiting" not in sandbox.log("tpu0000")
    first, second = job.record["history"]
    # Slurm's own wait.
    assert second["start"] - first["end"] < 55
