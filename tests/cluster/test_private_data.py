"""What nodes, commands and files tell an ordinary user under PrivateData."""

import json
import re
import subprocess

import pytest

from harness import wait_until
from harness.accounting import add_to_slurm_conf
from harness.tasks import SHOW, environments
from harness.watching import heartbeat, state_file

FIRST_JOB = 7654321
SECRET = "moonshot"


@pytest.fixture(scope="module")
def sandbox(make_sandbox):
    return make_sandbox(
        slurm_conf=["PrivateData=jobs", f"FirstJobId={FIRST_JOB}"],
        tpuslice_conf=["SliceLinger=3600", "SurveyInterval=1", "ChipReleaseTimeout=1"],
    )


@pytest.fixture(scope="module")
def hidden_nodes(make_sandbox, slurm_user):
    return make_sandbox(slurm_conf=["PrivateData=nodes"], slurm_user=slurm_user)


def all_that_is_shown(sandbox, user, *job_ids):
    """Refusals count too."""
    commands = [("scontrol", "show", "node"), ("scontrol", "show", "job")]
    commands += [("tpuslice", "map", "--html"), ("tpuslice", "check"), ("tpuslice", "metrics")]
    commands += [("tpuslice", "watch", "--report-only", "--once")]
    for words in (
        *((view, *scope) for view in ("status", "map") for scope in ((), ("c0",))),
        *((view, job) for view in ("why", "history") for job in job_ids),
    ):
        commands += [("tpuslice", *words), ("tpuslice", *words, "--json")]
    commands.append(("grep", "-rs", "", sandbox.dir / "state/tpuslice"))
    results = [sandbox.run(*command, user=user, check=False) for command in commands]
    return "".join(result.stdout + result.stderr for result in results)


@pytest.mark.keeps_slices
def test_a_warm_slice_tells_nobody_of_the_job_that_formed_it(sandbox, ordinary_user):
    first = sandbox.sbatch("--tpu-topology=4x4x4", f"--job-name={SECRET}").wait_running()
    wait_until(lambda: [s for s in sandbox.slices() if s["state"] == "ACTIVE"], "the slice")
    [formed] = sandbox.slices()
    script = "echo name $TPUSLICE_NAME; env; sleep infinity"
    second = sandbox.sbatch("--tpu-topology=4x4x4", "--hold", script=script, user=ordinary_user)
    shown = all_that_is_shown(sandbox, ordinary_user, second)
    first.cancel()
    wait_until(lambda: "warm" in sandbox.output("scontrol", "show", "node"), "the mark")
    shown += all_that_is_shown(sandbox, ordinary_user, second)
    sandbox.run("scontrol", "release", second)
    second.wait_for_output(f"name {formed['owner']}")
    shown += all_that_is_shown(sandbox, ordinary_user, second) + second.output
    assert formed["owner"] in shown
    assert not re.findall(rf".{{0,30}}(?:{first}|{SECRET})", shown)
    counted = "tpuslice_slices_reused_total 1\n"
    wait_until(lambda: counted in sandbox.run("tpuslice", "metrics").stdout, "the count")


@pytest.mark.keeps_slices
def test_a_drain_reason_names_no_user_and_no_program(sandbox, ordinary_user):
    host = "tpu0003"
    job = sandbox.sbatch("--tpu-topology=2x2x1", "-w", host, script="echo up; sleep infinity")
    job.wait_for_output("up")
    with (sandbox.dir / "hosts" / host / "dev/vfio/9").open() as chip:
        sandbox.start("sleep", "infinity", stdin=chip, stdout=subprocess.DEVNULL)
    job.cancel()
    show = ("sinfo", "--noheader", f"--nodes={host}", "--states=DRAIN", "--format=%E")
    reason = wait_until(lambda: sandbox.output(*show, user=ordinary_user), "the drain")
    sandbox.end_background()
    sandbox.resume(host)
    assert reason.startswith("tpuslice: host check: a process that syslog names holds")
    assert "sleep" not in reason
    assert "uid" not in reason


def test_a_slice_that_was_named_before_jobs_were_hidden_does_not_stay_warm(own_sandbox):
    sandbox = own_sandbox(tpuslice_conf=["SliceLinger=3600", "SurveyInterval=1"])
    running = sandbox.sbatch("--tpu-topology=2x2x2", script="echo up; sleep infinity")
    running.wait_for_output("up")
    sandbox.run("srun", "--tpu-topology=2x2x2", "true")
    wait_until(lambda: "warm" in sandbox.output("scontrol", "show", "node"), "the mark")
    add_to_slurm_conf(sandbox, ["PrivateData=jobs"])
    sandbox.stop_daemon("watch")
    sandbox.restart("slurmctld")
    sandbox.start_daemon("watch")
    running.cancel()
    wait_until(lambda: not sandbox.slices(), "both slices to go")
    wait_until(lambda: "ts1-" not in sandbox.output("scontrol", "show", "node"), "the marks to go")


def test_jax_gets_its_coordinator_though_nodes_are_hidden(hidden_nodes, ordinary_user):
    tasks = environments(
        hidden_nodes.output("srun", "--tpu-topology=2x2x2", *SHOW, user=ordinary_user)
    )
    [address] = {task.get("JAX_COORDINATOR_ADDRESS", "") for task in tasks}
    assert address.partition(":")[0] == hidden_nodes.node("tpu0000")["NodeAddr"]


def test_an_elastic_head_gets_addresses_though_nodes_are_hidden(hidden_nodes, ordinary_user):
    head = "tpuslice elastic --tpu-topology=2x2x1 --worker='sleep infinity'"
    script = f"{head} sh -c 'cp $TPUSLICE_MEMBERS members.json'"
    hidden_nodes.sbatch("--partition=cpu", script=script, user=ordinary_user).wait_completed()
    members = json.loads((hidden_nodes.work / "members.json").read_text())
    address = hidden_nodes.node("cpu0")["NodeAddr"]
    assert [members["head"]["address"], members["slices"][0]["address"]] == [address, address]


def test_no_file_tells_of_hidden_nodes(hidden_nodes, ordinary_user, slurm_user):
    faults = state_file(hidden_nodes, "faults.json")
    metrics = hidden_nodes.work / "tpuslice.prom"
    hidden_nodes.fail("tpu0015")
    wait_until(lambda: faults.exists() and heartbeat(hidden_nodes), "the watcher's files")
    hidden_nodes.stop_daemon("watch")
    faults.chmod(0o644)
    hidden_nodes.run("tpuslice", "watch", "--once")
    hidden_nodes.run("tpuslice", "metrics", "--output", metrics)
    assert "tpu0015" in hidden_nodes.output("cat", faults, user=slurm_user)
    for path in (faults, state_file(hidden_nodes, "heartbeat.json"), metrics):
        assert "denied" in hidden_nodes.run("cat", path, user=ordinary_user, check=False).stderr
