"""A private Slurm cluster of real daemons, on emulated TPU hardware, in one directory."""


class SandboxError(Exception):
    """A failure to tell the user about, without a traceback."""
