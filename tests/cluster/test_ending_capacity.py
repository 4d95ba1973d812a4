"""Cubes with an end time, announced maintenance or Spot hosts."""

from datetime import UTC, datetime, timedelta

import pytest

from harness import wait_until


@pytest.fixture(scope="module")
def sandbox(make_sandbox):
    end = (datetime.now(UTC) + timedelta(hours=3)).strftime("%Y-%m-%dT%H:%MZ")
    cubes = [
        "Cube=c0 Pod=p0 Nodes=tpu[0000-0015] Spot=yes",
        f"Cube=c1 Pod=p0 Nodes=tpu[0016-0031] EndTime={end}",
    ]
    return make_sandbox(cubes=3, tpuslice_conf=[*cubes, "SurveyInterval=1"])


def start(sandbox, hours):
    return sandbox.sbatch("--tpu-topology=4x4x4", f"--time={hours}:00:00").wait_running()[
        "NodeList"
    ]


def test_a_job_starts_only_where_it_can_finish_and_on_spot_last(sandbox):
    assert [start(sandbox, 4), start(sandbox, 4)] == ["tpu[0032-0047]", "tpu[0000-0015]"]
    too_long = sandbox.sbatch("--tpu-topology=4x4x4", "--time=4:00:00")
    wait_until(lambda: "c1 goes out of service at" in too_long["SystemComment"], "the reason")
    assert start(sandbox, 2) == "tpu[0016-0031]"


def test_maintenance_that_the_fabric_announces_counts_too(sandbox):
    sandbox.emulator.request(
        "POST", "/emulator/hosts/tpu0040", {"state": "maintenance", "seconds": 36000}
    )
    wait_until(lambda: "end_time" in sandbox.node("tpu0040").get("Extra", ""), "the announcement")
    assert [start(sandbox, 12), start(sandbox, 8)] == ["tpu[0000-0015]", "tpu[0032-0047]"]


def test_an_end_time_leaves_room_for_forming(sandbox):
    job = sandbox.sbatch("--tpu-topology=2x2x1", "--nodelist=tpu0016", "--time=2:54:00")
    wait_until(lambda: "c1 goes out of service at" in job["SystemComment"], "the reason")
