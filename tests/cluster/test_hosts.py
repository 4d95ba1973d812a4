"""The node prolog, the node epilog and the health check, on synthetic hosts."""

import contextlib
import fcntl
import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from harness import BUILD, wait_until
from tpuslice_sandbox.synthetic_hosts import MACHINES, write_devices, write_sysfs

HOST = "tpu0000"
ON_HOST = ("--tpu-topology=2x2x1", f"--nodelist={HOST}")
PREFIX = "tpuslice: host check: "
SCRIPTS = {
    "prolog-node": "ChainProlog",
    "epilog-node": "ChainEpilog",
    "health-check": "ChainHealthCheck",
}


@pytest.fixture(scope="module")
def sandbox(make_sandbox):
    """The tests run the health check themselves."""
    return make_sandbox(
        watch=False,
        slurm_conf=["HealthCheckInterval=0"],
        tpuslice_conf=["ChipReleaseTimeout=600"],
    )


@pytest.fixture
def root(sandbox):
    """Of HOST, with a `sys` of its own for this test."""
    path = sandbox.dir / "hosts" / HOST
    shared = (path / "sys").resolve()
    (path / "sys").unlink()
    shutil.copytree(shared, path / "sys", symlinks=True)
    yield path
    shutil.rmtree(path / "sys")
    (path / "sys").symlink_to(shared)
    (path / "dev/vfio/vfio").unlink(missing_ok=True)
    write_devices(path / "dev", MACHINES["tpu7x"])


def run_script(sandbox, name, host=HOST, **env):
    script = BUILD / "libexec/tpuslice" / name
    return sandbox.run(script, env={"SLURMD_NODENAME": host, **env}, check=False)


def reason(sandbox):
    """Of a drain. Slurm 24.11 shows the old reason until a resumed host has answered."""
    return sandbox.output("sinfo", "--noheader", f"--nodes={HOST}", "--states=DRAIN", "--format=%E")


@contextlib.contextmanager
def holder_of(path):
    """A process outside any job that keeps the file open."""
    with path.open() as file:
        process = subprocess.Popen(["sleep", "infinity"], stdin=file)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@pytest.mark.parametrize("generation", MACHINES)
def test_each_generation_is_told_from_the_others(sandbox, tmp_path, generation):
    write_sysfs(tmp_path / "sys", MACHINES[generation], range(8))
    write_devices(tmp_path / "dev", MACHINES[generation])

    def check_as(expected):
        shape = "2x2x1" if expected in ("tpu7x", "v5p", "v4") else "2x2"
        (tmp_path / "conf").write_text(
            f"Fabric=static SysfsRoot={tmp_path} DeviceRoot={tmp_path}/dev\n"
            f"LibtpuLockFile={tmp_path}/lock\nPod=p Generation={expected}\n"
            f"Slice=s Pod=p Topology={shape} Nodes={HOST}\n"
        )
        return run_script(sandbox, "prolog-node", TPUSLICE_CONF=str(tmp_path / "conf"))

    passed = check_as(generation)
    assert (passed.returncode, passed.stderr) == (0, "")
    other = "v5p" if generation == "tpu7x" else "tpu7x"
    assert check_as(other).returncode == 1
    assert reason(sandbox) == f"{PREFIX}the PCI bus has 0 {other} chips, not 4"


def test_chips_without_a_driver_are_reported_before_a_job_lands(sandbox, root):
    driver = root / "sys/bus/pci/devices/0000:00:06.1/driver"
    target = driver.readlink()
    driver.unlink()
    run_script(sandbox, "health-check")
    assert reason(sandbox) == f"{PREFIX}the chip at 0000:00:06.1 has no driver bound"

    driver.symlink_to(target)
    (root / "dev/vfio/10").unlink()
    run_script(sandbox, "health-check")
    assert "the chip at 0000:00:06.0 has no device file" in reason(sandbox)

    (root / "dev/vfio/10").touch()
    run_script(sandbox, "health-check")
    assert reason(sandbox) == ""


def test_an_admins_drain_is_left_alone(sandbox, root):
    sandbox.drain(HOST, "new fan")
    run_script(sandbox, "health-check")
    (root / "dev/vfio/8").unlink()
    assert run_script(sandbox, "health-check").returncode == 1
    assert reason(sandbox) == "new fan"


@pytest.mark.smoke
def test_the_prolog_keeps_a_job_off_a_host_that_lost_a_chip(sandbox, root):
    for function in (root / "sys/bus/pci/devices").glob("0000:00:07.*"):
        shutil.rmtree(function)
    result = sandbox.run("srun", *ON_HOST, "echo", "ran", check=False)
    assert result.returncode != 0
    assert result.stdout == ""
    assert reason(sandbox).startswith(f"{PREFIX}the PCI bus has 3 tpu7x chips, not 4")


def test_a_killed_jobs_lock_file_does_not_stop_the_next_user(sandbox, root, ordinary_user):
    lock = root / "tmp/libtpu_lockfile"
    take_lock = (
        f"import os; os.lockf(os.open('{lock}', os.O_CREAT | os.O_RDWR, 0o600), os.F_TLOCK, 0)"
    )
    killed = sandbox.run(
        "srun", *ON_HOST, sys.executable, "-c", f"{take_lock}; os.kill(os.getpid(), 9)", check=False
    )
    assert "Killed" in killed.stderr
    sandbox.run("srun", *ON_HOST, sys.executable, "-c", take_lock, user=ordinary_user)
    wait_until(lambda: not lock.exists(), "the epilog to remove the lock file")


def test_only_the_lock_files_name_is_ever_removed(sandbox, root, tmp_path):
    lock, precious = root / "tmp/libtpu_lockfile", tmp_path / "precious"
    precious.write_text("kept")
    for plant in [
        lambda: lock.symlink_to(precious),
        lambda: lock.symlink_to(tmp_path),
        lambda: os.mkfifo(lock),
        lambda: (lock / "inner").mkdir(parents=True),
    ]:
        plant()
        assert run_script(sandbox, "epilog-node").returncode == 0
        assert not os.path.lexists(lock)
        assert precious.read_text() == "kept"


def test_a_lock_that_is_held_is_not_removed(sandbox, root):
    lock = root / "tmp/libtpu_lockfile"
    with lock.open("w") as file, sandbox.tpuslice_settings("ChipReleaseTimeout=0"):
        fcntl.lockf(file, fcntl.LOCK_EX)
        assert run_script(sandbox, "epilog-node").returncode == 1
    assert lock.exists()
    assert f"process {os.getpid()} " in reason(sandbox)


def test_the_next_job_waits_for_a_chip_that_is_slow_to_close(sandbox, root):
    first = sandbox.sbatch(*ON_HOST, script="echo up; sleep infinity").wait_for_output("up")
    with holder_of(root / "dev/vfio/9"):
        second = sandbox.sbatch(*ON_HOST, script="true")
        first.cancel()
        # A whole job comes and goes elsewhere in the meantime.
        sandbox.run("srun", "--tpu-topology=2x2x1", f"--exclude={HOST}", "true")
        assert (sandbox.node_states()[HOST], second.state) == ("completing", "PENDING")
    second.wait_completed()


def test_a_chip_that_stays_open_drains_the_host_naming_the_holder(sandbox, root):
    job = sandbox.sbatch(*ON_HOST, script="echo up; sleep infinity").wait_for_output("up")
    chip = root / "dev/vfio/9"
    with holder_of(chip) as holder, sandbox.tpuslice_settings("ChipReleaseTimeout=1"):
        job.cancel()
        wait_until(lambda: sandbox.node_states()[HOST] == "drained", "the drain")
        run_script(sandbox, "health-check")
        blamed = f"process {holder.pid} (sleep, uid {os.getuid()}) holds {chip} after 1 s"
        assert reason(sandbox).startswith(PREFIX + blamed)
    run_script(sandbox, "health-check")
    assert reason(sandbox) == ""


def test_a_job_without_a_slice_is_not_blamed_for_its_neighbours_chips(sandbox, root):
    job = sandbox.sbatch("--partition=cpu")
    with holder_of(root / "dev/vfio/9"), sandbox.tpuslice_settings("AllowPlainJobs=yes"):
        assert run_script(sandbox, "epilog-node", SLURM_JOB_ID=job.id).returncode == 0
    assert reason(sandbox) == ""


@pytest.mark.parametrize("script", SCRIPTS)
def test_the_sites_own_script_still_runs_on_every_node(sandbox, tmp_path, script):
    own = tmp_path / "own"
    own.write_text('#!/bin/sh\necho "own on $SLURMD_NODENAME"\nexit 3\n')
    own.chmod(0o755)
    with sandbox.tpuslice_settings(f"{SCRIPTS[script]}={own}"):
        for host in (HOST, "cpu0"):
            result = run_script(sandbox, script, host)
            assert (result.returncode, result.stdout) == (3, f"own on {host}\n")


def test_a_bad_configuration_drains_nothing(sandbox):
    with sandbox.tpuslice_settings("NoSuchKey=1"):
        result = sandbox.run("srun", *ON_HOST, "echo", "ran")
        wait_until(lambda: sandbox.node_states()[HOST] == "idle", "the epilog")
    assert result.stdout == "ran\n"
    assert "unknown key NoSuchKey" in result.stderr


def test_a_task_and_check_name_a_chip_that_users_cannot_open(sandbox, root, ordinary_user):
    chip = root / "dev/vfio/9"
    assert sandbox.run("srun", "-Q", *ON_HOST, "true", user=ordinary_user).stderr == ""
    chip.chmod(0o600)
    warned = sandbox.run("srun", *ON_HOST, "--ntasks=4", "true", user=ordinary_user)
    assert warned.stderr.count(f"tpuslice: warning: you cannot open {chip}") == 1
    checked = sandbox.run("srun", *ON_HOST, "tpuslice", "check", check=False)
    assert re.search(f"error +runtime.* users cannot open {chip}.*udev", checked.stdout)
    with sandbox.tpuslice_settings("CheckHosts=no"):
        assert sandbox.run("srun", "-Q", *ON_HOST, "true", user=ordinary_user).stderr == ""


def test_check_says_what_to_set_for_locked_memory_and_huge_pages(sandbox, root):
    def findings():
        check = ("sh", "-c", "ulimit -l 64; tpuslice check --json")
        report = json.loads(sandbox.output(*check, env={"SLURMD_NODENAME": HOST}, check=False))
        return {f["verdict"]: f["message"] for f in report["findings"] if f["subject"] == "runtime"}

    huge_pages = root / "sys/kernel/mm/transparent_hugepage/enabled"
    huge_pages.parent.mkdir(parents=True)
    huge_pages.write_text("always [madvise] never\n")
    assert list(findings()) == ["ok"]
    # A character device stands for real VFIO.
    (root / "dev/vfio/vfio").symlink_to("/dev/null")
    found = findings()
    assert "only 64 KiB" in found["error"] and "LimitMEMLOCK=infinity" in found["error"]
    assert "write always to" in found["warning"]
    huge_pages.write_text("[always] madvise never\n")
    assert list(findings()) == ["error"]
