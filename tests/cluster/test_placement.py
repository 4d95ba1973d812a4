"""Which hosts a job gets, judged by the emulator's own view of what was formed."""

import pytest

from harness import wait_until

HOSTS = {"2x2x1": 1, "2x2x2": 2, "2x2x4": 4, "2x4x4": 8, "4x4x4": 16, "4x4x12": 48}


@pytest.fixture(scope="module")
def sandbox(make_sandbox):
    return make_sandbox(cubes=4)


def start(sandbox, shape, *options):
    script = "echo started; sleep infinity"
    job = sandbox.sbatch(f"--tpu-topology={shape}", *options, script=script)
    return job.wait_for_output("started")


def formed(sandbox):
    return sorted((s["topology"], s["state"], sorted(s["hosts"])) for s in sandbox.slices())


def cubes_of(job):
    return sorted({int(host.removeprefix("tpu")) // 16 for host in job.hosts})


@pytest.mark.parametrize(
    "shape",
    [pytest.param(s, marks=[pytest.mark.smoke] * (s in ("2x2x2", "4x4x12"))) for s in HOSTS],
)
def test_each_shape_runs_one_task_per_host_on_its_own_slice(sandbox, shape):
    script = "srun printenv TPU_WORKER_ID; echo done; sleep infinity"
    job = sandbox.sbatch(f"--tpu-topology={shape}", script=script).wait_for_output("done")
    assert sorted(map(int, job.output.split()[:-1])) == list(range(HOSTS[shape]))
    assert formed(sandbox) == [(shape, "ACTIVE", job.hosts)]
    assert job["NumCPUs"] == str(8 * HOSTS[shape])


def test_mixed_shapes_share_one_cube(sandbox):
    shapes = ["2x2x1", "2x2x4", "2x2x2", "2x4x4", "2x2x1"]
    jobs = [start(sandbox, shape) for shape in shapes]
    assert sorted(host for job in jobs for host in job.hosts) == sandbox.hosts[:16]
    assert formed(sandbox) == sorted(
        (shape, "ACTIVE", job.hosts) for shape, job in zip(shapes, jobs, strict=True)
    )


def test_sub_slices_fill_a_cube_with_a_drained_host_first(sandbox):
    sandbox.drain("tpu0037")
    jobs = [start(sandbox, shape) for shape in ("2x4x4", "2x2x4", "2x2x2", "2x2x1")]
    assert [job["NodeList"] for job in jobs] == [
        "tpu[0040-0047]",
        "tpu[0032-0035]",
        "tpu[0038-0039]",
        "tpu0036",
    ]
    assert cubes_of(start(sandbox, "4x4x12")) == [0, 1, 3]


def test_a_super_slice_joins_the_cubes_around_broken_ones(sandbox):
    sandbox.drain("tpu0001,tpu0047")
    job = start(sandbox, "4x4x8")
    assert cubes_of(job) == [1, 3]
    assert formed(sandbox) == [("4x4x8", "ACTIVE", job.hosts)]


def test_a_request_that_only_has_to_wait_is_queued(sandbox):
    sandbox.drain("tpu0000,tpu0016,tpu0032,tpu0048")
    job = sandbox.sbatch("--tpu-topology=4x4x4", script="true")
    wait_until(lambda: job["Reason"] != "None", "the scheduler to have tried it")
    assert job.state == "PENDING"
    assert job["Priority"] != "0"
    sandbox.resume("tpu0032")
    assert cubes_of(job.wait_completed()) == [2]


def test_nodelist_and_exclude_choose_among_legal_slices(sandbox):
    assert start(sandbox, "2x2x4", "--nodelist=tpu0022")["NodeList"] == "tpu[0020-0023]"
    assert cubes_of(start(sandbox, "4x4x4", "--exclude=tpu0003,tpu0040")) == [3]


def test_a_node_count_alone_gets_its_default_shape(sandbox):
    assert sandbox.output("srun", "-N4", "printenv", "TPU_TOPOLOGY").split() == ["2x2x4"] * 4


@pytest.mark.smoke
def test_cpu_jobs_share_a_node_as_under_cons_tres(sandbox):
    jobs = [sandbox.sbatch("-p", "cpu", "-w", "cpu0", "-c", "4") for _ in range(3)]
    for job in jobs[:2]:
        assert job.wait_running()["NumCPUs"] == "4"
        assert job.record == {}
    assert jobs[2].state == "PENDING"
    assert sandbox.slices() == []


def test_a_job_with_no_request_never_lands_on_a_tpu_host(sandbox):
    blocker = sandbox.sbatch("-p", "cpu", "-N2", "--exclusive").wait_running()
    job = sandbox.sbatch("-p", "tpu,cpu", script="true")
    wait_until(lambda: job["Reason"] != "None", "the scheduler to have tried it")
    blocker.cancel()
    assert job.wait_completed().hosts[0].startswith("cpu")
