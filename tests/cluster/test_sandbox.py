"""tpuslice-sandbox itself, on stock Slurm so that nothing else is under test."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import BUILD, reserve_ports, wait_until
from tpuslice_sandbox.processes import Process

SANDBOX = BUILD / "bin/tpuslice-sandbox"
DETACHED_SLEEP = "setsid -f env -i sh -c 'echo pid $$; exec sleep infinity'; sleep infinity"


@pytest.fixture(scope="module")
def sandbox(make_sandbox):
    return make_sandbox(stock=True, slurm_conf=["MinJobAge=1234"])


def detached_process(job):
    return Process.find(int(job.wait_for_output("\n").output.split()[1]))


def test_up_returns_with_every_node_idle(sandbox):
    hosts = [*(f"tpu{index:04d}" for index in range(16)), "cpu0", "cpu1"]
    assert sandbox.node_states() == dict.fromkeys(hosts, "idle")
    assert sandbox.output("sinfo", "-h", "-o", "%P %N %c").splitlines() == [
        "tpu* tpu[0000-0015] 8",
        "cpu cpu[0-1] 8",
    ]


@pytest.mark.smoke
def test_each_host_has_its_own_slurmd(sandbox):
    assert (
        sorted(sandbox.output("srun", "-N16", "printenv", "SLURMD_NODENAME").split())
        == sandbox.hosts
    )
    assert len({sandbox.control.daemons.running(host) for host in sandbox.hosts}) == 16


def test_env_hides_another_slurm_but_not_the_users_python(sandbox, tmp_path):
    def found(name):
        (tmp_path / name).touch(0o755)
        script = f'PATH={tmp_path}:$PATH; . {sandbox.dir}/env; command -v "$0"'
        return sandbox.output("sh", "-c", script, name)

    assert found("python3") == f"{tmp_path}/python3"
    for name in ("tpuslice", "sbatch"):
        assert found(name) != f"{tmp_path}/{name}"


def test_slurm_conf_option_replaces_a_default(sandbox):
    assert "= 1234 sec" in sandbox.output("scontrol", "show", "config")


def test_kill_ends_what_a_task_detached_and_spares_other_hosts(sandbox):
    jobs = [sandbox.sbatch("-w", host, script=DETACHED_SLEEP) for host in ("tpu0002", "tpu0003")]
    victim, bystander = map(detached_process, jobs)
    sandbox.kill("tpu0002")
    assert not victim.is_alive()
    assert bystander.is_alive()

    booted = sandbox.node("tpu0002")["BootTime"]
    sandbox.repair("tpu0002")
    wait_until(lambda: sandbox.node("tpu0002")["BootTime"] > booted, "Slurm to hear of the boot")
    jobs[0].cancel()
    # Slurm misses that the boot was unexpected if the host answered a ping before it registered.
    if "DOWN" in sandbox.node("tpu0002")["State"]:
        sandbox.resume("tpu0002")
    assert sandbox.output("srun", "-w", "tpu0002", "printenv", "SLURMD_NODENAME") == "tpu0002"


def test_jobs_outlive_a_restart_of_slurmctld(sandbox):
    job = sandbox.sbatch().wait_running()
    sandbox.sbatch("--hold")  # a start by backfill does not make Slurm save; a submission does
    before = sandbox.control.daemons.running("slurmctld")
    sandbox.restart("slurmctld")
    assert not before.is_alive()
    assert job.state == "RUNNING"
    sandbox.sbatch(script="true").wait_completed()


def test_root_sandbox_runs_jobs_of_other_users(sandbox, ordinary_user):
    assert sandbox.output("srun", "id", "-un", user=ordinary_user) == ordinary_user


def test_second_up_leaves_the_running_sandbox_alone(sandbox):
    again = sandbox.run(SANDBOX, "up", sandbox.dir, "--stock", check=False)
    assert (again.returncode, "take it down first" in again.stderr) == (1, True)
    assert set(sandbox.node_states().values()) == {"idle"}


@pytest.mark.parametrize(
    ("argv", "status", "message"),
    [
        (["kill", "tpu9999"], 1, "no host is named tpu9999; there are tpu[0000-0015],cpu[0-1]"),
        (["restart", "nothing"], 1, "no daemon named nothing"),
        (["down", "."], 1, "is not a sandbox"),
        (["up", "new", "--cubes", "0"], 2, "0 is not a number from 1"),
        (["up", "new", "--generation", "v9"], 2, "v9 is not one of tpu7x"),
        (["up", "new", "--host-format", "h{host}", "--cubes", "2"], 1, "its own plain name"),
    ],
)
def test_bad_usage_is_explained(sandbox, argv, status, message):
    result = sandbox.run(SANDBOX, *argv, check=False)
    assert result.returncode == status
    assert message in result.stderr


def test_second_up_keeps_an_edited_configuration(own_sandbox):
    sandbox = own_sandbox(watch=False)
    edits = []
    for setting in ("SpareCubes=1", "SliceLinger=5"):
        conf = sandbox.dir / "tpuslice.conf"
        sandbox.run(SANDBOX, "down", sandbox.dir)
        edits.append(f"{conf.read_text()}{setting}\n")
        conf.write_text(edits[-1])
        sandbox.run(SANDBOX, "up", sandbox.dir, "--no-watch")
    assert [path.read_text() for path in sorted(sandbox.dir.glob("*.edited*"))] == edits


def test_up_overwrites_no_file_of_the_user(tmp_path):
    (tmp_path / "slurm.conf").write_text("precious")
    result = subprocess.run([SANDBOX, "up", tmp_path], capture_output=True, text=True, check=False)
    assert "slurm.conf is in the way" in result.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]


def test_up_trusts_no_other_program_s_sandbox_json(tmp_path):
    (tmp_path / "sandbox.json").write_text('{"version": 1, "image": "debian"}')
    (tmp_path / "state").mkdir()
    (tmp_path / "state/weights").write_text("precious")
    up = [SANDBOX, "up", tmp_path, "--stock", "--slurm-conf=NoSuchKey=1"]
    result = subprocess.run(up, capture_output=True, text=True, check=False)
    assert (tmp_path / "state/weights").read_text() == "precious"
    assert "was not written by tpuslice-sandbox" in result.stderr


def test_a_private_directory_stays_private_and_keeps_the_user_s_files(sandbox):
    directory = sandbox.work / "private"
    directory.mkdir(0o700)
    names = ["notes", "log/train.log", "scripts/train.sh", "tmp/weights", "tpuslice.conf"]

    def use(*new_names):
        try:
            sandbox.run(SANDBOX, "up", directory, "--stock")
            assert directory.stat().st_mode & 0o777 == 0o700
            assert sandbox.output("sh", "-c", f". {directory}/env && srun echo ran") == "ran"
            for name in new_names:
                (directory / name).write_text("precious")
        finally:
            sandbox.run(SANDBOX, "down", directory)

    use(*names[:-1])
    use(names[-1])
    again = sandbox.run(SANDBOX, "up", directory, "--slurm-conf=NoSuchKey=1", check=False)
    assert "tpuslice.conf is in the way" in again.stderr
    assert {(directory / name).read_text() for name in names} == {"precious"}


def test_only_tpuslice_is_copied_out_of_a_private_prefix(own_sandbox, tmp_path, ordinary_user):
    tmp_path.chmod(0o700)
    for part in ("bin", "share"):
        shutil.copytree(BUILD / part, tmp_path / part)
    (tmp_path / "bin/deploy-with-password").touch()
    copied = os.listdir(own_sandbox(prefix=tmp_path, stock=True).dir / "installation/bin")
    assert "tpuslice" in copied and "deploy-with-password" not in copied


def test_failed_start_shows_the_cause_and_leaves_no_process(sandbox):
    up = (SANDBOX, "up", "broken", "--stock", "--slurm-conf", "NoSuchKey=1")
    assert "NoSuchKey" in sandbox.run(*up, check=False).stderr
    assert processes_in(sandbox.work / "broken") == []


def processes_in(directory):
    """Those whose working directory, or SLURM_CONF, is there."""
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{pid}/environ", errors="replace") as environment:
                if str(directory) in environment.read() + os.readlink(f"/proc/{pid}/cwd"):
                    found.append(pid)
        except OSError:
            continue
    return found


def test_long_odd_path_works_and_down_leaves_no_process(own_sandbox):
    odd = own_sandbox(stock=True, subdirectory="a long name, with #signs/" + "x" * 120)
    detached = detached_process(odd.sbatch("-N2", script=f"srun true && {DETACHED_SLEEP}"))
    odd.run(SANDBOX, "down", odd.dir)
    assert not detached.is_alive()
    assert processes_in(odd.dir) == []


def test_works_without_root_and_again_in_the_same_directory(sandbox, ordinary_user):
    prefix, directory = sandbox.work / "prefix", sandbox.work / "mine"
    for part in ("bin", "share"):
        shutil.copytree(BUILD / part, prefix / part)
    program = prefix / "bin/tpuslice-sandbox"
    for _ in range(2):
        try:
            sandbox.run(program, "up", directory, "--stock", user=ordinary_user)
            job = ("sh", "-c", f". {directory}/env && srun -N2 printenv SLURM_JOB_ID")
            assert sandbox.output(*job, user=ordinary_user).split() == ["1", "1"]
        finally:
            sandbox.run(program, "down", directory, user=ordinary_user)


def test_simultaneous_reservations_share_no_port():
    with ThreadPoolExecutor(8) as pool:
        leases = list(pool.map(reserve_ports, [50] * 16))
    assert len({port for lease in leases for port in lease.ports}) == 50 * 16


def test_it_needs_no_cgroup_file_system(tmp_path):
    without_cgroups = ["unshare", "--mount", "sh", "-ec"]
    hide = "mount -t ramfs none /sys/fs"
    if subprocess.run([*without_cgroups, hide], capture_output=True, check=False).returncode:
        pytest.skip("hiding /sys/fs/cgroup needs a mount namespace")
    job = f'{hide}; "$0" up "$1" --stock >&2; . "$1/env"; srun -N1 echo ran'
    try:
        result = subprocess.run(
            [*without_cgroups, job, SANDBOX, tmp_path / "s"],
            capture_output=True,
            text=True,
            check=False,
        )
    finally:
        subprocess.run([SANDBOX, "down", tmp_path / "s"], capture_output=True, check=False)
    assert result.stdout == "ran\n", result.stderr
