"""A job gets what it asked for, and a restart keeps what it had written."""

import re
import shlex

import pytest

from harness import wait_until
from harness.attempts import DEAF_TASKS, script, story, wait_for_tasks

SHARDS = "srun sh -c 'touch shard$SLURM_JOB_ID.$SLURM_PROCID'"


@pytest.fixture(scope="module")
def sandbox(make_sandbox):
    return make_sandbox(tpuslice_conf=["Probation=0", "FallbackAfter=0"])


def break_in_a_full_cluster(sandbox, *options):
    """A 2x2x4 that writes its shards when it restarts, and the host that failed under it."""
    sandbox.drain(",".join(sandbox.hosts[4:]))
    job = sandbox.sbatch("--tpu-topology=2x2x4", *options, script=script(then=SHARDS))
    broken = wait_for_tasks(job)[0]
    sandbox.fail(broken)
    return job, broken


def count_shards(job):
    return len(list(job.wait_completed().sandbox.work.glob(f"shard{job}.*")))


def wait_for_advice(job):
    wait_until(
        lambda: "would start now" in job["SystemComment"] or job.state == "COMPLETED",
        "the job to wait or shrink",
    )
    assert job.state == "PENDING"
    return job["SystemComment"]


@pytest.mark.parametrize("counts", [[], ["--nodes=4", "--ntasks=4"]], ids=["shape", "counts"])
def test_by_default_a_job_waits_for_all_its_hosts(sandbox, counts):
    job, broken = break_in_a_full_cluster(sandbox, *counts)
    wait_for_advice(job)
    sandbox.repair(broken)
    assert count_shards(job) == 4


@pytest.mark.parametrize("options", [[], ["--nodes=4", "--ntasks=4"]], ids=["shape", "counts"])
def test_the_command_in_its_reason_takes_the_smaller_shape_ahead_of_others(sandbox, options):
    job, _ = break_in_a_full_cluster(sandbox, *options)
    wait_for_advice(job)
    command = wait_until(
        lambda: re.search("2x2x2 would start now; to take it: (.*)", job["SystemComment"]), "advice"
    )[1]
    assert command in sandbox.output("tpuslice", "why", job)
    rival = sandbox.sbatch("--tpu-topology=2x2x4")
    assert "scontrol" not in wait_until(lambda: rival["SystemComment"], "the rival's reason")
    sandbox.run("scontrol", "update", f"JobId={rival}", "Priority=4294967000")
    sandbox.run(*shlex.split(command))
    assert count_shards(job) == 2


def test_a_sites_default_shrinks_only_jobs_that_name_no_count(own_sandbox):
    sandbox = own_sandbox(tpuslice_conf=["Probation=0", "FallbackAfter=0", "DefaultFallback=auto"])
    shrinks = {"--ntasks-per-node=1": True, "--time=9": True, "-N4": False, "-n4": False}
    jobs = {
        option: sandbox.sbatch("--tpu-topology=2x2x4", option, script=script(then="sleep infinity"))
        for option in shrinks
    }
    broken = [wait_for_tasks(job)[0] for job in jobs.values()]
    for host in broken:
        sandbox.fail(host)
    for option, job in jobs.items():
        if shrinks[option]:
            job.wait_for_output("attempt 1 on 2x2x2")
        else:
            wait_until(lambda job=job: "to take it" in job["SystemComment"], "it to wait")
            assert story(job) == [("2x2x4", "hardware")]


@pytest.mark.parametrize(
    "comment", ["baseline was tpu-slices=2 last week", "tpu-slices=2 again", "was tpu-slcies=x"]
)
def test_a_comment_with_other_words_is_no_request(sandbox, comment):
    job = sandbox.sbatch("--tpu-topology=2x2x4", "--hold", f"--comment={comment}")
    assert job["NumNodes"] == "4-4"
    sandbox.run("scontrol", "update", f"JobId={job}", f"Comment=now {comment}")
    assert (job["NumNodes"], job["Comment"]) == ("4-4", f"now {comment}")


def test_a_shape_that_is_passed_over_in_a_comment_is_pointed_out(sandbox):
    options = ("--partition=cpu", "--hold", "--wrap=true", "--comment=run 7 tpu-topology=2x2x4")
    assert "it is no TPU request" in sandbox.run("sbatch", *options).stderr


def test_a_steps_own_files_keep_both_attempts(sandbox):
    files = ("--output=rank%t.log --error=rank%t.err", "--output=shared.log")
    say = "/bin/sh -c 'echo out $0; echo err $0 >&2' $attempt"
    steps = "\n".join(f"srun {options} {say}" for options in files)
    work = script(work=f"{steps}\nunset SLURM_EXPORT_ENV\n{DEAF_TASKS}", then=steps)
    work = f"PATH={sandbox.output('printenv', 'PATH').strip()}\n{work}"
    job = sandbox.sbatch("--tpu-topology=2x2x2", "--export=NONE", script=work)
    sandbox.fail(wait_for_tasks(job)[0])
    job.wait_completed()
    assert (sandbox.work / "rank1.log").read_text() == "out 0\nout 1\n"
    assert (sandbox.work / "rank1.err").read_text() == "err 0\nerr 1\n"
    assert sorted(set((sandbox.work / "shared.log").read_text().splitlines())) == [
        *("err 0", "err 1", "out 0", "out 1")
    ]


def test_a_het_job_with_a_cpu_head_keeps_its_output(sandbox):
    step = "srun --het-group=1 --output=het%t.log echo step $attempt"
    work = script(work=f"{step}; echo ready; sleep infinity", then=step)
    job = sandbox.sbatch("--partition=cpu", ":", "--tpu-topology=2x2x1", script=work)
    job.wait_for_output("ready")
    sandbox.fail(sandbox.job(f"{job}+1").hosts[0])
    job.wait_for_output("attempt 1").wait_completed()
    assert "attempt 0" in job.output
    assert [log.read_text() for log in sandbox.work.glob("het*.log")] == ["step 0\nstep 1\n"]
