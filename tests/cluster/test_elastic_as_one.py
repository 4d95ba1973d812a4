"""To its user, a head and its slices are one job."""

import re

import pytest

from harness import wait_until
from harness.elastic import members, submit_head, wait_for_slice

SLEEPER = "--worker=exec sleep infinity"
PARTITIONS = [
    "PartitionName=short Nodes=tpu[0000-0015] MaxTime=2:00:00",
    "PartitionName=narrow Nodes=tpu[0000-0015] MaxNodes=1",
    "PartitionName=heads Nodes=cpu[0-1] MaxTime=2:00:00",
]


@pytest.fixture(scope="module")
def sandbox(make_sandbox):
    return make_sandbox(slurm_conf=PARTITIONS)


def elastic(sandbox, slices, *argv, topology="2x2x1", **run):
    options = (f"--tpu-topology={topology}", f"--tpu-slices={slices}")
    return submit_head(sandbox, "elastic", *options, *argv, **run)


def slice_jobs(head, n_running):
    listed = members(head, f"--wait-for={n_running}")["slices"]
    return [head.sandbox.job(entry["job"]) for entry in listed]


def minutes(job):
    hours, rest, _ = job["TimeLimit"].split(":")
    return 60 * int(hours) + int(rest)


def until_file(name):
    return f"until [ -e {name} ]; do sleep 0.2; done"


@pytest.mark.parametrize("head", ["--time=2:00:00", "--head-partition=heads", "--time=9:00:00"])
def test_slices_stay_within_their_partition_s_time_limit(sandbox, head):
    job = elastic(sandbox, "2", "--partition=short", head, SLEEPER)
    assert [minutes(each) for each in slice_jobs(job, 2)] == [120, 120]
    assert ("replaced after that long" in job.output) == ("9:" in head)


def test_slices_follow_the_head_s_time_limit(sandbox, ordinary_user):
    sandbox.drain("tpu[0001-0015]")
    head = elastic(sandbox, "1-2", "--time=2", SLEEPER, user=ordinary_user)
    slices = slice_jobs(head, 1)
    assert [minutes(job) for job in slices] == [2, 2]
    # The watcher has seen the head once it has told the second slice why it waits.
    wait_until(lambda: "needs" in slices[1]["SystemComment"], "a pass of the watcher")

    sandbox.run("scontrol", "update", f"JobId={head}", "TimeLimit=60")
    wait_until(lambda: [minutes(job) for job in slices] == [60, 60], "longer limits")
    slices[0].cancel()
    wait_until(lambda: members(head)["slices"][0]["job"] != int(slices[0].id), "a replacement")
    slices = slice_jobs(head, 1)
    assert [minutes(job) for job in slices] == [60, 60]

    sandbox.run("scontrol", "update", f"JobId={head}", "TimeLimit=10", user=ordinary_user)
    wait_until(lambda: all(10 <= minutes(job) <= 12 for job in slices), "shorter limits")


def test_a_comment_gains_a_job_no_time(sandbox, ordinary_user):
    head = sandbox.sbatch("--partition=cpu", "--time=600", user=ordinary_user).wait_running()
    tied = ("--tpu-topology=2x2x1", "--time=5", f"--comment=tpuslice-head=v2:{head}:0:1:slice")
    job = sandbox.sbatch(*tied, user=ordinary_user).wait_running()
    sandbox.sbatch("--hold", "--partition=cpu", tied[2]).wait_for("CANCELLED")
    sandbox.run("scontrol", "update", f"JobId={head}", "TimeLimit=603")
    assert wait_until(lambda: minutes(job) != 5 and minutes(job), "a longer limit") == 8


def test_two_minimums_that_do_not_fit_together_run_in_turn(sandbox):
    blockers = [
        sandbox.sbatch("--tpu-topology=2x4x4", script=until_file(name)).wait_running()
        for name in ("first", "second")
    ]
    heads = [
        elastic(
            sandbox, "3", SLEEPER, "sh", "-c", f"echo began; {until_file(name)}", topology="2x2x4"
        )
        for name in ("one", "other")
    ]
    for head in heads:
        head.wait_for_output("submitted", 3)
    (sandbox.work / "first").touch()
    blockers[0].wait_completed()
    for head in heads:
        wait_until(
            lambda head=head: (
                f"job {blockers[1]}" in sandbox.output("tpuslice", "why", head)
                and f"job {blockers[0]} " not in sandbox.output("tpuslice", "why", head)
            ),
            "why to name what is in the way",
        )
    why = sandbox.output("tpuslice", "why", heads[0])
    assert "its minimum" in why and "its 3 slices wait for that, and hold no chips" in why
    assert len(sandbox.slices()) == 1

    (sandbox.work / "second").touch()
    [winner] = wait_until(lambda: [h for h in heads if "began" in h.output], "one to begin")
    assert len(sandbox.slices()) == 3
    assert sandbox.output("tpuslice", "why", winner).count("runs on tpu") == 3
    assert all(int(job["Priority"]) != 0xFFFFFF00 for job in slice_jobs(winner, 3))
    for name in ("one", "other"):
        (sandbox.work / name).touch()
    for head in heads:
        assert "give them back" not in head.wait_completed().output
        gate = re.search(r"job (\d+) waits for the hosts", head.output)[1]
        assert f"job {gate}: formed" not in (sandbox.dir / "state/tpuslice/events.log").read_text()


def test_the_hosts_of_a_gate_go_to_its_slices_and_not_to_a_later_job(sandbox):
    blocker = sandbox.sbatch("--tpu-topology=4x4x4").wait_running()
    head = elastic(sandbox, "2", SLEEPER, topology="2x4x4").wait_for_output("submitted", 2)
    wait_until(lambda: "needs" in members(head)["slices"][0]["reason"], "the gate to wait")
    later = sandbox.sbatch("--tpu-topology=2x2x1")
    for entry in members(head)["slices"]:
        sandbox.run("scontrol", "update", f"JobId={entry['job']}", "Priority=1")
    blocker.cancel()
    members(head, "--wait-for=2")
    assert later.state == "PENDING"


def test_too_few_slices_give_their_hosts_back(sandbox):
    sandbox.drain("tpu[0001-0015]")
    head = elastic(sandbox, "2", SLEEPER).wait_for_output("submitted", 2)
    gate = sandbox.job(re.search(r"job (\d+) waits for the hosts", head.output)[1])
    wait_until(lambda: gate["Priority"] != "0", "the gate's release")
    gate.cancel()
    head.wait_for_output("only 1 of 2 slices got hosts").wait_for_output("waits for the hosts", 2)
    wait_until(lambda: not sandbox.slices(), "the slice to go")
    sandbox.resume("tpu0001")
    members(head, "--wait-for=2")


def test_a_limit_on_the_size_of_one_job_does_not_bind_the_minimum(sandbox):
    head = elastic(sandbox, "2", "--partition=narrow", SLEEPER)
    members(head, "--wait-for=2")


def test_a_minimum_that_can_never_be_met_is_refused(sandbox):
    options = ("--tpu-topology=4x4x4", "--tpu-slices=2-3")
    by_sbatch = sandbox.run("sbatch", *options, "--wrap=true", check=False)
    result = sandbox.run("tpuslice", "elastic", *options, SLEEPER, check=False)
    assert result.returncode == 1 and by_sbatch.stderr.splitlines()[0] in result.stderr
    assert not sandbox.queue()
    script = f"exec tpuslice elastic {' '.join(options)} --worker=true"
    head = sandbox.sbatch("--partition=cpu", script=script).wait_for("FAILED")
    assert by_sbatch.stderr.splitlines()[0] in head.output


def test_resize(sandbox, ordinary_user):
    def resize(*argv, **run):
        return sandbox.run("tpuslice", "elastic", "resize", *argv, check=False, **run)

    head = elastic(sandbox, "1", "--worker=echo of $TPUSLICE_MAX_SLICES; exec sleep infinity")
    [first] = slice_jobs(head, 1)
    assert resize(head, "2-3").stdout == f"job {head} now keeps 2 to 3 slices\n"
    slices = slice_jobs(head, 3)
    slices[2].wait_for_output("of 3")
    for argv, run, message in (
        ((head, "17-20"), {}, "17"),
        ((head, "3-2"), {}, "runs backwards"),
        ((first, "1-2"), {}, "no running elastic head"),
        ((head, "1-1"), {"user": ordinary_user}, f"job {slices[2]}"),
    ):
        result = resize(*argv, **run)
        assert result.returncode == 1 and message in result.stderr
    assert resize(head).returncode == 2
    assert (members(head)["min_slices"], members(head)["running"]) == (2, [0, 1, 2])

    assert resize(head, "1").returncode == 0
    for job in slices[1:]:
        job.wait_for("CANCELLED")
    assert [entry["job"] for entry in members(head)["slices"]] == [int(first.id)]


def test_with_restart_always_a_slice_is_replaced_when_one_worker_exits_with_0(sandbox):
    worker = "--worker=[ $TPU_WORKER_ID = 1 ] && mkdir exited 2>/dev/null || exec sleep infinity"
    head = elastic(sandbox, "1", "--restart=always", worker, topology="2x2x2")
    job = sandbox.job(wait_for_slice(head, 0, state="running", joins=2)["job"])
    assert "tpu-watchdog=0" in job.record["request"]


@pytest.mark.parametrize("name", ["my%20data", "run%j", "a\\b", "a\\b%j 100%"])
def test_any_directory_will_do(sandbox, name):
    directory = sandbox.work / name
    directory.mkdir()
    head = elastic(sandbox, "1", "--max-restarts=0", "--worker=echo here", cwd=directory)
    head.wait_completed()
    assert (directory / f"slurm-{head}-slice0.out").read_text() == "here\n"
    assert "submitted" in (directory / f"slurm-{head}.out").read_text()
