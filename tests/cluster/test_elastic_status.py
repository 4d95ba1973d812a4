"""A head succeeds only if its work was done."""

import os
import signal

import pytest

from harness.elastic import members, submit_head, wait_for_slice

PREEMPTION = [
    "PreemptType=preempt/partition_prio",
    "PreemptMode=CANCEL",
    "PartitionName=spare Nodes=tpu0015 PriorityTier=1 GraceTime=300",
    "PartitionName=urgent Nodes=tpu0015 PriorityTier=10",
]
SAVER = 'trap "echo saved; exit 0" TERM; echo started; while :; do sleep 0.1; done'
# Its first run lasts until it is told to go. Its second does the work.
WORKER = (
    "--worker=if mkdir ran-$TPUSLICE_HEAD_JOB; "
    f"then exec >>slurm-$TPUSLICE_HEAD_JOB.out; {SAVER}; "
    "else echo done >done-$TPUSLICE_HEAD_JOB; fi"
)


@pytest.fixture(scope="module")
def sandbox(make_sandbox):
    return make_sandbox(slurm_conf=PREEMPTION, tpuslice_conf=["CheckpointTime=12"])


def elastic(sandbox, *argv):
    return submit_head(sandbox, "elastic", "--tpu-topology=2x2x1", *argv)


def test_a_head_with_no_command_fails_if_slices_were_given_up(sandbox):
    worker = "--worker=test $TPUSLICE_SLICE_ID = 0 || exit; echo whole"
    head = elastic(sandbox, "--tpu-slices=1-3", "--max-restarts=1", worker).wait_ended()
    assert (head.state, head["ExitCode"]) == ("FAILED", "1:0")
    assert "2 of 3 slices failed too often" in head.output
    assert (sandbox.work / f"slurm-{head}-slice0.out").read_text() == "whole\n"


def test_a_command_that_exits_with_0_on_sigterm_has_not_finished(sandbox):
    head = elastic(sandbox, "--worker=exec sleep infinity", "sh", "-c", SAVER)
    os.kill(members(head.wait_for_output("started"))["head"]["pid"], signal.SIGTERM)
    assert head.wait_ended().state == "FAILED"
    assert "saved" in head.output and "interrupted by SIGTERM" in head.output


def test_a_slice_that_exits_with_0_when_preempted_runs_again(sandbox):
    head = elastic(sandbox, "--partition=spare", WORKER).wait_for_output("started")
    sandbox.sbatch("--partition=urgent", "--tpu-topology=2x2x1", script="true")
    assert "saved" in head.wait_completed().output
    assert (sandbox.work / f"done-{head}").exists()


@pytest.mark.parametrize("requeue", ["--requeue"])
def test_a_slice_that_exits_with_0_when_warned_runs_again(sandbox, requeue):
    head = elastic(sandbox, f"--slice-options={requeue}", WORKER).wait_for_output("started")
    sandbox.fail(wait_for_slice(head, 0, state="running")["hosts"][0], "preempting")
    assert "saved" in head.wait_completed().output
    assert (sandbox.work / f"done-{head}").exists()
