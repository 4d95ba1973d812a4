"""The main job, on 128 hosts."""

import pytest

CUBES = 9
SHOW = "srun sh -c 'echo $SLURMD_NODENAME $TPU_WORKER_ID $TPU_TOPOLOGY $TPU_HOST_BOUNDS'"


@pytest.fixture(scope="module")
def sandbox(make_sandbox):
    return make_sandbox(cubes=CUBES)


def test_8x8x8_runs_on_a_formed_slice_around_a_broken_cube(sandbox):
    sandbox.drain("tpu0051")
    small = sandbox.sbatch("--tpu-topology=2x4x4").wait_running()
    job = sandbox.sbatch("--tpu-topology=8x8x8", script=f"{SHOW}; echo done; sleep infinity")
    job.wait_for_output("done")

    hosts = sandbox.hosts[:48] + sandbox.hosts[64:]
    assert sorted(job.output.splitlines()[:-1]) == [
        f"{host} {worker} 8x8x8 4,4,8" for worker, host in enumerate(hosts)
    ]
    assert small.hosts == sandbox.hosts[56:64]
    assert sorted((s["topology"], s["state"], sorted(s["hosts"])) for s in sandbox.slices()) == [
        ("2x4x4", "ACTIVE", small.hosts),
        ("8x8x8", "ACTIVE", hosts),
    ]


def test_shapes_with_the_same_host_count_stay_different(sandbox):
    for shape, bounds in ("4x4x32", "2,2,32"), ("4x8x16", "2,4,16"), ("8x8x8", "4,4,8"):
        job = sandbox.sbatch(f"--tpu-topology={shape}", script=f"{SHOW}; sleep infinity")
        job.wait_for_output(f" {shape} {bounds}\n", count=128)
        assert [formed["topology"] for formed in sandbox.slices()] == [shape]
        job.cancel()
