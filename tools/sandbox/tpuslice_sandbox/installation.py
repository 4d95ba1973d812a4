"""Finds the programs and plugins of Slurm and of tpuslice."""

import os
import re
import shutil
import stat
import subprocess
from dataclasses import dataclass
from pathlib import Path

from . import SandboxError

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


@dataclass(frozen=True)
class Installation:
    prefix: Path  # of tpuslice: a build directory, or where it was installed
    slurm_prefix: Path

    @property
    def bin_dirs(self) -> list[Path]:
        return [self.prefix / "bin", self.slurm_prefix / "bin", self.slurm_prefix / "sbin"]

    @property
    def search_path(self) -> str:
        return os.pathsep.join([*map(str, self.bin_dirs), SYSTEM_PATH])

    @property
    def script_dir(self) -> Path:
        return self.prefix / "libexec/tpuslice"

    @property
    def example_dir(self) -> Path:
        return self.prefix / "share/tpuslice/etc"

    @property
    def slurm_plugin_dir(self) -> Path:
        if found := _find_plugin_dir(self.slurm_prefix, "select_cons_tres.so"):
            return found
        raise SandboxError(f"found no Slurm plugins under {self.slurm_prefix}; install Slurm")

    @property
    def plugin_dir(self) -> Path:
        return _find_plugin_dir(self.prefix, "select_tpuslice.so") or self.slurm_plugin_dir

    @property
    def slurm_release(self) -> tuple[int, int]:
        banner = subprocess.check_output([self.program("slurmctld"), "-V"], text=True)
        major, minor = re.findall(r"\d+", banner)[:2]
        return int(major), int(minor)

    def program(self, name: str) -> str:
        if found := shutil.which(name, path=self.search_path):
            return found
        raise SandboxError(f"{name} is not installed (looked in {self.search_path})")

    def reachable_by_all(self, spare_prefix: Path) -> "Installation":
        """This installation; or a copy, if other users cannot enter it, as in root's home."""
        if is_reachable_by_all(self.prefix):
            return self
        # The prefix may hold other programs, which are to stay private.
        (spare_prefix / "bin").mkdir(parents=True)
        for program in self.prefix.glob("bin/tpuslice*"):
            shutil.copy(program, spare_prefix / "bin")
        for source in (self.script_dir, self.example_dir.parent):
            if source.exists():
                shutil.copytree(source, spare_prefix / source.relative_to(self.prefix))
        if self.plugin_dir != self.slurm_plugin_dir:
            shutil.copytree(self.plugin_dir, spare_prefix / "lib/slurm")
        return Installation(spare_prefix, self.slurm_prefix)


def is_reachable_by_all(directory: Path) -> bool:
    return all(path.stat().st_mode & stat.S_IXOTH for path in (directory, *directory.parents))


def _find_plugin_dir(prefix: Path, plugin: str) -> Path | None:
    for pattern in ("lib*/slurm*", "lib/*/slurm*"):
        for found in prefix.glob(f"{pattern}/{plugin}"):
            return found.parent
    return None
