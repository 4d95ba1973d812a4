"""Jobs and recovery on fixed slices and on a site's program, in one cluster of mixed pods."""

import pytest

STATIC, EXEC = "--tpu-type=v5p", "--tpu-type=tpu7x"
REPORT = 'echo "granted $TPU_TOPOLOGY after ${TPUSLICE_RESTART_REASON:-no fault}"; sleep infinity'


@pytest.fixture(scope="module")
def sandbox(make_sandbox):
    return make_sandbox(
        pods=2,
        cubes=2,
        fabric="static,exec",
        generation="v5p,tpu7x",
        fixed_slices="4x4x4,2x4x4,2x2x4",
        tpuslice_conf=["FallbackAfter=0", "Probation=0", "SurveyInterval=1"],
    )


@pytest.mark.parametrize(
    ("generation", "topology", "first", "count"),
    [(STATIC, "4x4x4", 0, 16), (STATIC, "2x4x4", 16, 8), (EXEC, "4x4x8", 32, 32)],
)
def test_a_job_runs_a_worker_on_each_host(sandbox, generation, topology, first, count):
    script = "echo $TPU_WORKER_ID $SLURMD_NODENAME $TPU_TOPOLOGY"
    output = sandbox.output("srun", generation, f"--tpu-topology={topology}", "sh", "-c", script)
    assert sorted(output.splitlines()) == sorted(
        f"{worker} {sandbox.hosts[first + worker]} {topology}" for worker in range(count)
    )


def test_only_the_program_forms_a_slice(sandbox):
    fixed, formed = (
        sandbox.sbatch(kind, "--tpu-topology=2x2x4", script=REPORT) for kind in (STATIC, EXEC)
    )
    for job in (fixed, formed):
        job.wait_for_output("granted")
    assert [(each["state"], each["hosts"]) for each in sandbox.slices()] == [
        ("ACTIVE", formed.hosts)
    ]


def test_a_shape_that_no_fixed_slice_has_is_refused(sandbox):
    result = sandbox.run("srun", STATIC, "--tpu-topology=2x2x2", "true", check=False)
    assert result.returncode != 0
    assert "2x2x2" in result.stderr


@pytest.mark.parametrize("mishap", ["fail", "kill"])
def test_jobs_move_off_a_broken_host(sandbox, mishap):
    jobs = [
        sandbox.sbatch(kind, "--tpu-topology=2x2x4", "--open-mode=append", script=REPORT)
        for kind in (STATIC, EXEC)
    ]
    for job in jobs:
        job.wait_for_output("granted 2x2x4 after no fault")
    broken = {job.hosts[1]: job for job in jobs}
    for host in broken:
        getattr(sandbox, mishap)(host)

    for host, job in broken.items():
        job.wait_for_output("granted 2x2x4", 2)
        assert host in job.output.rpartition("granted")[2]
        assert host not in job.hosts
        assert sandbox.node(host)["Reason"].startswith("tpuslice:")


def test_a_job_falls_back_to_a_smaller_fixed_slice(sandbox):
    job = sandbox.sbatch(STATIC, "--tpu-topology=4x4x4", "--tpu-fallback=auto", script=REPORT)
    job.wait_for_output("granted 4x4x4")
    sandbox.fail("tpu0005")
    job.wait_for_output("granted 2x4x4")
    assert job.hosts == sandbox.hosts[16:24]
