"""Accounting, limits and QOS preemption, on a real slurmdbd."""

import getpass
import json
import re

import pytest

from harness import wait_until
from harness.accounting import accounting
from harness.attempts import script, story, wait_for_tasks
from harness.paths import CHECKOUT

SLURM_CONF = [
    "AccountingStorageTRES=gres/tpuchip",
    "AccountingStorageEnforce=limits,qos",
    "PreemptType=preempt/qos",
    "PreemptMode=CANCEL",
    "PriorityType=priority/multifactor",
    "PriorityWeightQOS=10000",
    'PartitionName=billed Nodes=tpu[0000-0031] TRESBillingWeights="gres/tpuchip=1"',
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
        tpuslice_conf=["FallbackAfter=0", "CheckpointTime=1", "Probation=0"],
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

    # Or the watcher may ask for half a cube by what it read before the cancel.
    sandbox.stop_daemon("watch")
    first.cancel()
    sandbox.start_daemon("watch")
    wait_until(lambda: len(story(ranged)) > 1 and ranged.state == "RUNNING", "it to regrow")
    assert story(ranged) == [("2x2x4", "regrow"), ("4x4x4", "")]
    assert story(strict) == [("2x2x4", "")]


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


def billed(job, state="COMPLETED"):
    """The billing and the chips of each attempt, once the job has reached the database."""

    def rows():
        table = job.sandbox.output("sacct", "-XDPn", "-j", job, "--format=State,AllocTRES")
        return state in table and table.splitlines()

    return [
        tuple(int(re.search(rf"{name}=(\d+)", row)[1]) for name in ("billing", "tpuchip"))
        for row in wait_until(rows, "the job to reach the database")
    ]


def test_billing_follows_a_fallback(sandbox):
    options = ("--tpu-topology=4x4x8", "--tpu-fallback=2x2x4", "--partition=billed")
    job = sandbox.sbatch(*options, script=script())
    sandbox.fail(wait_for_tasks(job)[-1])
    assert billed(job.wait_completed()) == [(128, 128), (16, 16)]


def test_billing_follows_a_regrow(sandbox):
    other = start(sandbox, "2x2x1")
    options = ("--tpu-topology=4x4x4", "--tpu-slices=1-2", "--tpu-regrow", "--partition=billed")
    job = sandbox.sbatch(*options, script=script(work="sleep infinity"))
    job.wait_for_output("attempt 0")
    other.cancel()
    assert billed(job.wait_completed()) == [(64, 64), (128, 128)]


@pytest.mark.parametrize(
    ("work", "state", "cause"),
    [
        ("true", "COMPLETED", "completed"),
        ("false", "FAILED", "failed"),
        ("scancel $SLURM_JOB_ID; sleep infinity", "CANCELLED", "cancelled"),
    ],
)
def test_sacct_has_the_end_and_the_cause_of_the_last_attempt(sandbox, work, state, cause):
    job = sandbox.sbatch("--tpu-topology=2x2x1", script=work).wait_ended()
    (attempt,) = job.record["history"]
    assert attempt["cause"] == cause and attempt["end"]

    def is_stored():
        row = sandbox.output("sacct", "-XDPn", "-j", job, "--format=State,AdminComment")
        return row.startswith(state) and row.endswith(job["AdminComment"])

    wait_until(is_stored, "the whole record to reach the database")


def test_the_manuals_share_is_lent_and_taken_back(sandbox):
    manual = (CHECKOUT / "docs/teams.md").read_text()
    commands = re.findall(r"^sacctmgr .*", manual, re.M)
    assert commands
    for command in commands:
        sandbox.run("sh", "-c", command.replace("ada", getpass.getuser()))
    own = ("--account=vision", "--qos=owned")
    known = ("sbatch", "--test-only", *own, "-N1", "--wrap=true")
    wait_until(lambda: sandbox.run(*known, check=False).returncode == 0, "the new account")
    borrowers = [start(sandbox, "4x4x4", "--account=vision", "--qos=borrowed") for _ in range(2)]

    owner = start(sandbox, "4x4x4", *own)
    beyond = sandbox.sbatch("--tpu-topology=2x2x1", *own)
    wait_until(lambda: "PerAccount" in beyond["Reason"], "the share to be used up")
    assert sorted(story(job)[0][1] for job in borrowers) == ["", "preempted"]
    assert sorted(job.state for job in borrowers) == ["PENDING", "RUNNING"]
    assert owner.state == "RUNNING"


def test_an_admin_of_the_database_can_report_a_fault_under_a_job(sandbox, ordinary_user):
    sandbox.run("sacctmgr", "-i", "add", "user", ordinary_user, "account=root", "AdminLevel=Admin")
    job = sandbox.sbatch("--tpu-topology=2x2x2", script=script())
    report = ("tpuslice", "report-fault", wait_for_tasks(job)[0], "--reason=test")
    wait_until(
        lambda: (
            sandbox.run(
                "scontrol", "update", "NodeName=cpu0", "Comment=", user=ordinary_user, check=False
            ).returncode
            == 0
        ),
        "the new admin",
    )
    sandbox.run(*report, user=ordinary_user)
    assert story(job.wait_completed()) == [("2x2x2", "hardware"), ("2x2x2", "completed")]
