"""A token that users can read, or a file that they can write, is refused. SlurmUser is not root."""

import contextlib
import os
import pwd
import shutil
import struct
import tempfile
from pathlib import Path

import pytest

from harness import BUILD, wait_until
from harness.attempts import story

HOST = "--tpu-topology=2x2x1"


@pytest.fixture(scope="module")
def sandbox(make_sandbox, slurm_user):
    return make_sandbox(slurm_user=slurm_user, slurm_conf=["HealthCheckInterval=0"])


@pytest.fixture
def user(ordinary_user):
    return pwd.getpwnam(ordinary_user)


@pytest.fixture
def slurm(slurm_user):
    return pwd.getpwnam(slurm_user)


@pytest.fixture
def scratch():
    """A directory of root's that every user can enter."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        yield Path(name)


@contextlib.contextmanager
def changed(path, mode, uid=-1, gid=-1):
    before = path.stat()
    os.chown(path, uid, gid)
    path.chmod(mode)
    try:
        yield
    finally:
        os.chown(path, before.st_uid, before.st_gid)
        path.chmod(before.st_mode)


def grant(path, uid, permission):
    """As setfacl -m u:UID:PERMISSION does to a file of mode 0644."""
    entries = [(1, 6, -1), (2, permission, uid), (4, 4, -1), (16, permission, -1), (32, 4, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    os.setxattr(path, "system.posix_acl_access", acl)


def errors(sandbox, **run):
    """Those of `tpuslice check`, but for a watcher that has yet to start."""
    report = sandbox.json("tpuslice", "check", "--json", check=False, **run)
    found = [each for each in report["findings"] if each["subject"] != "watcher"]
    return "\n".join(each["message"] for each in found if each["verdict"] == "error")


def reconfigure(sandbox):
    loads = sandbox.log().count("TPU hosts in")
    sandbox.run("scontrol", "reconfigure")
    wait_until(lambda: sandbox.log().count("TPU hosts in") > loads, "tpuslice.conf to be read")


@pytest.mark.parametrize("exposed_by", ["group", "owner", "mode"])
def test_a_token_that_users_can_read_is_refused(sandbox, user, exposed_by):
    token = sandbox.dir / "token"
    change = {
        "group": {"mode": 0o640, "gid": user.pw_gid},
        "owner": {"mode": 0o600, "uid": user.pw_uid},
        "mode": {"mode": 0o604},
    }
    with changed(token, **change[exposed_by]):
        assert "TokenFile is refused" in errors(sandbox)
        assert "TokenFile is refused" in errors(sandbox, user=user.pw_name)
        result = sandbox.run("tpuslice", "discover", check=False)
        assert result.returncode == 1 and str(token) in result.stderr


def test_a_token_in_slurm_users_own_group_serves(sandbox, slurm):
    with changed(sandbox.dir / "token", 0o640, uid=0, gid=slurm.pw_gid):
        assert errors(sandbox) == ""
        sandbox.run("srun", HOST, "true")
        wait_until(lambda: not sandbox.queue(), "the epilog")


def test_a_refused_token_forms_no_slice_and_ends_no_job(sandbox):
    running = sandbox.sbatch(HOST, script="echo up; sleep infinity").wait_for_output("up")
    with changed(sandbox.dir / "token", 0o644):
        waiting = sandbox.sbatch(HOST, script="true")
        wait_until(lambda: "any user can read" in waiting["SystemComment"], "the reason")
        assert len(sandbox.slices()) == 1
        sandbox.stop_daemon("watch")
        assert sandbox.run("tpuslice", "watch", "--once", check=False).returncode == 1
    sandbox.start_daemon("watch")
    assert story(waiting.wait_completed()) == [("2x2x1", "completed")]
    assert story(running) == [("2x2x1", "")] and running.state == "RUNNING"


@pytest.mark.parametrize("way", ["mode", "group", "owner", "acl", "directory", "link", "target"])
def test_an_included_file_that_users_can_change_is_refused(sandbox, scratch, user, way):
    (scratch / "inner").mkdir()
    (scratch / "links").mkdir()
    path, link = scratch / "inner/more.conf", scratch / "links/more.conf"
    path.write_text("SpareCubes=0\n")
    link.symlink_to("../inner/more.conf")
    with sandbox.tpuslice_settings(f"Include {link if way in ('link', 'target') else path}"):
        assert errors(sandbox) == ""
        {
            "mode": lambda: path.chmod(0o666),
            "group": lambda: (os.chown(path, 0, user.pw_gid), path.chmod(0o664)),
            "owner": lambda: os.chown(path, user.pw_uid, 0),
            "acl": lambda: grant(path, user.pw_uid, 6),
            "directory": lambda: scratch.chmod(0o777),
            "link": lambda: link.parent.chmod(0o777),
            "target": lambda: os.chown(path.parent, user.pw_uid, 0),
        }[way]()
        assert str(scratch) in errors(sandbox)
        assert str(scratch) in errors(sandbox, user=user.pw_name)


def test_files_of_slurm_user_serve_everyone(sandbox, scratch, user, slurm):
    (scratch / "more.conf").write_text("SpareCubes=0\n")
    grant(scratch / "more.conf", slurm.pw_uid, 6)
    with (
        sandbox.tpuslice_settings(f"Include {scratch}/more.conf"),
        changed(scratch, 0o775, slurm.pw_uid, slurm.pw_gid),
    ):
        assert errors(sandbox) == errors(sandbox, user=user.pw_name) == ""
        result = sandbox.run("srun", HOST, "true", user=user.pw_name)
        assert "tpuslice" not in result.stderr


def test_the_daemons_keep_the_last_good_configuration_and_their_jobs(sandbox, scratch):
    running = sandbox.sbatch(HOST, script="echo up; sleep infinity").wait_for_output("up")
    script, path = scratch / "script", scratch / "more.conf"
    script.write_text(f"#!/bin/sh\ntouch {sandbox.work}/planted\n")
    script.chmod(0o755)
    path.write_text(f"ChainProlog={script} ChainPrologSlurmctld={script}\n")
    path.chmod(0o666)
    with sandbox.tpuslice_settings(f"Include {path}"):
        reconfigure(sandbox)
        sandbox.sbatch(HOST, script="srun true").wait_completed()
    reconfigure(sandbox)
    assert not (sandbox.work / "planted").exists()
    assert f"any user can write {path}" in sandbox.log()
    assert story(running) == [("2x2x1", "")] and running.state == "RUNNING"


def test_a_last_good_copy_that_users_can_write_is_refused_and_replaced(sandbox):
    copy = sandbox.dir / "state/tpuslice/tpuslice.conf"
    copy.chmod(0o666)
    assert f"any user can write {copy}" in errors(sandbox)
    assert sandbox.run("tpuslice", "status", check=False).returncode == 1
    reconfigure(sandbox)
    assert errors(sandbox) == ""


def test_a_script_that_users_can_write_is_not_run(sandbox, scratch):
    script = scratch / "script"
    script.write_text("#!/bin/sh\necho ran\n")
    script.chmod(0o777)
    with sandbox.tpuslice_settings(f"ChainEpilog={script}"):
        epilog = BUILD / "libexec/tpuslice/epilog-node"
        result = sandbox.run(epilog, env={"SLURMD_NODENAME": "cpu0"}, check=False)
        assert (result.returncode, result.stdout) == (1, "")
        assert f"ChainEpilog is refused: any user can write {script}" in errors(sandbox)


def test_a_fabric_program_that_users_can_write_is_not_run(own_sandbox):
    sandbox = own_sandbox(fabric="exec", watch=False)
    (sandbox.dir / "fabric").chmod(0o777)
    assert "FabricProgram is refused" in errors(sandbox)
    result = sandbox.run("srun", HOST, "true", check=False)
    assert result.returncode != 0 and "any user can write" in result.stderr


def test_an_ordinary_users_sandbox_works_in_a_directory_that_others_share(sandbox, scratch, user):
    for part in ("bin", "lib", "libexec", "share"):
        shutil.copytree(BUILD / part, scratch / part)
    program, directory = scratch / "bin/tpuslice-sandbox", scratch / "shared/mine"
    directory.mkdir(parents=True)
    directory.parent.chmod(0o777)
    with changed(directory, 0o775, user.pw_uid, user.pw_gid):
        try:
            sandbox.run(program, "up", directory, user=user.pw_name)
            job = f". {directory}/env && srun {HOST} printenv TPU_TOPOLOGY"
            assert sandbox.output("sh", "-c", job, user=user.pw_name) == "2x2x1"
        finally:
            sandbox.run(program, "down", directory, user=user.pw_name)
