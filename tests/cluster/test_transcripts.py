"""Every transcript in the manual that a sandbox can run."""

import re
import shutil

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


# For each page: what has happened before a command that begins so.
SCENES = {
    "first-hour.md": {},
    "user-guide.md": {},
    "commands.md": {
        "tpuslice status": jobs(
            "-J eval -t 20 --tpu-topology=2x2x4 -w tpu[0008-0011]",
            "-t 20 --tpu-topology=2x2x2 -w tpu[0012-0013]",
            "-t 20 --tpu-topology=2x2x1 -w tpu0014",
            "-J train -t 20 --tpu-topology=4x4x4",
        )
        + "; tpuslice-sandbox fail tpu0015",
        "tpuslice history": "scancel 1 2 3; tpuslice-sandbox repair tpu0015; tpuslice-sandbox fail tpu0019",
    },
    "watcher.md": {"tpuslice report-fault": jobs("--tpu-topology=4x4x4")},
}
# What a sandbox cannot show as it stands there, and what covers it instead.
ELSEWHERE = {}


def transcribed_pages():
    pages = [CHECKOUT / "README.md", *DOCS.rglob("*.md")]
    return {page.name for page in pages if exchanges(page)}


def test_every_page_with_a_transcript_is_accounted_for():
    assert transcribed_pages() == {*SCENES, *ELSEWHERE}


@pytest.mark.parametrize("name", SCENES)
def test_the_sandbox_prints_what_the_page_shows(own_sandbox, name):
    sandbox = own_sandbox(cubes=2)
    shutil.copytree(DOCS / "examples/simulate", sandbox.work, dirs_exist_ok=True)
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
