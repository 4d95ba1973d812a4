"""A backup slurmctld, on what looks like another machine, takes over from one that dies."""

import os
import subprocess

import pytest

from harness import wait_until
from harness.attempts import script, story, wait_for_tasks
from tpuslice_sandbox.daemons import Daemon

ADDRESS = "127.0.0.2"
# Its own name, and its own shared memory: the primary's journal is out of its reach.
ELSEWHERE = """hostname backup && mount --bind "$0" /etc/hosts && mount -t tmpfs none /dev/shm &&
    exec "$1" -D"""


def start_backup(sandbox):
    conf, daemons = sandbox.dir / "slurm.conf", sandbox.control.daemons
    primary = daemons.recorded("slurmctld")
    own_conf, hosts = sandbox.dir / "backup.conf", sandbox.dir / "backup.hosts"
    hosts.write_text(f"127.0.0.1 localhost\n{ADDRESS} backup\n")
    own_conf.write_text(conf.read_text().replace("/slurmctld.", "/backup."))
    argv = ["unshare", "--uts", "--mount", "sh", "-c", ELSEWHERE, str(hosts), primary.argv[0]]
    environment = {**primary.env, "SLURM_CONF": str(own_conf)}
    daemons.start(Daemon("backup", argv, environment, writes_own_log=True))
    wait_until(lambda: sandbox.output("scontrol", "ping").count("is UP") == 2, "the backup")


def test_jobs_that_form_and_recover_run_once_after_a_takeover(own_sandbox):
    probe = subprocess.run(["unshare", "--uts", "--mount", "true"], check=False)
    if os.getuid() or probe.returncode:
        pytest.skip("needs root, for the namespaces of the backup")
    sandbox = own_sandbox(tpuslice_conf=["Probation=0"])
    conf = sandbox.dir / "slurm.conf"
    if "NoCtldInAddrAny" not in conf.read_text():
        pytest.skip("slurmctld binds every address here, which leaves none for the backup")
    with conf.open("a") as lines:
        lines.write(f"SlurmctldHost=backup({ADDRESS})\nSlurmctldTimeout=5\n")
    for daemon in ("slurmctld", *sandbox.hosts[:4], "watch"):
        sandbox.restart(daemon)
    start_backup(sandbox)
    sandbox.drain(",".join(sandbox.hosts[4:]))

    recovering = sandbox.sbatch("--tpu-topology=2x2x2", script=script(then="srun true"))
    broken = wait_for_tasks(recovering)[1]
    sandbox.emulator.add_fault(kind="hold", body='"ACTIVATE"')
    forming = sandbox.sbatch("--tpu-topology=2x2x2", script="echo ran; srun true; sleep infinity")
    wait_until(lambda: "ACTIVATING" in [each["state"] for each in sandbox.slices()], "forming")
    sandbox.fail(broken)
    wait_until(lambda: recovering.record.get("recovery", {}).get("phase") == "waiting", "a requeue")
    sandbox.control.wait_for_saved_state()
    sandbox.control.daemons.kill_with_descendants("slurmctld")
    wait_until(lambda: "Running as primary" in sandbox.log("backup"), "the takeover")
    sandbox.emulator.clear_faults()
    sandbox.repair(broken)

    assert story(recovering.wait_completed()) == [("2x2x2", "hardware"), ("2x2x2", "completed")]
    assert recovering.output.count("attempt 1 on") == 1
    assert story(forming.wait_for_output("ran")) == [("2x2x2", "")]
    assert forming.output == "ran\n"
    wait_until(lambda: [each["hosts"] for each in sandbox.slices()] == [forming.hosts], "deforming")
    assert sandbox.emulator.events()["violations"] == []
