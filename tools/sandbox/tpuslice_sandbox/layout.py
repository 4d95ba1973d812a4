"""Where a sandbox keeps each of its files."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import SandboxError

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Layout:
    root: Path

    def __truediv__(self, name: str) -> Path:
        return self.root / name

    @property
    def manifest(self) -> Path:
        """Marks the directory as a sandbox, and lists what `up` made in it."""
        return self / "sandbox.json"

    @property
    def slurm_conf(self) -> Path:
        return self / "slurm.conf"

    @property
    def tpuslice_conf(self) -> Path:
        return self / "tpuslice.conf"

    @property
    def token(self) -> Path:
        return self / "token"

    @property
    def munge_socket(self) -> Path:
        return self / "munge/socket"

    def log(self, daemon: str) -> Path:
        return self / f"log/{daemon}.log"

    def read_manifest(self) -> dict[str, Any]:
        if not self.manifest.exists():
            raise SandboxError(f"{self.root} is not a sandbox; make one with `tpuslice-sandbox up`")
        manifest = read_record(self.manifest)
        if not isinstance(manifest.get("hosts"), list) or manifest.keys() - {"hosts", "made"}:
            raise SandboxError(f"{self.manifest} was not written by tpuslice-sandbox")
        return manifest


def write_record(path: Path, fields: dict[str, Any]) -> None:
    """Replaces a versioned JSON file in one step."""
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    partial.write_text(json.dumps({"version": FORMAT_VERSION, **fields}, indent=1) + "\n")
    partial.replace(path)


def read_record(path: Path) -> dict[str, Any]:
    try:
        fields = json.loads(path.read_text())
    except ValueError as error:
        raise SandboxError(f"{path} is damaged: {error}") from error
    if not isinstance(fields, dict) or fields.pop("version", None) != FORMAT_VERSION:
        raise SandboxError(f"{path} was not written by this version of tpuslice-sandbox")
    return fields
