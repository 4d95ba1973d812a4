"""Accounting, limits and QOS preemption, on a real slurmdbd."""

import getpass
import json

import pytest

from harness import wait_until
from harness.accounting import accounting
from harness.attempts import script, story, wait_for_tasks

SLURM_CONF = [
    "AccountingStorageTRES=gres/tpuchip",
    "AccountingStorageEnforce=limits,qos",
    "PreemptType=preempt/qos",
    "PreemptMode=CANCEL",
]
QOS = {
    "capped": ["MaxTRESPerUser=gres/tpuchip=80"],
    "strict": ["MaxTRESPerJob=gres/tpuchip=16", "Flags=DenyOnLimit"],
    "low": [],
    "high": ["Preempt=low"],
}


@pytest.fixture(scope="module")
def sandbox(make_sandbox):
    sandbox = make_sandbox(
        cubes=2,
        node_conf="Gres=tpuchip:4",
        slurm_conf=["GresTypes=tpuchip"],
        tpuslice_conf=["FallbackAfter=0", "CheckpointTime=1"],
    )
    with accounting(sandbox, SLURM_CONF):
        for name, settings in QOS.items():
            sandbox.run("sacctmgr", "-i", "add", "qos", name, *settings)
        sandbox.run(
            "sacctmgr", "-i", "modify", "user", getpass.getuser(), "set", f"QOS+={','.join(QOS)}"
        )
        known = ("sbatch", "--test-only", "--qos=high", "-N1", "--wrap=true")
        wait_until(lambda: sandbox.run(*known, check=False).returncode == 0, "the new QOS", 60)
        yield sandbox


def start(sandbox, shape, *options):
    return sandbox.sbatch(f"--tpu-topology={shape}", *options).wait_running()


def test_sacct_has_the_chips_and_the_shape_of_each_attempt(sandbox):
    job = sandbox.sbatch("--tpu-topology=4x4x8", "--tpu-fallback=4x4x4", script=script())
    sandbox.fail(wait_for_tasks(job)[-1])
    job.wait_completed()

    def attempts():
        columns = "--format=State,NNodes,AllocTRES,AdminComment"
        rows = sandbox.output("sacct", "-XDPn", "-j", job, columns).splitlines()
        return "COMPLETED" in "".join(rows[-1:]) and [row.split("|") for row in rows]

    rows = wait_until(attempts, "the job to reach the database")
    assert [nodes for _, nodes, _, _ in rows] == ["32", "16"]
    assert "gres/tpuchip=128" in rows[0][2].split(",")
    assert "gres/tpuchip=64" in rows[1][2].split(",")
    shapes = [json.loads(comment)["tpuslice"]["grant"]["topology"] for *_, comment in rows]
    assert shapes == ["4x4x8", "4x4x4"]


def test_a_limit_in_chips_holds_jobs_back(sandbox):
    first = start(sandbox, "4x4x4", "--qos=capped")
    second = sandbox.sbatch("--tpu-topology=2x4x4", "--qos=capped")
    wait_until(lambda: "MaxGRESPerUser" in second["Reason"], "the limit to apply")
    start(sandbox, "2x2x4", "--qos=capped")
    first.cancel()
    second.wait_running()


def test_a_range_takes_the_largest_shape_within_its_limits_and_is_billed_for_that(sandbox):
    first = start(sandbox, "4x4x4", "--qos=capped")
    ranged = start(sandbox, "2x2x1-4x4x4", "--qos=capped", "--tpu-regrow")
    strict = start(sandbox, "2x2x1-2x4x4", "--qos=strict", "--tpu-regrow")
    assert len(ranged.hosts) == len(strict.hosts) == 4
    columns = ("sacct", "-XPn", "--format=AllocTRES", "-j", ranged)
    wait_until(lambda: "gres/tpuchip=16," in sandbox.output(*columns), "the chips that it has")

    first.cancel()
    wait_until(lambda: len(story(ranged)) > 1 and ranged.state == "RUNNING", "it to regrow")
    assert (story(ranged), story(strict)) == ([("2x2x4", "regrow"), ("4x4x4", "")], [("2x2x4", "")])


def test_a_limit_in_chips_can_refuse_at_submission(sandbox):
    options = ("sbatch", "--qos=strict", "--wrap=true")
    assert "QOS" in sandbox.run(*options, "--tpu-topology=2x4x4", check=False).stderr
    sandbox.run(*options, "--tpu-topology=2x2x4")


def test_a_qos_preempts_only_the_jobs_that_it_may(sandbox):
    protected = start(sandbox, "2x2x1", "-w", "tpu0000")
    cheap = start(sandbox, "2x2x1", "--qos=low", "-w", "tpu0001")
    costly = start(sandbox, "2x4x4", "--qos=low", "-w", "tpu0016")
    assert start(sandbox, "4x4x4", "--qos=high")["NodeList"] == "tpu[0016-0031]"
    assert costly.wait_ended().state == "PREEMPTED"
    assert protected.state == cheap.state == "RUNNING"


def test_simulate_reads_what_this_sacct_prints(sandbox, tmp_path):
    job = sandbox.sbatch("--tpu-topology=2x2x2", "--time=5", script="srun sleep 1")
    job.wait_completed()
    held = sandbox.sbatch("--tpu-topology=2x2x1", "--hold", "--array=1-3")
    jobs = f"--jobs={job},{held}"
    table = ("sacct", jobs, "-P", "-o", "JobID,Submit,Start,End,Elapsed,NNodes,Timelimit,State")
    wait_until(lambda: "|00:05:00|COMPLETED" in sandbox.output(*table), "the job's record")

    for command in (table, ("sacct", jobs, "--json")):
        (tmp_path / "history").write_text(sandbox.output(*command))
        study = json.loads(sandbox.output("tpuslice", "simulate", "--json", tmp_path / "history"))
        assert [(size["hosts"], size["jobs"]) for size in study["results"][0]["sizes"]] == [(2, 1)]
