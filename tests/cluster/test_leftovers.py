"""What a job leaves on a host is kept for its owner, and from the next user."""

import os
import pwd
import shutil

import pytest

from harness import wait_until

HOST = "tpu0000"
ON_HOST = ("srun", "--tpu-topology=2x2x1", f"--nodelist={HOST}")
NEXT_USER = "sys"


@pytest.fixture(scope="module")
def sandbox(make_sandbox):
    return make_sandbox(watch=False)


@pytest.fixture
def tmp(sandbox):
    """Of HOST."""
    path = sandbox.dir / "hosts" / HOST / "tmp"
    yield path
    shutil.rmtree(path)
    path.mkdir()
    path.chmod(0o1777)


@pytest.fixture
def run(sandbox, tmp, ordinary_user):
    """Runs a job in that directory, to the end of its epilog."""

    def run(script, user=ordinary_user):
        output = sandbox.output(*ON_HOST, "sh", "-c", f"umask 022; cd {tmp}; {script}", user=user)
        wait_until(lambda: not sandbox.queue(), "the epilog")
        assert sandbox.node_states()[HOST] == "idle"
        return output

    return run


def found_by(sandbox, user, directory):
    return sandbox.output("grep", "-rhs", "secret", directory, user=user, check=False)


@pytest.mark.parametrize("setting", ["CheckHosts=yes", "CheckHosts=no"])
def test_libtpus_logs_stay_with_their_owner(sandbox, tmp, run, ordinary_user, setting):
    with sandbox.tpuslice_settings(setting):
        run("mkdir tpu_logs; echo secret >tpu_logs/tpu_driver.INFO")
        assert found_by(sandbox, NEXT_USER, tmp) == ""
        assert found_by(sandbox, ordinary_user, tmp) == "secret"
        assert run("mkdir tpu_logs && echo own >tpu_logs/log && ls tpu_logs", NEXT_USER) == "log"


@pytest.mark.parametrize(
    "leftover",
    ["echo secret >tpu_logs", "mkdir libtpu_lockfile; echo secret >libtpu_lockfile/file"],
)
def test_whatever_else_has_one_of_libtpus_names(sandbox, tmp, run, ordinary_user, leftover):
    run(leftover)
    assert found_by(sandbox, NEXT_USER, tmp) == ""
    assert found_by(sandbox, ordinary_user, tmp) == "secret"


def test_logs_that_no_epilog_saw_are_hidden_before_the_next_job(tmp, run, ordinary_user):
    (tmp / "tpu_logs").mkdir()
    (tmp / "tpu_logs/log").write_text("secret")
    os.chown(tmp / "tpu_logs", pwd.getpwnam(ordinary_user).pw_uid, -1)
    assert run("grep -rhs secret . || true", NEXT_USER) == ""


def test_the_sites_own_log_directory_stays(sandbox, tmp, run, ordinary_user):
    (tmp / "elsewhere").mkdir()
    (tmp / "elsewhere").chmod(0o1777)
    (tmp / "tpu_logs").symlink_to("elsewhere")
    run("echo secret >tpu_logs/log")
    assert found_by(sandbox, NEXT_USER, tmp) == ""
    assert found_by(sandbox, ordinary_user, tmp / "tpu_logs") == "secret"
    assert (tmp / "elsewhere").stat().st_mode & 0o7777 == 0o1777


def test_a_job_of_roots_does_not_keep_the_next_user_from_logging(sandbox, tmp, run):
    run("mkdir tpu_logs; echo secret >tpu_logs/log", "root")
    assert found_by(sandbox, NEXT_USER, tmp) == ""
    assert run("echo own >tpu_logs/mine; rm -f tpu_logs/log; ls tpu_logs") == "log\nmine"
    (tmp / "tpu_logs").chmod(0o770)
    run("true")
    assert (tmp / "tpu_logs").stat().st_mode & 0o7777 == 0o770


def test_no_link_of_a_users_is_followed(tmp, run):
    run("mkdir mine; echo kept >mine/data; ln -s mine tpu_logs")
    assert not os.path.lexists(tmp / "tpu_logs")
    run("mkdir tpu_logs; ln -s ../mine/data tpu_logs/log")
    (tmp / "tpu_logs").mkdir()
    (tmp / "tpu_logs").chmod(0o1777)
    run("ln -s ../mine tpu_logs/directory; ln mine/data tpu_logs/file")
    assert (tmp / "mine/data").read_text() == "kept\n"
    assert [(tmp / name).stat().st_mode & 0o777 for name in ("mine", "mine/data")] == [0o755, 0o644]


def test_a_compilation_cache_that_others_could_read_is_closed(sandbox, tmp, run, ordinary_user):
    run(f"mkdir {ordinary_user}")
    with sandbox.tpuslice_settings(f"CompilationCache={tmp}"):
        run('echo secret >"$JAX_COMPILATION_CACHE_DIR/entry"')
    assert found_by(sandbox, NEXT_USER, tmp) == ""
    assert found_by(sandbox, ordinary_user, tmp) == "secret"
