"""The command line of tpuslice-sandbox. Exit status: 0 fine, 1 failed, 2 bad usage."""

import argparse
import dataclasses
import json
import math
import os
import re
import shlex
import signal
import sys
from collections.abc import Callable, Collection
from pathlib import Path

from . import SandboxError, realism
from .cluster import DEFAULT_HOST_FORMAT, hostlist
from .control import FAULTS, Control
from .emulator import Emulator
from .fabrics import FABRICS
from .installation import Installation
from .layout import Layout
from .plan import Options
from .up import up

_GENERATIONS = ("tpu7x", "v5p", "v4", "v5e", "v6e")
_LARGEST_COUNT = 144
_EXAMPLE = """example:
  tpuslice-sandbox up /tmp/pod --cubes 2
  . /tmp/pod/env
  srun --tpu-topology=4x4x8 printenv TPU_WORKER_ID
  tpuslice-sandbox down /tmp/pod
"""


def main(prefix: Path, slurm_prefix: Path, version: str) -> int:
    arguments = _parser(version).parse_args()
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        if not arguments.dir:
            raise SandboxError("no sandbox is chosen; run `. DIR/env` first")
        layout = Layout(Path(arguments.dir).resolve())
        arguments.installation = Installation(prefix, slurm_prefix)
        if arguments.command == "up":
            _up(arguments.installation, layout, arguments)
        else:
            arguments.act(Control(layout), arguments)
    except (SandboxError, OSError) as error:
        print(f"tpuslice-sandbox: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("tpuslice-sandbox: interrupted", file=sys.stderr)
        return 1
    return 0


def _up(installation: Installation, layout: Layout, arguments: argparse.Namespace) -> None:
    given = {name: getattr(arguments, name) for name in realism.OPTIONS if name in arguments}
    arguments.fabric_settings = realism.emulator_settings(arguments.realistic, given)
    fields = dataclasses.fields(Options)
    options = Options(**{field.name: getattr(arguments, field.name) for field in fields})
    plan = up(installation, layout, options)
    print(f"{hostlist(plan.hosts)} are idle. To use them: . {shlex.quote(str(layout / 'env'))}")


def _print_slices(control: Control, _: argparse.Namespace) -> None:
    print(json.dumps(Emulator(control.layout).slices(), indent=2))


def _parser(version: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tpuslice-sandbox",
        description="A private Slurm cluster of real daemons, on emulated TPU hardware.",
        epilog=_EXAMPLE,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {version}")
    parser.set_defaults(dir=os.environ.get("TPUSLICE_SANDBOX"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add(
        name: str,
        operand: str | None,
        summary: str,
        act: Callable[[Control, argparse.Namespace], None] | None = None,
    ) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=summary, description=summary)
        command.set_defaults(act=act)
        if operand:
            command.add_argument(operand.lower(), metavar=operand)
        return command

    _add_up_options(add("up", "DIR", "start a cluster in DIR and wait until every node is idle"))
    add("down", "DIR", "end every process of the cluster; its logs stay", lambda c, _: c.down())
    fail = add(
        "fail", "HOST", "have the fabric report a fault", lambda c, a: c.fail(a.host, a.fault)
    )
    fail.add_argument("--fault", choices=FAULTS, default="chip", help="which (default: chip)")
    add("kill", "HOST", "the host dies, with its slurmd and tasks", lambda c, a: c.kill(a.host))
    add("repair", "HOST", "undo fail or kill", lambda c, a: c.repair(a.host, a.installation))
    add("slices", None, "list, as JSON, all that is not fully deformed", _print_slices)
    add(
        "stop",
        "DAEMON",
        "SIGKILL slurmctld, watch or a host's slurmd",
        lambda c, a: c.stop(a.daemon),
    )
    add("start", "DAEMON", "start a stopped daemon", lambda c, a: c.start(a.daemon))
    add(
        "restart",
        "DAEMON",
        "stop, then start; slurmctld saves its state first",
        lambda c, a: c.restart(a.daemon),
    )
    return parser


def _add_up_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--cubes", type=_count, default=1, metavar="N", help="cubes of 16 hosts in a pod (1)")
    add("--pods", type=_count, default=1, metavar="N", help="pods (1)")
    for name, choices in (("--generation", _GENERATIONS), ("--fabric", tuple(FABRICS))):
        summary = f"one of {', '.join(choices)} ({choices[0]}); or a list, with one for each pod"
        add(name, type=_list_of(choices), default=choices[:1], metavar="NAME", help=summary)
    summary = "for --fabric static: the shapes that a pod is cut into; the last repeats (cubes)"
    add("--fixed-slices", type=_shapes, default=[], metavar="SHAPE,...", help=summary)
    summary = "Google's times, divided by SCALE, with its quota, standing notice and odd replies"
    add("--realistic", type=_scale, nargs="?", const=1, metavar="SCALE", help=summary)
    for name, metavar, summary in (
        ("--form-seconds", "S", "how long a slice takes to form (0)"),
        ("--deform-seconds", "S", "how long a slice takes to deform (0)"),
        ("--lag-seconds", "S", "how much later the fabric shows a fault (0)"),
        ("--read-quota", "N", "reads a minute (no limit)"),
        ("--notice-days", "DAYS", "announce maintenance of every host, that far ahead (none)"),
        ("--odd-share", "SHARE", "of the replies, that are empty, partial or an error (0)"),
        ("--seed", "N", "of the odd replies (0)"),
    ):
        add(name, type=_amount, default=argparse.SUPPRESS, metavar=metavar, help=summary)
    for name, summary in (
        ("--slurm-conf", "add or replace a line of slurm.conf"),
        ("--node-conf", "add a setting to the TPU hosts' line in slurm.conf"),
        ("--tpuslice-conf", "add or replace a line of tpuslice.conf"),
    ):
        add(name, action="append", default=[], metavar="KEY=VALUE", help=summary)
    summary = f"host names, from {{index}}, {{cube}} and {{host}} ({DEFAULT_HOST_FORMAT})"
    add("--host-format", default=DEFAULT_HOST_FORMAT, metavar="FORMAT", help=summary)
    add("--slurm-user", metavar="USER", help="run slurmctld and the watcher as USER; needs root")
    summary = "for --fabric gke: the program (kube-apiserver, on the PATH)"
    add("--kube-apiserver", default="kube-apiserver", metavar="FILE", help=summary)
    summary = "for --fabric gke: Google's definition of a Slice, in place of a minimal one"
    add("--slice-crd", type=Path, metavar="FILE", help=summary)
    add("--no-watch", dest="watch", action="store_false", help="do not run `tpuslice watch`")
    add("--stock", action="store_true", help="the same hosts on plain Slurm, without tpuslice")


def _count(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= _LARGEST_COUNT:
        raise argparse.ArgumentTypeError(f"{text} is not a number from 1 to {_LARGEST_COUNT}")
    return int(text)


def _amount(text: str) -> float:
    try:
        if 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text} is not a number of 0 or more")


def _scale(text: str) -> float:
    if not _amount(text):
        raise argparse.ArgumentTypeError("the scale must be more than 0")
    return float(text)


def _shapes(text: str) -> list[str]:
    for shape in text.split(","):
        if not re.fullmatch(r"[0-9]+x[0-9]+(x[0-9]+)?", shape):
            raise argparse.ArgumentTypeError(f"{shape} is not a shape, such as 2x2x4")
    return text.split(",")


def _list_of(choices: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        for name in text.split(","):
            if name not in choices:
                raise argparse.ArgumentTypeError(f"{name} is not one of {', '.join(choices)}")
        return text.split(",")

    return parse
