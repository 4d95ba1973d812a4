"""What the build makes, and what it says when it cannot."""

import subprocess
import tarfile

import pytest

from harness import BUILD, CHECKOUT
from harness.make import make
from tpuslice_sandbox.installation import Installation

PLUGINS = BUILD / "lib/slurm"
PLUGIN_IDENTITY = {"plugin_name", "plugin_type", "plugin_version"}


def symbols(library, *options):
    listing = subprocess.check_output(["nm", "--dynamic", *options, library], text=True)
    return {line.split()[-1].partition("@")[0] for line in listing.splitlines()}


def exported(library):
    return symbols(library, "--defined-only")


@pytest.fixture(scope="module")
def slurm():
    """The Slurm that the build is for."""
    launcher = (BUILD / "bin/tpuslice-sandbox").read_text()
    prefix = launcher.partition('slurm_prefix=Path("')[2].partition('"')[0]
    return Installation(BUILD, CHECKOUT / prefix)


@pytest.mark.smoke
def test_select_plugin_exports_what_cons_tres_does_for_slurm(slurm):
    stock = exported(slurm.slurm_plugin_dir / "select_cons_tres.so")
    ours = exported(PLUGINS / "select_tpuslice.so")
    looked_up = {name for name in stock if name.startswith("select_p_")}
    assert {"select_p_job_test", "plugin_id"} <= ours
    assert ours <= looked_up | PLUGIN_IDENTITY | {"plugin_id", "init", "fini"}


def test_submit_plugin_exports_only_its_hooks():
    hooks = exported(PLUGINS / "job_submit_tpuslice.so") - {"init", "fini"}
    assert hooks == PLUGIN_IDENTITY | {"job_submit", "job_modify"}


def test_spank_plugin_exports_only_its_hooks():
    ours = exported(PLUGINS / "spank_tpu.so")
    hooks = {name for name in ours if name.startswith("slurm_spank_")}
    assert "slurm_spank_init" in hooks
    assert ours - hooks - {"spank_options", "spank_plugin_version"} == PLUGIN_IDENTITY


def fake_slurm(directory, header_version, source_version):
    (directory / "include/slurm").mkdir(parents=True)
    (directory / "include/slurm/slurm_version.h").write_text(
        f"#define SLURM_VERSION_NUMBER {header_version}\n"
    )
    (directory / "config.h").touch()
    (directory / "META").write_text(f"  Version:\t{source_version}\n")
    return (f"SLURM_PREFIX={directory}", f"SLURM_SRC={directory}", f"BUILD={directory}/build")


def test_build_names_the_slurm_that_it_is_for(tmp_path):
    result = make("--dry-run", "all", *fake_slurm(tmp_path, "0x180b05", "24.11.5"))
    assert "for Slurm 24.11.5" in result.stdout
    assert f"in {tmp_path}, with the source in {tmp_path}" in result.stdout


def test_source_of_another_slurm_is_refused(tmp_path):
    result = make("slurm-source", *fake_slurm(tmp_path, "0x180b05", "24.11.6"))
    assert result.returncode != 0
    assert f"is Slurm 24.11.6, but {tmp_path} has 24.11.5" in result.stdout


def test_unsupported_release_is_refused_before_anything_is_compiled(tmp_path):
    result = make(*fake_slurm(tmp_path, "0x1a0b01", "26.11.1"))
    assert result.returncode != 0
    assert "is 26.11.1, but tpuslice builds only for these releases: 22.05" in result.stdout
    assert "add UNTESTED_SLURM=1" in result.stdout
    assert not list(tmp_path.rglob("*.o"))


def test_a_flag_lets_a_site_try_an_unknown_release(tmp_path):
    result = make("slurm-source", "UNTESTED_SLURM=1", *fake_slurm(tmp_path, "0x1a0b01", "26.11.1"))
    assert result.returncode == 0, result.stdout
    assert "Slurm 26.11.1 is untested" in result.stdout


def test_prefix_without_slurm_is_refused(tmp_path):
    result = make(f"SLURM_PREFIX={tmp_path}", f"BUILD={tmp_path}")
    assert result.returncode != 0
    assert f"No Slurm headers are in {tmp_path}/include" in result.stdout


def test_source_archive_has_the_sources_and_nothing_built(tmp_path):
    result = make("dist", f"BUILD={tmp_path}")
    assert result.returncode == 0, result.stdout
    (archive,) = tmp_path.glob("tpuslice-*.tar.gz")
    with tarfile.open(archive) as tar:
        names = {name.partition("/")[2] for name in tar.getnames()}
    assert {"Makefile", "COPYING", "lib/base/error.c"} <= names
    assert not [name for name in names if name.startswith(("build/", ".git/"))]
