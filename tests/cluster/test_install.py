"""make install and the packages: the result runs jobs from outside the checkout."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import BUILD, CHECKOUT, wait_until
from harness.make import make


@pytest.fixture(scope="module")
def public_directory():
    """One that every user can enter, so that the sandbox runs the files where they are."""
    with tempfile.TemporaryDirectory(prefix="tpuslice-") as name:
        os.chmod(name, 0o755)
        yield Path(name)


def staged(target, stage):
    # --old-file: other tests are running what is built, so nothing may be built again.
    locations = (f"DESTDIR={stage}", "prefix=/opt/tpu", "plugindir=/opt/tpu/lib/slurm")
    result = make("--old-file=all", target, f"BUILD={BUILD}", *locations)
    assert result.returncode == 0, result.stdout
    return stage / "opt/tpu"


def files_under(directory):
    return [path for path in directory.rglob("*") if not path.is_dir()]


def run_job_on_a_slice(sandbox, topology, n_hosts, user=""):
    script = "srun printenv TPU_WORKER_ID; echo started; until [ -e done ]; do sleep 0.2; done"
    job = sandbox.sbatch(f"--tpu-topology={topology}", script=script, user=user)
    job.wait_for_output("started")
    (formed,) = sandbox.slices()
    assert (formed["topology"], formed["state"]) == (topology, "ACTIVE")
    assert sorted(formed["hosts"]) == job.hosts
    assert sorted(map(int, job.output.split()[:-1])) == list(range(n_hosts))
    (sandbox.work / "done").touch()
    job.wait_completed()
    wait_until(lambda: not sandbox.slices(), "deforming")
    return job


def controller_plugins(sandbox):
    maps = Path(f"/proc/{sandbox.control.daemons.running('slurmctld').pid}/maps").read_text()
    return {Path(word) for word in maps.split() if word.endswith(".so") and "tpuslice" in word}


def test_installed_tree_runs_a_job(own_sandbox, public_directory):
    prefix = staged("install", public_directory / "stage")
    sandbox = own_sandbox(prefix=prefix, cubes=2)
    run_job_on_a_slice(sandbox, "4x4x8", 32)
    assert {plugin.parent for plugin in controller_plugins(sandbox)} == {prefix / "lib/slurm"}


def test_install_stays_in_its_prefix_and_uninstall_undoes_it(tmp_path):
    prefix = staged("install", tmp_path)
    assert files_under(tmp_path) == files_under(prefix)
    fragment = (prefix / "share/tpuslice/etc/tpuslice.slurm.conf").read_text()
    scripts = [line.partition("=")[2] for line in fragment.splitlines() if "/libexec/" in line]
    assert len(scripts) == 5
    assert all(os.access(f"{tmp_path}{script}", os.X_OK) for script in scripts)

    staged("uninstall", tmp_path)
    assert files_under(tmp_path) == []


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_the_units_are_sound_and_hardened(tmp_path):
    units = list((staged("install", tmp_path) / "lib/systemd/system").iterdir())
    assert units
    for unit in units:
        unit.write_text(unit.read_text().replace("=/opt/tpu/", f"={tmp_path}/opt/tpu/"))
        verify = ["systemd-analyze", "verify", "--man=no", "--recursive-errors=no", unit]
        result = subprocess.run(verify, capture_output=True, text=True, check=False)
        assert (result.returncode, result.stderr) == (0, "")
        # Of 100. A service with no protection scores 96.
        subprocess.run(
            ["systemd-analyze", "security", "--offline=yes", "--threshold=30", unit], check=True
        )


def test_unprivileged_controller_runs_jobs_of_ordinary_users(
    own_sandbox, slurm_user, ordinary_user
):
    sandbox = own_sandbox(cubes=2, slurm_user=slurm_user)
    job = run_job_on_a_slice(sandbox, "4x4x8", 32, user=ordinary_user)
    assert job["UserId"].startswith(f"{ordinary_user}(")
    step = ("srun", "--tpu-topology=2x2x2", "sh", "-c", "echo $(id -un) $TPU_TOPOLOGY")
    assert sandbox.output(*step, user=ordinary_user).splitlines() == [f"{ordinary_user} 2x2x2"] * 2
    for daemon in ("slurmctld", "watch"):
        assert Path(f"/proc/{sandbox.control.daemons.running(daemon).pid}").owner() == slurm_user


@pytest.fixture(scope="module")
def packages(public_directory):
    """The Debian packages by name, from a clone that is then deleted."""
    clone = public_directory / "clone"
    subprocess.run(["git", "clone", "--quiet", CHECKOUT.as_uri(), clone], check=True)
    result = make("deb", cwd=clone)
    assert result.returncode == 0, result.stdout
    debs = [Path(shutil.move(deb, public_directory)) for deb in clone.glob("build/*.deb")]
    shutil.rmtree(clone)
    return {deb.name.partition("_")[0]: deb for deb in debs}


def dpkg(*argv):
    return subprocess.check_output(argv, text=True).strip()


@pytest.mark.packages
def test_packages_pass_lintian(packages):
    lintian = ["lintian", "--allow-root", "--fail-on=error", *packages.values()]
    result = subprocess.run(lintian, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.packages
@pytest.mark.parametrize(
    ("package", "slurm_package"),
    [
        ("tpuslice", "slurm-wlm-basic-plugins"),
        ("tpuslice-controller", "slurmctld"),
        ("tpuslice-node", "slurmd"),
    ],
)
def test_package_needs_exactly_this_slurm_and_has_nothing_in_etc(packages, package, slurm_package):
    version = dpkg("dpkg-query", "--show", "--showformat=${Version}", slurm_package)
    depends = dpkg("dpkg-deb", "--field", packages[package], "Depends").split(", ")
    assert f"{slurm_package} (= {version})" in depends
    assert " ./etc/" not in dpkg("dpkg-deb", "--contents", packages[package])


@pytest.mark.packages
def test_unpacked_packages_run_an_8x8x8_job(packages, own_sandbox, public_directory):
    root = public_directory / "root"
    for deb in packages.values():
        dpkg("dpkg-deb", "--extract", deb, root)
    run_job_on_a_slice(own_sandbox(prefix=root / "usr", cubes=8), "8x8x8", 128)


@pytest.mark.installed
def test_installed_packages_run_a_job(own_sandbox, ordinary_user):
    sandbox = own_sandbox(prefix=Path("/usr"), cubes=2, slurm_user="slurm")
    run_job_on_a_slice(sandbox, "4x4x8", 32, user=ordinary_user)
    assert {plugin.parts[1] for plugin in controller_plugins(sandbox)} == {"usr"}


@pytest.mark.packages
def test_the_rpms_install_into_a_root_run_a_job_and_leave_nothing(own_sandbox, public_directory):
    build, root = public_directory / "rpms", public_directory / "rpm-root"
    # Debian's rpm database has none of the libraries, nor Slurm.
    result = make("rpm", f"BUILD={build}", "RPMBUILD_FLAGS=--nodeps")
    assert result.returncode == 0, result.stdout
    rpm = ("rpm", f"--root={root}", "--dbpath=/database")
    dpkg(*rpm, "--install", "--nodeps", *build.glob("*.rpm"))
    names = dpkg(*rpm, "--query", "--all", "--queryformat=%{NAME} ").split()
    assert len(names) == 4
    assert dpkg(*rpm, "--verify", "--nodeps", *names) == ""
    sandbox = own_sandbox(prefix=root / "usr", cubes=2)
    run_job_on_a_slice(sandbox, "4x4x8", 32)
    assert all(root in plugin.parents for plugin in controller_plugins(sandbox))
    sandbox.close()
    dpkg(*rpm, "--erase", *names)
    assert files_under(root / "usr") == []
