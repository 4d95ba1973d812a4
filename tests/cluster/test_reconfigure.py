"""tpuslice.conf inside slurmctld."""

import pytest

from harness import wait_until


@pytest.fixture(scope="module")
def sandbox(make_sandbox):
    return make_sandbox(
        watch=False,
        slurm_conf=["PartitionName=tpu Nodes=tpu[0000-0015] Default=YES OverSubscribe=FORCE"],
    )


@pytest.fixture
def conf(sandbox):
    path = sandbox.dir / "tpuslice.conf"
    original = path.read_text()
    yield path
    path.write_text(original)
    reconfigure(sandbox)


def reconfigure(sandbox):
    loads = sandbox.log().count("TPU hosts in")
    sandbox.run("scontrol", "reconfigure")
    wait_until(lambda: sandbox.log().count("TPU hosts in") > loads, "tpuslice.conf to be read")


def test_a_bad_file_is_reported_and_the_last_good_one_stays(sandbox, conf):
    running = sandbox.sbatch("--tpu-topology=2x4x4").wait_running()
    lines = conf.read_text().splitlines()
    conf.write_text("\n".join([*lines, "SpareCubs=1", ""]))
    reconfigure(sandbox)
    [error] = {
        line.split("error: ")[1] for line in sandbox.log().splitlines() if "SpareCubs" in line
    }
    assert f"{conf}:{len(lines) + 1}" in error
    assert "SpareCubes" in error

    sandbox.restart("slurmctld")
    job = sandbox.sbatch("--tpu-topology=2x4x4", script="true").wait_completed()
    assert not set(job.hosts) & set(running.hosts)
    assert running.state == "RUNNING"


def test_a_site_may_allow_plain_jobs_on_tpu_hosts(sandbox, conf):
    conf.write_text(conf.read_text() + "AllowPlainJobs=yes\n")
    reconfigure(sandbox)
    plain = sandbox.sbatch("--exclude=tpu[0008-0015]").wait_running()
    assert plain.record == {}
    half = sandbox.sbatch("--tpu-topology=2x4x4").wait_running()
    assert half.hosts == sandbox.hosts[8:]
    intruder = sandbox.sbatch("--exclude=tpu[0000-0007]")
    wait_until(lambda: intruder["Reason"] == "Resources", "the plain job to be kept off the slice")


def test_a_generation_of_the_sites_own_runs_jobs(sandbox, conf):
    defined = "Generation=tpu9 Like=tpu7x CoresPerChip=4 MaxChips=64\n"
    conf.write_text(defined + conf.read_text().replace("Generation=tpu7x", "Generation=tpu9"))
    reconfigure(sandbox)
    show = "printenv TPU_ACCELERATOR_TYPE"
    job = sandbox.sbatch("--tpu-type=tpu9-32", script=f"{show}; srun {show}").wait_completed()
    assert job.output.split() == ["tpu9-16", "tpu9-32", "tpu9-32"]
    assert "2x2x2" in sandbox.output("tpuslice", "history", job.id)
    assert "is a tpu9-256" in sandbox.output("tpuslice", "shape", "tpu9-4x4x4")
    too_large = ("--comment=tpu-type=tpu9-4x4x8", "--wrap=true")
    assert "a slice has at most 64" in sandbox.run("sbatch", *too_large, check=False).stderr

    running = sandbox.sbatch("--tpu-topology=2x2x1").wait_running()
    reconfigure(sandbox)
    # Slurm may refuse a step just after a reconfigure, and srun then waits two minutes.
    step = ("srun", "--immediate=2", f"--jobid={running}", *show.split())
    assert wait_until(lambda: sandbox.run(*step, check=False).stdout, "a step") == "tpu9-16\n"
    sandbox.cancel_all()


def test_without_any_good_file_only_tpu_jobs_are_refused(sandbox, conf):
    (sandbox.dir / "state/tpuslice/tpuslice.conf").unlink()
    conf.write_text("Pod=p0 Generation=v9\n")
    sandbox.restart("slurmctld")
    refused = sandbox.run("sbatch", "--tpu-topology=2x2x1", "--wrap=true", check=False)
    assert f"{conf}:1" in refused.stderr
    assert sandbox.output("srun", "-p", "cpu", "echo", "ran") == "ran"
