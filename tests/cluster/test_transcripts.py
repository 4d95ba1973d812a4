"""Every transcript in the manual that a sandbox can run."""

import re

import pytest

from harness import CHECKOUT
from harness.transcripts import Exchange, exchanges, replay

DOCS = CHECKOUT / "docs"
WAIT = "until squeue -h -j {0} -t RUNNING | grep -q .; do sleep 0.2; done"


def jobs(*options, first=1):
    """Submits each, and waits for it to run."""
    lines = (
        f"sbatch {each} --wrap='sleep 1d'; {WAIT.format(n)}"
        for n, each in enumerate(options, first)
    )
    return "; ".join(lines)


def waits(options):
    return f"sbatch {options} --wrap='sleep 1d'"


IDLE = "while squeue -h | grep -q .; do sleep 0.2; done"
CUBE = "--tpu-topology=4x4x4"
# A small job in each cube, neither tied to its host.
SPLIT_CUBES = f"""
    sbatch --tpu-topology=2x2x1 -J notebook --wrap='sleep 1d'; {WAIT.format("{0}")}
    scontrol update NodeName=tpu[0001-0015] State=DRAIN Reason=scene
    sbatch --tpu-topology=2x2x1 -J eval --wrap='sleep 1d'; {WAIT.format("{1}")}
    scontrol update NodeName=tpu[0001-0015] State=RESUME"""
# For each page: what has happened before a command that begins so.
SCENES = {
    "first-hour.md": {"sbatch train.sh": IDLE},
    "first-day.md": {},
    "user-guide.md": {},
    "admin-guide.md": {
        "tpuslice why": f"{SPLIT_CUBES.format(1, 2)}; {waits(CUBE)}",
        "tpuslice events": f"{WAIT.format(3)}; tpuslice-sandbox fail tpu0003",
        "tpuslice drain": f"scancel 3; {WAIT.format(1)}",
    },
    "commands.md": {
        "tpuslice status": jobs(
            "-J eval -t 20 --tpu-topology=2x2x4 -w tpu[0008-0011]",
            "-t 20 --tpu-topology=2x2x2 -w tpu[0012-0013]",
            "-t 20 --tpu-topology=2x2x1 -w tpu0014",
            f"-J train -t 20 {CUBE}",
        )
        + "; tpuslice-sandbox fail tpu0015",
        "tpuslice history": "scancel 1 2 3; tpuslice-sandbox repair tpu0015; "
        "tpuslice-sandbox fail tpu0019",
    },
    "events.md": {
        "tpuslice events": jobs("--tpu-topology=2x2x4 -A vision")
        + "; sleep 2; tpuslice-sandbox fail tpu0001",  # so that it has computed
        "tpuslice history": "tpuslice-sandbox repair tpu0001",
    },
    "scheduling.md": {
        "squeue": f"{jobs(f'-t 20 {CUBE}')}; tpuslice-sandbox fail tpu0019; "
        + waits("--tpu-topology=4x4x8")
    },
    "watcher.md": {"tpuslice report-fault": jobs(CUBE)},
    "why.md": {
        "tpuslice why 3": f"{jobs(f'-t 10 {CUBE}')}; {waits('--tpu-topology=4x4x8')}; "
        + waits(f"-t 60 {CUBE}"),
        "tpuslice why": f"scancel 3 2 1; {IDLE}; {SPLIT_CUBES.format(4, 5)}; {waits(CUBE)}",
    },
    "elastic.md": {
        "tpuslice elastic": "echo 'sleep 1d' | tee worker.py >head.py; mkdir bin; "
        "ln -s /bin/sh bin/python",
        "tpuslice why": f"{IDLE}; until (($(sbatch --parsable -H -p cpu --wrap=true) == 39)); "
        f"do :; done; {jobs(f'-t 60 {CUBE}', first=40)}; tpuslice elastic {CUBE} --tpu-slices=2-3 "
        "--worker='sleep 1d' sleep 1d",
    },
}
# What this test does not replay, and what covers it.
ELSEWHERE = {
    "README.md": "make demo",
    "simulate.md": "test_simulate.py",
    "debugging.md": "the tests of shells and of spy.sh, which need a terminal and py-spy",
    "fabrics.md": "test_fabric_programs.py and test_discover.py",
    "hosts.md": "test_hosts.py, on synthetic chips",
}


def transcribed_pages():
    pages = [CHECKOUT / "README.md", *DOCS.rglob("*.md")]
    return {page.name for page in pages if exchanges(page)}


def test_every_page_with_a_transcript_is_accounted_for():
    assert transcribed_pages() == {*SCENES, *ELSEWHERE}


@pytest.mark.parametrize("name", SCENES)
def test_the_sandbox_prints_what_the_page_shows(own_sandbox, name):
    sandbox = own_sandbox(cubes=2)
    sandbox.env["PATH"] = f"{sandbox.work}/bin:{sandbox.env['PATH']}"
    script = re.search(r"(?s)```sh\n(#!.*?)```", (DOCS / "first-hour.md").read_text())[1]
    (sandbox.work / "train.sh").write_text(script)
    scenes = dict(SCENES[name])
    for exchange in exchanges(DOCS / name):
        start = next((start for start in scenes if exchange.command.startswith(start)), None)
        if start:
            sandbox.run("bash", "-ec", scenes.pop(start))
        replay(sandbox, exchange)
    assert scenes == {}


def test_only_times_and_shares_may_differ():
    shown = Exchange("", "job 3 holds c0 until 10:33 (12.5%)\n...\nend\n")
    assert shown.matches("job 3 holds  c0 until 9:01 (7.0%)\nmore\nend")
    assert not shown.matches("job 4 holds c0 until 10:33 (12.5%)\nend")
    assert not shown.matches("job 3 holds c0 until 10:33 (12.5%)\nend of it")
