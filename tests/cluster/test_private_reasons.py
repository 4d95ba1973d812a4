"""What a pending job's SystemComment tells of others under PrivateData."""

import pytest

from harness import wait_until


@pytest.mark.parametrize(
    ("private", "reason"),
    [
        ("jobs", "needs 1 whole cube in p0, 0 free; other work holds c0; 2x4x4 would start now"),
        ("nodes", "needs 1 slice of 4x4x4; 2x4x4 would start now"),
    ],
)
def test_a_reason_keeps_what_is_private(own_sandbox, ordinary_user, private, reason):
    sandbox = own_sandbox(slurm_conf=[f"PrivateData={private}"])
    for minutes in (30, 90):
        sandbox.sbatch("--tpu-topology=2x2x2", f"--time={minutes}").wait_running()
    job = sandbox.sbatch("--tpu-topology=4x4x4", user=ordinary_user)
    assert wait_until(lambda: job["SystemComment"], "its reason") == reason
