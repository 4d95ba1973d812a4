"""Slurm's power saving, which stops idle hosts' VMs and starts them for a job."""

import time

import pytest

from harness import wait_until
from harness.attempts import event_log, out_of_service, story
from tpuslice_sandbox.control import BOOT_SECONDS

# The test starts and stops the VMs itself, so that it decides how long they take.
POWER_SAVING = [
    "SuspendProgram=/bin/true",
    "ResumeProgram=/bin/true",
    "SuspendTime=3600",
    "SuspendTimeout=1",
    "ResumeTimeout=600",
    "SlurmctldParameters=power_save_interval=1,power_save_min_interval=1",
]


@pytest.fixture(scope="module")
def sandbox(make_sandbox):
    return make_sandbox(slurm_conf=POWER_SAVING, tpuslice_conf=["Probation=0", "SurveyInterval=1"])


def wait_for_flag(sandbox, hosts, flag):
    wait_until(lambda: all(flag in sandbox.node(host)["State"] for host in hosts), flag)


def wait_for_power_up(sandbox, hosts):
    """Slurm ignores a boot that it dates before its own request."""
    wait_for_flag(sandbox, hosts, "POWERING_UP")
    time.sleep(BOOT_SECONDS)


def power_down(sandbox, hosts):
    sandbox.run("scontrol", "update", f"NodeName={','.join(hosts)}", "State=POWER_DOWN")
    wait_for_flag(sandbox, hosts, "POWERED_DOWN")
    for host in hosts:
        sandbox.control.kill(host)


def test_a_job_waits_for_a_stopped_cube_and_drains_nothing(sandbox):
    power_down(sandbox, sandbox.hosts)
    job = sandbox.sbatch("--tpu-topology=4x4x4", script="srun true")
    wait_for_power_up(sandbox, sandbox.hosts)
    for host in sandbox.hosts[:-1]:
        sandbox.repair(host)
    wait_until(lambda: list(sandbox.node_states().values()).count("allocated") == 15, "the hosts")
    assert (job.state, sandbox.slices()) == ("CONFIGURING", [])

    sandbox.repair(sandbox.hosts[-1])
    assert story(job.wait_completed()) == [("4x4x4", "completed")]
    assert out_of_service(sandbox) == set() and "drained" not in event_log(sandbox)


def test_a_host_that_was_stopped_while_drained_is_tried_again(sandbox):
    sandbox.fail("tpu0001")
    wait_until(lambda: "tpu0001" in out_of_service(sandbox), "the drain")
    power_down(sandbox, ["tpu0001"])
    job = sandbox.sbatch("--tpu-topology=2x2x1", "--nodelist=tpu0001", script="true")
    wait_for_power_up(sandbox, ["tpu0001"])
    sandbox.repair("tpu0001")
    assert story(job.wait_completed()) == [("2x2x1", "completed")]


def test_hosts_that_are_powered_down_come_last_and_are_woken(own_sandbox):
    sandbox = own_sandbox(cubes=2, watch=False, slurm_conf=POWER_SAVING)
    power_down(sandbox, sandbox.hosts[:16])
    assert sandbox.sbatch("--tpu-topology=4x4x4").wait_running()["NodeList"] == "tpu[0016-0031]"

    job = sandbox.sbatch("--tpu-topology=2x2x2", script="srun printenv TPU_WORKER_ID")
    wait_for_power_up(sandbox, sandbox.hosts[:2])
    woken = [host for host, state in sandbox.node_states().items() if state.endswith("#")]
    assert woken == sandbox.hosts[:2]
    for host in woken:
        sandbox.repair(host)
    assert sorted(job.wait_completed().output.split()) == ["0", "1"]


def test_cloud_nodes_run_a_slice(own_sandbox):
    sandbox = own_sandbox(slurm_conf=POWER_SAVING)
    conf = sandbox.dir / "slurm.conf"
    sandbox.stop_daemon("slurmctld")
    for host in sandbox.hosts:
        sandbox.control.kill(host)
    conf.write_text(conf.read_text().replace("NodeHostname", "State=CLOUD NodeHostname", 1))
    for saved in (sandbox.dir / "state").glob("node_state*"):
        saved.unlink()
    sandbox.start_daemon("slurmctld")
    job = sandbox.sbatch("--tpu-topology=2x2x2", script="srun true").wait_for("CONFIGURING")
    hosts = job.hosts
    wait_until(lambda: list(sandbox.node_states().values()).count("allocated#") == 2, "the start")
    time.sleep(BOOT_SECONDS)
    for host in hosts:
        sandbox.repair(host)
    assert story(job.wait_completed()) == [("2x2x2", "completed")]
    assert "drained" not in event_log(sandbox)
