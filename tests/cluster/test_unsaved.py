"""slurmctld is killed after a change that it has not saved.

A directory in the way of its next state file keeps it from saving, so that no test depends on the
five seconds by which it saves late.
"""

import contextlib
import os
import signal
import time

import pytest

from harness import wait_until
from harness.accounting import accounting
from tpuslice_sandbox.journal import journal_of

RUNS = 'echo "${SLURM_RESTART_COUNT:-0}" >>runs; echo up'
UNTIL_TOLD = f"{RUNS}; until [ -e go ]; do sleep 0.1; done"


@pytest.fixture
def sandbox(own_sandbox):
    return own_sandbox()


@contextlib.contextmanager
def forgotten(sandbox):
    """All that slurmctld does to jobs in this block is lost when it is killed at the end."""
    state, marker = sandbox.dir / "state/job_state", f"marker-{time.time_ns()}"
    sandbox.sbatch("--partition=cpu", "--hold", f"--job-name={marker}")

    def is_saved():
        with contextlib.suppress(FileNotFoundError):
            return marker.encode() in state.read_bytes()

    def block_saving():
        with contextlib.suppress(FileExistsError):
            obstacle.mkdir()
        return obstacle.is_dir()

    obstacle = state.with_suffix(".new")
    wait_until(is_saved, "slurmctld to save its jobs")
    wait_until(block_saving, "a moment between two saves")
    yield
    sandbox.stop_daemon("slurmctld")
    obstacle.rmdir()
    sandbox.start_daemon("slurmctld")
    # It may have forgotten this too.
    unblock(sandbox)


def submit_blocked(sandbox, script, *options):
    sandbox.run("scontrol", "update", "PartitionName=tpu", "State=DOWN")
    return sandbox.sbatch("--tpu-topology=2x2x1", *options, script=script)


def unblock(sandbox):
    sandbox.run("scontrol", "update", "PartitionName=tpu", "State=UP")


def runs(sandbox):
    return (sandbox.work / "runs").read_text().split()


def causes(job):
    return [attempt.get("cause") for attempt in job.record["history"]]


def require_sound_hosts(sandbox):
    wait_until(
        lambda: {sandbox.node_states()[host] for host in sandbox.hosts} == {"idle"}, "idle hosts"
    )


def test_a_script_whose_start_was_forgotten_runs_again_under_a_new_count(sandbox):
    job = submit_blocked(sandbox, f"{RUNS}; ((SLURM_RESTART_COUNT)) || sleep infinity")
    with forgotten(sandbox):
        unblock(sandbox)
        job.wait_for_output("up")
    job.wait_completed()
    assert runs(sandbox) == ["0", "1"]
    assert causes(job) == ["forgotten", "completed"]
    require_sound_hosts(sandbox)


def test_a_script_that_ends_while_slurmctld_is_down_leaves_no_duplicate(sandbox):
    job = submit_blocked(sandbox, UNTIL_TOLD)
    with forgotten(sandbox):
        unblock(sandbox)
        job.wait_for_output("up")
        sandbox.stop_daemon("slurmctld")
        (sandbox.work / "go").touch()
    job.wait_completed()
    assert runs(sandbox) == ["0", "1"]
    require_sound_hosts(sandbox)


def test_a_script_that_may_not_be_requeued_does_not_run_again(sandbox):
    job = submit_blocked(sandbox, f"{RUNS}; sleep infinity", "--no-requeue")
    with forgotten(sandbox):
        unblock(sandbox)
        job.wait_for_output("up")
    job.wait_for("NODE_FAIL")
    assert runs(sandbox) == ["0"]
    require_sound_hosts(sandbox)


@pytest.fixture(params=["without slurmdbd", "with slurmdbd"])
def sandbox_of_each_kind(request, sandbox):
    """With slurmdbd, Slurm ignores the end of a script for which it has no step."""
    with contextlib.ExitStack() as stack:
        if request.param == "with slurmdbd":
            stack.enter_context(accounting(sandbox, []))
        yield sandbox


def test_a_forgotten_launch_is_not_repeated(sandbox_of_each_kind):
    sandbox = sandbox_of_each_kind
    sandbox.emulator.add_fault(kind="hold", method="POST", path="configureAccelerator", count=1)
    job = sandbox.sbatch("--tpu-topology=2x2x1", script=UNTIL_TOLD).wait_for("CONFIGURING")
    with forgotten(sandbox):
        sandbox.emulator.clear_faults()
        job.wait_for_output("up")
    (sandbox.work / "go").touch()
    job.wait_completed()
    assert (runs(sandbox), causes(job)) == (["0"], ["completed"])
    require_sound_hosts(sandbox)


@pytest.mark.parametrize("n_formed", [1, 2])
def test_a_het_job_runs_once_though_the_forming_of_its_components_is_forgotten(
    own_sandbox, tmp_path, n_formed
):
    prolog = tmp_path / "prolog"
    prolog.write_text(f"#!/bin/sh\nuntil [ -e {tmp_path}/$SLURM_JOB_ID ]; do sleep 0.1; done\n")
    prolog.chmod(0o755)
    sandbox = own_sandbox(tpuslice_conf=[f"ChainPrologSlurmctld={prolog}"])
    job = sandbox.sbatch("--tpu-topology=2x2x1", ":", "--tpu-topology=2x2x1", script=UNTIL_TOLD)
    gates = [tmp_path / str(int(job.id) + offset) for offset in (0, 1)]

    def count(state):
        return sandbox.output("squeue", "--noheader", "--format=%T").split().count(state)

    wait_until(lambda: count("CONFIGURING") == 2, "both prologs")
    with forgotten(sandbox):
        for gate in gates[:n_formed]:
            gate.touch()
        wait_until(lambda: count("RUNNING") == n_formed, "the slices")
        wait_until(lambda: n_formed == 1 or (sandbox.work / "runs").exists(), "the script")
    gates[1].touch()
    wait_until((sandbox.work / "runs").exists, "the script")
    (sandbox.work / "go").touch()
    wait_until(lambda: count("RUNNING") + count("CONFIGURING") == 0, "its end")
    assert runs(sandbox) == ["0"]


@pytest.mark.parametrize("was_running", [True, False])
@pytest.mark.parametrize("ending", ["COMPLETED", "FAILED", "CANCELLED"])
def test_a_job_whose_end_was_forgotten_stays_ended(sandbox, ending, was_running):
    job = submit_blocked(sandbox, f"{UNTIL_TOLD}; exit {3 if ending == 'FAILED' else 0}")
    with contextlib.nullcontext() if was_running else forgotten(sandbox):
        unblock(sandbox)
        job.wait_for_output("up")
        with forgotten(sandbox) if was_running else contextlib.nullcontext():
            if ending == "CANCELLED":
                job.cancel()
            else:
                (sandbox.work / "go").touch()
            job.wait_for(ending)
    job.wait_for(ending)
    assert (runs(sandbox), causes(job)) == (["0"], [ending.lower()])
    assert ending != "FAILED" or job["ExitCode"] == "3:0"
    require_sound_hosts(sandbox)


def test_a_forgotten_recovery_takes_no_count_twice(sandbox):
    script = f"{RUNS}; ((SLURM_RESTART_COUNT > 1)) || sleep infinity"
    job = sandbox.sbatch("--tpu-topology=2x2x1", script=script).wait_for_output("up")
    with forgotten(sandbox):
        sandbox.fail(job.hosts[0])
        job.wait_for_output("up", 2)
    job.wait_completed()
    assert runs(sandbox) == ["0", "1", "2"]
    assert causes(job) == ["hardware", "forgotten", "completed"]


def test_the_id_of_a_forgotten_job_that_had_started_is_not_given_out_again(sandbox):
    with forgotten(sandbox):
        lost = sandbox.sbatch("--tpu-topology=2x2x1", script=UNTIL_TOLD).wait_for_output("up")
    job = sandbox.sbatch("--tpu-topology=2x2x1", script="true").wait_completed()
    assert int(job.id) > int(lost.id)
    require_sound_hosts(sandbox)


def test_the_journal_changes_nothing_that_was_saved_and_goes_with_the_sandbox(sandbox):
    job = sandbox.sbatch("--tpu-topology=2x2x1", script=UNTIL_TOLD).wait_for_output("up")
    before = job["AdminComment"]
    with forgotten(sandbox):
        pass
    assert job["AdminComment"] == before
    assert "had not saved" not in sandbox.log()
    journal = journal_of(sandbox.dir / "state")
    assert journal.stat().st_mode & 0o777 == 0o600
    sandbox.close()
    assert not journal.exists()


def test_a_read_that_the_kill_cuts_off_is_sent_again(own_sandbox):
    """srun reads its job in the same way, and its tasks fail without the answer."""
    sandbox = own_sandbox(slurm_conf=["MessageTimeout=100"])
    job = sandbox.sbatch("--tpu-topology=2x2x1", script="true").wait_completed()
    with forgotten(sandbox):
        os.kill(sandbox.control.daemons.running("slurmctld").pid, signal.SIGSTOP)
        reader = sandbox.start("tpuslice", "history", job)
        wait_until(lambda: f"pid={reader.pid}," in sandbox.output("ss", "-tnp"), "its request")
    assert reader.wait() == 0


def test_a_failed_step_that_was_forgotten_still_lets_a_late_fault_restart_the_job(own_sandbox):
    sandbox = own_sandbox(tpuslice_conf=["FaultGrace=600"])
    script = f"{UNTIL_TOLD}; ((SLURM_RESTART_COUNT)) || srun false || true"
    job = sandbox.sbatch("--tpu-topology=2x2x1", script=script).wait_for_output("up")
    host = job.hosts[0]
    with forgotten(sandbox):
        (sandbox.work / "go").touch()
        wait_until(lambda: causes(job) == ["completed"], "the script's end")
    sandbox.fail(host)
    wait_until(lambda: causes(job) == ["hardware", "completed"], "the restart")
