"""tpuslice elastic and tpuslice members, while the head lives."""

import json
import os
import signal

import pytest

from harness import wait_until
from harness.elastic import members, submit_head, wait_for_slice

SLEEPER = "--worker=exec sleep infinity"
STAYING_HEAD = ("sh", "-c", 'echo "command $$ started"; exec sleep infinity')


def elastic(sandbox, slices, *argv, **run):
    options = ("--tpu-topology=2x2x1", f"--tpu-slices={slices}")
    return submit_head(sandbox, "elastic", *options, *argv, **run)


def slice_output(head, slice_id):
    path = head.sandbox.work / f"slurm-{head}-slice{slice_id}.out"
    return path.read_text() if path.exists() else ""


@pytest.mark.smoke
def test_the_command_runs_once_the_minimum_does_and_gives_its_exit_status(sandbox, ordinary_user):
    sandbox.drain("tpu[0004-0015]")
    worker = """echo "it's $TPUSLICE_SLICE_ID/$TPUSLICE_MAX_SLICES $TPU_TOPOLOGY"; sleep infinity"""
    command = """
        tpuslice members --json >seen.json
        until [ "$(cat slurm-$TPUSLICE_HEAD_JOB-slice*.out | grep -c it)" = 4 ]; do sleep 0.1; done
        exit 7
    """
    options = ("--tpu-topology=2x2x2", "--tpu-slices=2-3", "--time=30", "--job-name=my run")
    argv = (*options, f"--worker={worker}", "sh", "-c", command)
    head = submit_head(sandbox, "elastic", *argv, user=ordinary_user).wait_ended()
    assert (head["Partition"], head["ExitCode"]) == ("cpu", "7:0")

    seen = json.loads((sandbox.work / "seen.json").read_text())
    assert (seen["v"], seen["state"], seen["running"]) == (1, "running", [0, 1])
    assert sorted(seen["slices"][0]["hosts"] + seen["slices"][1]["hosts"]) == sandbox.hosts[:4]
    assert seen["slices"][2]["state"] == "pending"
    assert slice_output(head, 1).count("it's 1/3 2x2x2") == 2
    for entry in seen["slices"]:
        job = sandbox.job(entry["job"]).wait_for("CANCELLED")
        assert job["JobName"] == f"my run-slice{entry['id']}"
        assert "00:00:00" < job["TimeLimit"] <= "00:31:00"
    assert not (sandbox.work / f"tpuslice-{head}.json").exists()


def test_lost_slices_rejoin_under_their_ids_and_the_command_stays(sandbox):
    head = elastic(sandbox, "1-3", SLEEPER, *STAYING_HEAD)
    before = members(head, "--wait-for=3")
    head.wait_for_output("started")
    waiter = sandbox.start("tpuslice", "members", head, "--json", f"--after={before['epoch']}")
    broken, cancelled, untouched = before["slices"]
    sandbox.fail(broken["hosts"][0])
    sandbox.job(cancelled["job"]).cancel()
    assert json.loads(waiter.communicate()[0])["epoch"] > before["epoch"]

    again = wait_for_slice(head, 0, state="running", joins=2)
    assert again["job"] == broken["job"] and again["hosts"] != broken["hosts"]
    assert wait_for_slice(head, 1, state="running", joins=2)["job"] != cancelled["job"]
    after = members(head)
    assert (after["head"], after["slices"][2]) == (before["head"], untouched)
    assert head.output.count("started") == 1
    table = sandbox.output("tpuslice", "members", head).splitlines()
    assert "3 of 3 slices run, and 1 must" in table[0]
    assert table[2].split() == f"0 running {again['job']} 2 1 host from {again['hosts'][0]}".split()


def test_waits_are_bounded(sandbox):
    head = elastic(sandbox, "1", "--rejoin-timeout=1", SLEEPER, *STAYING_HEAD)
    [host] = members(head, "--wait-for=1")["slices"][0]["hosts"]
    head.wait_for_output("started")
    for wait, message in (("--after=99", "after 1 s: the epoch"), ("--wait-for=2", "never has 2")):
        result = sandbox.run("tpuslice", "members", head, wait, "--timeout=1", check=False)
        assert result.returncode == 1 and message in result.stderr
    waiter = sandbox.start("tpuslice", "members", head, "--after=99")

    sandbox.drain(",".join(set(sandbox.hosts) - {host}))
    sandbox.fail(host)
    unstarted = elastic(sandbox, "1", "--start-timeout=1", SLEEPER, *STAYING_HEAD)
    assert "raise --rejoin-timeout" in head.wait_for("FAILED").output
    assert "raise --start-timeout" in unstarted.wait_for("FAILED").output
    assert "started" not in unstarted.output
    assert waiter.wait() == 1
    wait_until(lambda: not sandbox.queue(), "the slices to end")


def test_a_worker_that_keeps_failing_is_given_up_and_one_that_succeeds_is_left(sandbox):
    failing = elastic(sandbox, "1", "--max-restarts=1", "--worker=echo tried; exit 3")
    succeeding = elastic(sandbox, "2", "--worker=echo tried")
    assert "raise --max-restarts" in failing.wait_for("FAILED").output
    assert slice_output(failing, 0).count("tried") == 2
    succeeding.wait_completed()
    assert [slice_output(succeeding, slice_id) for slice_id in (0, 1)] == ["tried\n"] * 2


def test_in_a_batch_script_slices_inherit_no_layout_and_the_command_gets_signals(sandbox):
    script = """
        exec tpuslice elastic --tpu-topology=2x2x2 --members=own.json \\
            --slice-options='--ntasks-per-node=2' --worker='echo "task $MINE"; sleep infinity' \\
            sh -c 'trap "exit 0" USR1; echo started; while sleep 0.1; do :; done'
    """
    env = {"MINE": "kept", "SBATCH_PARTITION": "cpu"}
    head = sandbox.sbatch("--ntasks=3", "--cpus-per-task=2", "--mem=900", script=script, env=env)
    wait_until(lambda: slice_output(head, 0).count("task kept") == 4, "four tasks")
    head.wait_for_output("started")
    os.kill(members(head, "--members=own.json")["head"]["pid"], signal.SIGUSR1)
    head.wait_completed()


@pytest.mark.parametrize(
    ("argv", "status", "message"),
    [
        (["elastic", "--tpu-topology=2x2x1"], 2, "--worker must say"),
        (["elastic", SLEEPER], 1, "need a size"),
        (["elastic", SLEEPER, "--tpu-topology=8x4x4"], 1, "did you mean 4x4x8"),
        (["elastic", SLEEPER, "--tpu-topology=2x2x1", "--tpu-slices=3-2"], 1, "runs backwards"),
        (["elastic", SLEEPER, "--tpu-topology=8x8x8"], 1, "8x8x8"),
        (["elastic", SLEEPER, "--tpu-type=tpu7x-8", "--slice-options=--nope"], 1, "--nope"),
        (["members"], 2, "name the head's JOB"),
        (["members", "99999"], 1, "99999"),
        (["members", "--members=/etc/passwd"], 1, "not a membership file of version 1"),
    ],
)
def test_a_mistake_gets_one_line_and_no_job(sandbox, argv, status, message):
    result = sandbox.run("tpuslice", *argv, check=False)
    assert (result.returncode, result.stdout) == (status, "")
    assert message in result.stderr and result.stderr.count("\n") == 1
    assert not sandbox.queue()
