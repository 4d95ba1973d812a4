"""tpuslice status and map, on two cubes with real jobs."""

import json
import os
import pty
from html.parser import HTMLParser

import pytest

from harness import wait_until

HOSTILE = '<b>&"\x1b[2J'


@pytest.fixture(scope="module")
def sandbox(make_sandbox):
    return make_sandbox(cubes=2, watch=False, slurm_conf=["PrivateData=jobs"])


def shapes(sandbox, *options, **run):
    report = sandbox.json("tpuslice", "status", "--json", *options, **run)
    return {shape["topology"]: shape for shape in report["shapes"]}


def run_on(sandbox, hosts, shape, *options):
    job = sandbox.sbatch(f"--tpu-topology={shape}", f"--nodelist={hosts}", *options)
    return job.wait_running()


def on_terminal(sandbox, *argv, env):
    leader, follower = pty.openpty()
    try:
        sandbox.run(*argv, stdout=follower, env={"TERM": "xterm", "NO_COLOR": "", **env})
        os.write(follower, b"END")
        shown = b""
        while not shown.endswith(b"END"):
            shown += os.read(leader, 65536)
        return shown.decode()
    finally:
        os.close(leader)
        os.close(follower)


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.elements = []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))


@pytest.mark.smoke
def test_status_and_map_follow_jobs_and_drains(sandbox):
    assert shapes(sandbox)["4x4x8"]["free"] == 1
    job = run_on(sandbox, "tpu[0004-0007]", "2x2x4", "--time=20", "--job-name=train")
    sandbox.drain("tpu0031", "fan")

    free = shapes(sandbox)
    assert [free[shape]["free"] for shape in ("2x2x1", "2x4x4", "4x4x4")] == [27, 2, 0]
    assert free["4x4x4"]["free_soon"] == 1
    assert "next_time" in free["4x4x4"] and "next_time" not in free["4x4x8"]
    assert shapes(sandbox, "--soon=1")["4x4x4"]["free_soon"] == 0
    pod_row = sandbox.output("tpuslice", "status").splitlines()[1]
    assert " ".join(pod_row.split()) == "p0 tpu7x 32 27 27 4 0 1 2x4x4"

    rows = sandbox.output("tpuslice", "map", "--style=rows", env={"COLUMNS": "99"}).splitlines()
    assert rows[1].startswith(f"c0 ....aaaa........  a={job} (train) 2x2x4, ends in ")
    assert rows[2] == "c1 ...............!  tpu0031 drained: fan"

    (cube,) = sandbox.json("tpuslice", "map", "tpu0005", "--json")["pods"][0]["cubes"]
    partitions = {partition["hosts"]: partition for partition in cube["partitions"]}
    assert len(partitions) == 31
    assert partitions["tpu[0004-0007]"]["job"] == int(str(job))
    assert partitions["tpu[0000-0007]"]["use"] == "mixed"
    table = sandbox.output("tpuslice", "status", "c1").splitlines()
    assert len(table) == 32 and sum("drained" in row for row in table) == 5
    assert "2x2x4    [..............][aaaaaaaaaaaaaa]" in sandbox.output("tpuslice", "map", "c0")


def test_an_ordinary_user_sees_hosts_in_use_but_not_private_jobs(sandbox, ordinary_user):
    run_on(sandbox, "tpu[0000-0001]", "2x2x2", "--time=5", "--job-name=secret")

    assert "c0 ##.............." in sandbox.output("tpuslice", "map", user=ordinary_user)
    assert shapes(sandbox, user=ordinary_user)["2x2x1"]["free_soon"] == 30
    for command in (["map"], ["map", "--html"], ["status", "c0"]):
        assert "secret" in sandbox.output("tpuslice", *command, env={"COLUMNS": "99"})
        assert "secret" not in sandbox.output("tpuslice", *command, user=ordinary_user)
    assert '"job"' not in sandbox.output("tpuslice", "map", "--json", user=ordinary_user)


def test_job_names_and_reasons_stay_text(sandbox):
    run_on(sandbox, "tpu0000", "2x2x1", f"--job-name={HOSTILE}")
    sandbox.drain("tpu0016", f"x<script>{HOSTILE}x")

    for command in (["map"], ["map", "c0"], ["status", "c0"], ["status", "c1"]):
        text = sandbox.output("tpuslice", *command)
        assert '<b>&"?[2J' in text and "\x1b" not in text
    cube = sandbox.json("tpuslice", "map", "--json")["pods"][0]["cubes"][1]
    assert cube["partitions"][0]["reason"] == 'x<script><b>&"?[2Jx'
    elements = Page(sandbox.output("tpuslice", "map", "--html")).elements
    assert not [tag for tag, more in elements if tag == "script" or {"src", "href"} & set(more)]
    titles = [more["title"] for _, more in elements if "title" in more]
    assert len(titles) == 62 and sum('<b>&"?[2J' in title for title in titles) == 6


def test_colour_is_for_terminals_only(sandbox):
    assert "\x1b[32m." in on_terminal(sandbox, "tpuslice", "map", env={})
    assert "\x1b" not in on_terminal(sandbox, "tpuslice", "map", env={"NO_COLOR": "1"})
    assert "\x1b" not in on_terminal(sandbox, "tpuslice", "map", env={"TERM": "dumb"})
    assert "\x1b" not in sandbox.output("tpuslice", "map", env={"TERM": "xterm"})


def test_watch_shows_a_change(sandbox):
    watch = sandbox.start("tpuslice", "status", "--watch", "--interval=1", "--json")

    def hosts_out():
        return json.loads(watch.stdout.readline())["pods"][0]["hosts"]["out"]

    assert hosts_out() == 0
    sandbox.drain("tpu0003")
    wait_until(lambda: hosts_out() == 1, "the drain to be shown")


def test_a_full_pod_fits_a_small_screen(sandbox):
    # Hosts that Slurm does not know are drawn as absent, which takes the same room.
    cubes = [f"Cube=c{n} Pod=p0 Nodes=tpu[{16 * n:04}-{16 * n + 15:04}]" for n in range(144)]
    in_force = sandbox.dir / "state/tpuslice/tpuslice.conf"
    saved = in_force.read_text()
    in_force.write_text(
        "\n".join(["Fabric=exec FabricProgram=/x", "Pod=p0 Generation=tpu7x", *cubes])
    )
    try:
        for command, columns, lines, mark in (
            ("status", 80, 24, "16x24x24"),
            ("map", 80, 24, "c136 "),
            ("map", 140, 40, "c143 " + "-" * 16),
        ):
            screen = {"COLUMNS": str(columns), "LINES": str(lines)}
            text = sandbox.output("tpuslice", command, env=screen)
            assert mark in text
            assert len(text.splitlines()) < lines
            assert max(map(len, text.splitlines())) <= columns
    finally:
        in_force.write_text(saved)


def test_an_unknown_name_is_refused(sandbox):
    result = sandbox.run("tpuslice", "map", "p9", check=False)
    assert result.returncode == 1 and "no pod, cube or host 'p9'" in result.stderr


def test_private_nodes_are_refused_with_the_cause(own_sandbox, ordinary_user):
    private = own_sandbox(watch=False, slurm_conf=["PrivateData=nodes"])
    result = private.run("tpuslice", "status", check=False, user=ordinary_user)
    assert (result.returncode, result.stdout) == (1, "")
    assert "PrivateData=nodes" in result.stderr
