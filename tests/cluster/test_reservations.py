"""Slurm's reservations: which hosts they get and keep, and what they leave to others."""

import getpass

import pytest

from harness import wait_until
from harness.attempts import script, story, wait_for_tasks
from harness.scontrol import parse_fields


@pytest.fixture(scope="module")
def sandbox(make_sandbox):
    return make_sandbox(cubes=3, tpuslice_conf=["Probation=0", "SpareCubes=1", "SurveyInterval=1"])


@pytest.fixture
def reserve(sandbox):
    def reserve(*settings):
        common = ("StartTime=now", "Duration=60", f"Users={getpass.getuser()}")
        sandbox.run("scontrol", "create", "Reservation=team", *common, *settings)
        return reserved(sandbox)

    yield reserve
    sandbox.cancel_all()
    sandbox.run("scontrol", "delete", "Reservation=team", check=False)


def reserved(sandbox):
    return parse_fields(sandbox.output("scontrol", "show", "reservation", "team"))["Nodes"]


@pytest.mark.parametrize(
    ("count", "shape", "hosts"),
    [(16, "4x4x4", "tpu[0016-0031]"), (20, "2x2x4", "tpu[0004-0007,0016-0031]")],
)
def test_a_reservation_by_count_gets_whole_cubes(sandbox, reserve, count, shape, hosts):
    sandbox.sbatch("--tpu-topology=2x2x1", "--nodelist=tpu0000").wait_running()
    assert reserve(f"NodeCnt={count}") == hosts
    sandbox.sbatch(f"--tpu-topology={shape}", "--reservation=team").wait_running()


def test_a_reservation_keeps_its_cube_through_a_fault(sandbox, reserve):
    hosts = reserve("NodeCnt=16")
    job = sandbox.sbatch("--tpu-topology=4x4x4", "--reservation=team", script=script())
    broken = wait_for_tasks(job)[3]
    sandbox.fail(broken)
    wait_until(lambda: job.record.get("recovery", {}).get("phase") == "waiting", "the requeue")
    sandbox.run("scontrol", "reconfigure")  # Slurm then looks for hosts to swap
    assert reserved(sandbox) == hosts
    sandbox.repair(broken)
    assert story(job.wait_completed()) == [("4x4x4", "hardware"), ("4x4x4", "completed")]


def test_a_refusal_names_the_reservation_and_the_cure(sandbox, reserve):
    reserve("Nodes=tpu[0001-0016]")
    options = ("sbatch", "--reservation=team", "--wrap=true")
    refusal = sandbox.run(*options, "--tpu-topology=4x4x4", check=False).stderr
    assert "reservation team has too few whole cubes" in refusal and "Nodes=" in refusal
    sandbox.run(*options, "--tpu-topology=2x4x4")


@pytest.mark.parametrize("hosts", ["tpu[0000-0015]", "tpu[0032-0047]"])
def test_the_spare_cube_is_taken_once_and_not_from_a_reservation(sandbox, reserve, hosts):
    reserve(f"Nodes={hosts}")
    # Slurm marks the hosts every five seconds.
    wait_until(
        lambda: (
            [host for host, state in sandbox.node_states().items() if state == "reserved"]
            == sandbox.expand(hosts)
        ),
        "the reservation to show",
    )
    sandbox.sbatch("--tpu-topology=4x4x4").wait_running()
    waiting = sandbox.sbatch("--tpu-topology=4x4x4")
    wait_until(lambda: waiting["Reason"] != "None", "Slurm to try it")
    sandbox.sbatch("--tpu-topology=4x4x4", "--reservation=team").wait_running()
    assert waiting.state == "PENDING"
    assert "spare" in sandbox.output("tpuslice", "why", waiting)


def test_a_job_that_recovers_when_its_reservation_ends_keeps_no_hosts(sandbox, reserve):
    reserve("Nodes=tpu[0000-0031]")
    job = sandbox.sbatch("--tpu-topology=4x4x8", "--reservation=team", "--time=5", script=script())
    sandbox.fail(wait_for_tasks(job)[-1])
    wait_until(lambda: job.record.get("recovery", {}).get("phase") == "waiting", "the requeue")
    sandbox.run("scontrol", "update", "Reservation=team", "EndTime=now+2")
    sandbox.sbatch("--tpu-topology=4x4x4").wait_running()
    assert job.state == "RESV_DEL_HOLD"
