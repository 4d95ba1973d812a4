"""A rank or a script that fails on sound hardware, and what its owner is told."""

import os
import signal

import pytest

from harness import wait_until
from harness.attempts import DEAF_TASKS, attempts, event_log, script, story, wait_for_tasks
from harness.watching import node_records, reasons

RANK_2_FAILS = """sh -c '[ $SLURM_PROCID != 2 ] || exit 7; trap "" TERM; sleep %s; echo survived'"""


@pytest.fixture(scope="module")
def sandbox(make_sandbox, tmp_path_factory):
    mailer = tmp_path_factory.mktemp("mail") / "send"
    mailer.write_text(f'#!/bin/sh\necho "$2" >>{mailer}.log\n')
    mailer.chmod(0o755)
    made = make_sandbox(slurm_conf=[f"MailProg={mailer}"], tpuslice_conf=["Probation=0"])
    made.mail = mailer.with_suffix(".log")
    return made


def mail_of(job):
    lines = job.sandbox.mail.read_text().splitlines() if job.sandbox.mail.exists() else []
    return [line.split()[3].rstrip(",") for line in lines if f"Job_id={job} " in line]


@pytest.mark.smoke
def test_a_failed_rank_ends_its_step_with_its_own_status(sandbox):
    job = sandbox.sbatch("--tpu-topology=2x2x4", script="srun " + RANK_2_FAILS % "infinity")
    assert (job.wait_ended().state, job["ExitCode"]) == ("FAILED", "7:0")
    failure = {"step": 0, "rank": 2, "host": job.hosts[2], "status": 7}
    assert attempts(job)[0]["first_failure"] == failure
    words = f"rank 2 on {job.hosts[2]} ended with status 7"
    assert words in job.output
    assert words in sandbox.output("tpuslice", "history", job)


def test_other_ranks_run_on_where_the_user_wants_that(sandbox):
    ways = [
        "srun --kill-on-bad-exit=0",
        "srun -lK0",
        "SLURM_KILL_BAD_EXIT=0 srun",
        "srun --tpu-framework=none",
    ]
    jobs = [
        sandbox.sbatch("--tpu-topology=2x2x4", script=f"{way} {RANK_2_FAILS % 5}") for way in ways
    ]
    assert [job.wait_ended().output.count("survived") for job in jobs] == [3] * len(ways)
    assert {attempts(job)[0]["first_failure"]["rank"] for job in jobs} == {2}


def test_a_rank_that_dies_of_a_warning_does_not_cut_anothers_checkpoint_short(sandbox):
    saver = """[ $SLURM_PROCID = 0 ] && trap "sleep 4; echo saved; exit" TERM
        echo up; sleep 999 & wait"""
    job = sandbox.sbatch("--tpu-topology=2x2x2", script=script(work=f"srun sh -c '{saver}'"))
    job.wait_for_output("up", 2)
    sandbox.run("tpuslice", "move", job)
    assert "saved" in job.wait_completed().output


@pytest.mark.smoke
def test_a_crash_restarts_on_the_slice_that_is_still_formed(sandbox):
    job = sandbox.sbatch(
        "--tpu-topology=2x2x4",
        "--tpu-max-restarts=2",
        "--mail-type=FAIL,END",
        script="echo $TPUSLICE_NAME; " + script(until=2, work="srun " + RANK_2_FAILS % "infinity"),
    )
    assert [cause for _, cause in story(job.wait_completed())] == ["crash", "crash", "completed"]
    name = job.record["grant"]["slices"][0]["name"]
    assert job.output.count(name) == 3
    assert "tpuslice: restart 2: the script ended with status 7" in job.output
    wait_until(lambda: event_log(sandbox).count(f"deformed {name}") == 1, "one deform")
    assert wait_until(lambda: mail_of(job), "mail") == ["Ended"]


def test_restarts_run_out_and_only_the_listed_statuses_count(sandbox):
    options = ("--tpu-topology=2x2x1", "--tpu-max-restarts=1", "--tpu-restart-on=3,42")
    listed, other = (sandbox.sbatch(*options, script=f"exit {code}") for code in (42, 4))
    waited = sandbox.run(
        "sbatch",
        "--wait",
        *options,
        "--wrap=exit $((3 - 3 * ${SLURM_RESTART_COUNT:-0}))",
        check=False,
    )
    assert [cause for _, cause in story(listed.wait_ended())] == ["crash", "failed"]
    assert listed["ExitCode"] == "42:0"
    assert [cause for _, cause in story(other.wait_ended())] == ["failed"]
    assert waited.returncode == 0


def test_a_kept_slice_goes_when_its_job_is_cancelled_or_held(sandbox):
    job = sandbox.sbatch(
        "--tpu-topology=2x2x1",
        "--tpu-max-restarts=1",
        script="scontrol uhold $SLURM_JOB_ID; exit 1",
    )
    wait_until(lambda: story(job) == [("2x2x1", "crash")] and job.state == "PENDING", "the requeue")
    wait_until(lambda: not sandbox.slices(), "the slice to go")


@pytest.mark.parametrize(
    ("options", "refusal"),
    [
        (["--tpu-restart-on=3"], "needs --tpu-max-restarts"),
        (["--tpu-max-restarts=1", "--no-requeue"], "without --no-requeue"),
        (["--tpu-max-restarts=101"], "from 0 to 100"),
        (["--tpu-max-restarts=1", "--tpu-restart-on=0"], "from 1 to 255"),
        (["--tpu-watchdog=1:00"], "such as 90, 90s, 5m or 2h"),
        (["--tpu-signal=KILL"], "is not one of"),
    ],
)
def test_options_that_cannot_work_are_refused(sandbox, options, refusal):
    result = sandbox.run("sbatch", "--tpu-topology=2x2x1", *options, "--wrap=true", check=False)
    assert result.returncode != 0
    assert refusal in result.stderr


def test_a_dead_host_sends_no_mail_of_failure(sandbox):
    job = sandbox.sbatch("--tpu-topology=2x2x2", "--mail-type=FAIL,END", script=script())
    host = wait_for_tasks(job)[1]
    sandbox.kill(host)
    job.wait_completed()
    assert wait_until(lambda: mail_of(job), "mail") == ["Ended"]


def test_hosts_that_crashes_point_to_are_used_last_and_never_drained(own_sandbox):
    sandbox = own_sandbox()
    job = sandbox.sbatch(
        "--tpu-topology=2x2x2", "--tpu-max-restarts=3", script="srun sh -c 'exit $SLURM_PROCID'"
    )
    lemon = job.wait_ended().hosts[1]
    wait_until(lambda: node_records(sandbox).get(lemon, {}).get("strikes") == 3, "three strikes")
    assert list(node_records(sandbox)) == [lemon]
    assert reasons(sandbox) == {}
    sandbox.cancel_all()
    assert lemon not in sandbox.sbatch("--tpu-topology=2x4x4").wait_running().hosts
    assert lemon in sandbox.sbatch("--tpu-topology=2x4x4").wait_running().hosts


def test_a_fault_that_shows_late_uses_up_no_restart_and_sbatch_waits_for_the_end(own_sandbox):
    sandbox = own_sandbox(lag_seconds=12, tpuslice_conf=["FaultGrace=30"])
    text = """#!/bin/bash
        echo "on $SLURMD_NODENAME"
        until [[ -e broken ]]; do sleep 0.1; done
        [[ $SLURMD_NODENAME != $(<broken) ]] && ! mkdir crashed_once
    """
    (sandbox.work / "late.sh").write_text(text)
    waiting = sandbox.start(
        "sbatch", "--wait", "--tpu-topology=2x2x1", "--tpu-max-restarts=1", "late.sh"
    )
    job = wait_until(sandbox.queue, "the job")[0]
    host = job.wait_for_output("on ").hosts[0]
    sandbox.fail(host)
    sandbox.run("sh", "-c", f"echo {host} >broken.new; mv broken.new broken")
    causes = [cause for _, cause in story(job.wait_completed())]
    assert causes == ["crash", "hardware", "crash", "completed"]
    assert wait_until(lambda: waiting.poll() is not None, "sbatch") and waiting.returncode == 0


def test_a_host_that_comes_back_passes_its_burn_in_before_any_job(own_sandbox, tmp_path):
    program = tmp_path / "burn-in"
    program.write_text(
        f"#!/bin/sh\ncd {tmp_path}; echo $SLURMD_NODENAME >>ran\n"
        "until [ -s status ]; do sleep 0.1; done; exit $(cat status)\n"
    )
    program.chmod(0o755)
    sandbox = own_sandbox(tpuslice_conf=[f"BurnInProgram={program}"])
    ran, status = tmp_path / "ran", tmp_path / "status"
    for host, code, then in (
        ("tpu0003", 0, {}),
        ("tpu0005", 4, {"tpu0005": "tpuslice: burn-in failed (status 4)"}),
    ):
        status.unlink(missing_ok=True)
        sandbox.fail(host)
        wait_until(lambda: reasons(sandbox), "the drain")
        sandbox.repair(host)
        wait_until(lambda host=host: ran.exists() and host in ran.read_text(), "the burn-in")
        assert reasons(sandbox)[host].startswith("tpuslice: burn-in (")
        status.write_text(f"{code}\n")
        wait_until(lambda then=then: reasons(sandbox) == then, "the verdict")
    assert ran.read_text().split() == ["tpu0003", "tpu0005"]


def test_a_fault_while_a_step_is_launching_costs_no_minute(own_sandbox):
    sandbox = own_sandbox()
    slurmd = sandbox.control.daemons.running("tpu0002").pid
    work = f"kill -STOP {slurmd}; " + DEAF_TASKS
    job = sandbox.sbatch("--tpu-topology=2x2x4", script=script(work=work))
    job.wait_for_output("up on attempt 0", 3)
    sandbox.fail("tpu0001")
    wait_until(lambda: attempts(job)[0]["end"], "the attempt's end")
    os.kill(slurmd, signal.SIGCONT)
    job.wait_completed()
    assert "timed out waiting" not in sandbox.log("tpu0000")
    first, second = attempts(job)
    # Slurm's own wait.
    assert second["start"] - first["end"] < 55


def test_a_word_for_the_script_does_not_make_sbatch_wait(sandbox):
    (sandbox.work / "endless.sh").write_text("#!/bin/sh\nsleep infinity\n")
    sandbox.run("sbatch", "--tpu-topology=2x2x1", "endless.sh", "--wait")
    assert sandbox.queue()[0].wait_running()


def test_a_crash_on_a_host_that_then_shows_a_fault_earns_the_spare_cube(own_sandbox):
    sandbox = own_sandbox(cubes=2, tpuslice_conf=["SpareCubes=1", "FaultGrace=30"])
    work = "until [ -e go ]; do sleep 0.1; done; exit 1"
    job = sandbox.sbatch("--tpu-topology=4x4x4", "--tpu-max-restarts=1", script=script(work=work))
    host = job.wait_for_output("attempt 0").hosts[3]
    sandbox.stop_daemon("watch")
    sandbox.drain(host)
    (sandbox.work / "go").touch()
    job.wait_for("PENDING")
    sandbox.fail(host)
    sandbox.start_daemon("watch")
    assert [cause for _, cause in story(job.wait_completed())] == ["hardware", "completed"]
    assert "restarts" not in job.record["recovery"]


def test_restarts_use_up_one_time_limit_and_cannot_take_their_place_elsewhere(sandbox):
    work = "until [ -e down ]; do sleep 0.1; done; sleep 4; exit 1"
    options = ("--tpu-topology=2x2x1", "--tpu-max-restarts=1", "--time=5")
    job = sandbox.sbatch(*options, script=script(work=work))
    host = job.wait_for_output("attempt 0").hosts[0]
    sandbox.run("scontrol", "update", "PartitionName=tpu", "State=DOWN")
    (sandbox.work / "down").touch()
    wait_until(lambda: job.record.get("recovery", {}).get("phase") == "waiting", "the requeue")
    assert job.record["recovery"]["used"] >= 2
    first = int(job["Priority"])
    sandbox.run("scontrol", "update", f"JobId={job}", f"ExcNodeList={host}")
    assert int(job["Priority"]) != first
    sandbox.run("scontrol", "update", "PartitionName=tpu", "State=UP")
    job.wait_completed()


def test_a_kept_slice_that_has_failed_is_left_without_waiting_for_its_deform(own_sandbox):
    sandbox = own_sandbox(watch=False, deform_seconds=600, tpuslice_conf=["FaultGrace=30"])
    work = "until [ -e go ]; do sleep 0.1; done; exit 1"
    job = sandbox.sbatch("--tpu-topology=2x2x2", "--tpu-max-restarts=1", script=script(work=work))
    host = job.wait_for_output("attempt 0").hosts[1]
    sandbox.fail(host)
    (sandbox.work / "go").touch()
    job.wait_for_output("attempt 2 on")
    assert [attempt["detail"] for attempt in attempts(job)][1] == f"chip error on {host}"
