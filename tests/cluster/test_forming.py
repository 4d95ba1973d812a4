"""The controller's prolog and epilog, with no watcher to tidy up after them."""

import json
import os
import signal
from pathlib import Path

import pytest

from harness import wait_until
from harness.attempts import attempts, event_log, out_of_service, story
from tpuslice_sandbox.processes import Process, descendants

SITE_SCRIPT = """#!/bin/sh
echo "$SLURM_SCRIPT_CONTEXT $SLURM_JOB_ID" >>"${0%/*}/ran"
[ "$SLURM_JOB_NAME" != refused ]
"""


@pytest.fixture(scope="module")
def site_script(tmp_path_factory):
    path = tmp_path_factory.mktemp("site") / "script"
    path.write_text(SITE_SCRIPT)
    path.chmod(0o755)
    return path


@pytest.fixture(scope="module")
def sandbox(make_sandbox, site_script):
    chained = [f"Chain{kind}Slurmctld={site_script}" for kind in ("Prolog", "Epilog")]
    return make_sandbox(watch=False, tpuslice_conf=["MaxRecoveries=1", *chained])


def wait_for_slices(sandbox, *states):
    def reached():
        slices = sandbox.slices()
        return [each["state"] for each in slices] == list(states)

    wait_until(reached, f"slices that are {states}")


def hold(sandbox, action):
    sandbox.emulator.add_fault(kind="hold", body=f'"{action}"')


def script_processes(sandbox, job, script):
    """The shell wrapper and the program of that job's prolog or epilog in this sandbox."""
    wanted = {f"SLURM_JOB_ID={job}", f"SLURM_CONF={sandbox.dir}/slurm.conf"}
    for process in Path("/proc").glob("[0-9]*"):
        try:
            words = (process / "cmdline").read_text(errors="replace").split("\0")
            variables = (process / "environ").read_text(errors="replace").split("\0")
        except OSError:
            continue
        if wanted <= set(variables) and any(word.endswith(script) for word in words):
            yield int(process.name), Path(words[0]).name


def kill_script(sandbox, job, script, wrapper_too):
    found = list(script_processes(sandbox, job, script))
    assert script in dict(found).values()
    for pid, name in sorted(found, key=lambda each: each[1] == script):
        if wrapper_too or name == script:
            os.kill(pid, signal.SIGKILL)


@pytest.mark.smoke
def test_no_task_starts_before_the_slice_is_active_and_the_wait_is_shown(sandbox):
    hold(sandbox, "ACTIVATE")
    srun = sandbox.start("srun", "--tpu-topology=2x2x2", "touch", "started")
    assert any("still forming 2x2x2" in line for line in iter(srun.stderr.readline, ""))
    (job,) = sandbox.queue()
    assert "forming" in job["SystemComment"]
    assert not (sandbox.work / "started").exists()

    sandbox.emulator.clear_faults()
    assert srun.wait() == 0
    assert (sandbox.work / "started").exists()
    name = job.record["grant"]["slices"][0]["name"]
    wait_until(lambda: f"job {job}: deformed {name}" in event_log(sandbox), "the epilog's line")
    assert f"job {job}: formed {name}" in event_log(sandbox)


def test_a_pending_reason_that_arrives_after_the_start_is_dropped(sandbox):
    hold(sandbox, "ACTIVATE")
    job = sandbox.sbatch("--tpu-topology=2x2x2").wait_for("CONFIGURING")

    def comment_after(reason):
        notes = json.dumps({"v": 1, "notes": [{"job": int(job.id), "reason": reason}]})
        update = (
            f"JobId={job}",
            f"AdminComment=tpuslice-patch:{notes}",
            "ExcNodeList=tpuslice-notes",
        )
        sandbox.run("scontrol", "update", *update, check=False)
        return job["SystemComment"]

    assert "forming" in comment_after("needs 1 slice of 2x2x2")
    assert "the fabric" in comment_after("needs the fabric, which is unavailable")


def test_a_slow_deform_does_not_harm_the_next_job_on_the_same_hosts(sandbox):
    hold(sandbox, "DEACTIVATE")
    first = sandbox.sbatch("--tpu-topology=2x2x2", script="true").wait_for("COMPLETING")
    second = sandbox.sbatch("--tpu-topology=4x4x4", script="echo started; sleep infinity")
    sandbox.run("srun", "--partition=cpu", "true")
    assert second.output == ""

    sandbox.emulator.clear_faults()
    first.wait_completed()
    second.wait_for_output("started")
    (formed,) = sandbox.slices()
    assert (formed["state"], formed["hosts"]) == ("ACTIVE", sandbox.hosts)
    assert second["Restarts"] == "0"


def test_a_job_cancelled_while_forming_stays_cancelled_and_leaves_nothing(sandbox):
    hold(sandbox, "ACTIVATE")
    job = sandbox.sbatch("--tpu-topology=2x2x4")
    wait_for_slices(sandbox, "ACTIVATING")
    job.cancel()
    wait_until(lambda: any(script_processes(sandbox, job, "epilog-controller")), "the epilog")
    sandbox.emulator.clear_faults()
    assert job.wait_ended().state == "CANCELLED"
    wait_until(lambda: f"job {job}: deformed" in event_log(sandbox), "deforming")
    assert sandbox.slices() == []
    assert story(job) == [("2x2x4", "cancelled")]


def test_a_prolog_that_outlives_its_attempt_drains_no_mended_host(own_sandbox):
    sandbox = own_sandbox(cubes=2, watch=False)
    mended, lost = "tpu0017", "tpu0018"

    def n_held():
        return sum(event["kind"] == "fault" for event in sandbox.emulator.events()["events"])

    sandbox.emulator.add_fault(kind="hold", method="PATCH", path="instanceGroupManagers/c1")
    job = sandbox.sbatch("--tpu-topology=4x4x4", "--tpu-slices=2")
    wait_until(lambda: n_held() == 1, "the second slice to wait")
    wait_until(lambda: any(each["state"] == "ACTIVE" for each in sandbox.slices()), "the first")
    programs = script_processes(sandbox, job, "prolog-controller")
    (prolog,) = (Process.find(pid) for pid, name in programs if name == "prolog-controller")
    prolog.kill(signal.SIGSTOP)
    try:
        sandbox.fail(mended)
        sandbox.emulator.clear_faults()
        sandbox.emulator.add_fault(kind="hold", method="PATCH", path="instanceGroupManagers/c0")
    finally:
        prolog.kill(signal.SIGCONT)
    wait_until(lambda: n_held() == 2, "the roll-back")

    sandbox.run("scontrol", "update", f"NodeName={lost}", "State=DOWN", "Reason=test")
    sandbox.repair(mended)
    sandbox.emulator.clear_faults()
    wait_until(lambda: not prolog.is_alive(), "the prolog to end")
    assert out_of_service(sandbox) == {lost}


def test_a_prolog_that_fails_after_a_cancel_does_not_revive_the_job(sandbox):
    hold(sandbox, "ACTIVATE")
    job = sandbox.sbatch("--tpu-topology=2x2x1")
    wait_for_slices(sandbox, "ACTIVATING")
    # While slurmscriptd is stopped, slurmctld hears nothing of the prolog's end.
    slurmscriptd = descendants([sandbox.control.daemons.running("slurmctld")])[0]
    os.kill(slurmscriptd.pid, signal.SIGSTOP)
    try:
        kill_script(sandbox, job, "prolog-controller", wrapper_too=False)
        wait_until(lambda: not any(script_processes(sandbox, job, "prolog-controller")), "its end")
        job.cancel()
    finally:
        os.kill(slurmscriptd.pid, signal.SIGCONT)
    wait_until(lambda: f"JobId={job} prolog exit status" in sandbox.log(), "Slurm to see it fail")
    sandbox.emulator.clear_faults()
    assert job.wait_for("CANCELLED", "PENDING").state == "CANCELLED"


def test_a_crashed_prolog_is_no_success(sandbox):
    hold(sandbox, "ACTIVATE")
    job = sandbox.sbatch("--tpu-topology=2x2x1", script="echo attempt ${SLURM_RESTART_COUNT:-0}")
    wait_for_slices(sandbox, "ACTIVATING")
    kill_script(sandbox, job, "prolog-controller", wrapper_too=False)
    wait_until(lambda: job["Restarts"] == "1", "the requeue")
    sandbox.emulator.clear_faults()
    assert "attempt 0" not in job.wait_completed().output
    assert story(job) == [("2x2x1", "forming"), ("2x2x1", "completed")]


@pytest.mark.parametrize("command", [["sbatch", "--wait", "--wrap"], ["srun", "sh", "-c"]])
def test_a_killed_prolog_starts_no_task_and_runs_again(sandbox, command):
    started = sandbox.work / f"started-by-{command[0]}"
    hold(sandbox, "ACTIVATE")
    user = sandbox.start(command[0], "--tpu-topology=2x2x1", *command[1:], f"touch {started}")
    wait_for_slices(sandbox, "ACTIVATING")
    (job,) = sandbox.queue()
    kill_script(sandbox, job, "prolog-controller", wrapper_too=True)
    wait_until(lambda: f"job {job}: its prolog ended without" in sandbox.log(), "the next prolog")
    assert (job.state, started.exists()) == ("CONFIGURING", False)
    sandbox.emulator.clear_faults()
    assert user.wait() == 0
    assert started.exists()
    assert story(job) == [("2x2x1", "completed")]


def test_the_prolog_clears_what_a_killed_epilog_left(sandbox):
    sandbox.emulator.add_fault(kind="status", status=503, body='"DEACTIVATE"', count=-1)
    first = sandbox.sbatch("--tpu-topology=2x2x2", script="true")
    wait_until(lambda: any(script_processes(sandbox, first, "epilog-controller")), "the epilog")
    wait_until(
        lambda: (
            "epilog-controller"
            in dict(script_processes(sandbox, first, "epilog-controller")).values()
        ),
        "the epilog's program",
    )
    kill_script(sandbox, first, "epilog-controller", wrapper_too=True)
    first.wait_completed()
    sandbox.emulator.clear_faults()
    wait_for_slices(sandbox, "ACTIVE")

    second = sandbox.sbatch("--tpu-topology=4x4x4", script="true").wait_completed()
    assert story(second) == [("4x4x4", "completed")]
    assert "its attempt had ended" in event_log(sandbox)


def test_a_round_of_the_watcher_requeues_a_crash_whose_epilog_was_killed(sandbox):
    work = "echo up; ((SLURM_RESTART_COUNT)) && exit; until [ -e crash ]; do sleep 0.1; done; false"
    job = sandbox.sbatch("--tpu-topology=2x2x2", script=work).wait_for_output("up")
    sandbox.fail(job.hosts[1])
    sandbox.emulator.add_fault(kind="status", status=429, method="GET", count=-1)
    (sandbox.work / "crash").touch()
    wait_until(
        lambda: (
            "epilog-controller"
            in dict(script_processes(sandbox, job, "epilog-controller")).values()
        ),
        "the epilog's program",
    )
    kill_script(sandbox, job, "epilog-controller", wrapper_too=True)
    job.wait_for("FAILED")
    sandbox.emulator.clear_faults()

    sandbox.run("tpuslice", "watch", "--once")
    assert story(job.wait_completed()) == [("2x2x2", "hardware"), ("2x2x2", "completed")]


def test_a_request_that_is_always_refused_holds_the_job_and_drains_nothing(sandbox):
    refusal = {"kind": "status", "status": 400, "message": "no such shape here", "count": -1}
    sandbox.emulator.add_fault(body='"ACTIVATE"', **refusal)
    job = sandbox.sbatch("--tpu-topology=2x2x1", script="true")
    srun = sandbox.run("srun", "--tpu-topology=2x2x1", "true", check=False)
    assert srun.returncode != 0
    assert "cannot form 2x2x1" in srun.stderr and "no such shape here" in srun.stderr

    wait_until(lambda: job.state == "PENDING" and job["Priority"] == "0", "the hold")
    assert "no such shape here" in job["SystemComment"]
    assert story(job) == [("2x2x1", "forming")] * 2
    assert out_of_service(sandbox) == set()

    sandbox.emulator.clear_faults()
    sandbox.run("scontrol", "release", job)
    assert attempts(job.wait_completed())[-1]["cause"] == "completed"


def test_the_sites_own_scripts_run_for_every_job_and_can_refuse_one(sandbox, site_script):
    requests = ("--partition=cpu", "--tpu-topology=2x2x1")
    jobs = [sandbox.sbatch(request, script="true") for request in requests]
    for job in jobs:
        job.wait_completed()
        ran = (site_script.parent / "ran").read_text().splitlines()
        assert {f"prolog_slurmctld {job}", f"epilog_slurmctld {job}"} <= set(ran)
    for request in requests:
        assert sandbox.run("srun", request, "-Jrefused", "true", check=False).returncode != 0


def test_a_job_without_slices_runs_even_if_the_configuration_is_unreadable(sandbox):
    in_force = sandbox.dir / "state/tpuslice/tpuslice.conf"
    good = in_force.read_text()
    in_force.write_text("Nonsense\n")
    try:
        assert sandbox.output("srun", "--partition=cpu", "echo", "ran") == "ran"
        assert sandbox.run("srun", "--tpu-topology=2x2x1", "true", check=False).returncode != 0
    finally:
        in_force.write_text(good)
    assert "unknown" in event_log(sandbox) or "Nonsense" in event_log(sandbox)


def test_only_slurm_may_send_a_patch(sandbox, ordinary_user):
    job = sandbox.sbatch("--tpu-topology=2x2x1", user=ordinary_user).wait_running()
    update = ("scontrol", "update", f"JobId={job}")
    patch = 'AdminComment=tpuslice-patch:{"v":1,"event":"hardware"}'
    assert sandbox.run(*update, patch, user=ordinary_user, check=False).returncode != 0
    assert sandbox.run(*update, "AdminComment=tpuslice-patch:{", check=False).returncode != 0
    assert story(job) == [("2x2x1", "")]


def test_a_launch_that_reaches_a_host_after_its_attempt_ends_no_later_one(own_sandbox):
    """Slurm repeats both the launch and the kill. Either may arrive first, hence four jobs."""
    sandbox = own_sandbox(tpuslice_conf=["Probation=0"])
    sandbox.emulator.add_fault(kind="hold", body='"ACTIVATE"', count=-1)
    jobs = [sandbox.sbatch("--tpu-topology=2x2x1", script="true") for _ in range(4)]
    hosts = [job.wait_for("CONFIGURING").hosts[0] for job in jobs]
    for host in hosts:
        sandbox.stop_daemon(host)
    sandbox.emulator.clear_faults()
    for job in jobs:
        job.wait_for("RUNNING")
    sandbox.emulator.configure(form_seconds=12)  # longer than Slurm repeats a launch
    for host in hosts:
        sandbox.fail(host, "stopped")
    wait_until(lambda: all(len(attempts(job)) > 1 for job in jobs), "the restarts")
    for host in hosts:
        sandbox.start_daemon(host)
    assert [job.wait_ended().state for job in jobs] == ["COMPLETED"] * 4
