"""The journal that slurmctld keeps in shared memory, which would outlive a sandbox."""

from pathlib import Path

_FNV_START, _FNV_PRIME = 0xCBF29CE484222325, 0x100000001B3


def journal_of(state_save_location: Path) -> Path:
    digest = _FNV_START
    for byte in bytes(state_save_location):
        digest = (digest ^ byte) * _FNV_PRIME % 2**64
    return Path(f"/dev/shm/tpuslice-2-{digest:016x}")
