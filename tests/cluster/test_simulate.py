"""`tpuslice simulate` as a user runs it. It needs no cluster."""

import gzip
import json
import re
import shlex
import subprocess
import tarfile
from xml.etree import ElementTree

import pytest

from harness import BUILD, CHECKOUT, SHARED_DATA

EXAMPLES = CHECKOUT / "docs/examples/simulate"


def simulate(*argv):
    return subprocess.run(
        [BUILD / "bin/tpuslice", "simulate", *map(str, argv)],
        cwd=EXAMPLES,
        capture_output=True,
        text=True,
        check=False,
    )


def report(*argv):
    result = simulate("--json", *argv)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_every_packaging_of_the_traces_gives_the_same_report(tmp_path):
    header, *rows = (EXAMPLES / "jobs.csv").read_text().splitlines(keepends=True)
    odd, even, zipped = (tmp_path / name for name in ("odd.csv", "even.csv", "jobs.swf.gz"))
    odd.write_text(header + "".join(rows[1::2]))
    even.write_text(header + "".join(rows[::2]))
    zipped.write_bytes(gzip.compress((EXAMPLES / "jobs.swf").read_bytes()))
    with tarfile.open(tmp_path / "jobs.tar.gz", "w:gz") as archive:
        for member in (odd, CHECKOUT / "COPYING", even):
            archive.add(member, f"traces/{member.name}")
    common = ("--cubes=4", "--fault-hosts=20")

    expected = report("jobs.csv", "--faults=faults.json", *common)

    assert expected["results"][0]["jobs"] == len(rows)
    assert expected["results"][0]["hits"] > 0
    for jobs in (["jobs.swf"], [zipped], [odd, even], [tmp_path / "jobs.tar.gz"]):
        assert report(*jobs, "--faults=faults.csv", *common) == expected


def test_errors_in_an_archive_name_the_member_or_the_damage(tmp_path):
    (tmp_path / "bad.csv").write_text("submission_time,duration,num_gpu\n1,soon,2\n" + "\n" * 999)
    path = tmp_path / "jobs.tar"
    with tarfile.open(path, "w", format=tarfile.USTAR_FORMAT) as archive:
        archive.add(tmp_path / "bad.csv", "bad.csv")
    result = simulate(path)
    assert result.returncode == 1
    assert "jobs.tar: bad.csv: line 2: duration 'soon' is not a plain number" in result.stderr

    path.write_bytes(path.read_bytes()[:900])
    assert "the tar archive is damaged or cut short" in simulate(path).stderr


def test_sweep_names_the_fewest_spares_that_meet_the_target():
    sweep = report("--cubes=16", "--availability=99.5", "--spare-sweep=4", "--restart-target=90")
    back_at_once = [row["back_at_once_percent"] for row in sweep["results"]]
    enough = sweep["enough_spare_cubes"]

    assert back_at_once[enough] >= 90 > max(back_at_once[:enough])
    assert sweep["results"][4]["utilisation_percent"] < sweep["results"][0]["utilisation_percent"]


def test_picture_shows_the_figures_of_the_report(tmp_path):
    results = report("jobs.csv", "--cubes=4", "--svg", tmp_path / "plot.svg")["results"]
    picture = ElementTree.parse(tmp_path / "plot.svg").getroot()
    labels = [element.text for element in picture.findall("{*}text")]

    for row in results:
        assert row["policy"] in labels
        assert f"{row['utilisation_percent']:.1f}%" in labels
    assert len(picture.findall("{*}polyline")) == len(results)


def test_picture_replaces_no_drawing_of_the_user(tmp_path):
    logo = tmp_path / "logo.svg"
    logo.write_text(drawing := "<svg xmlns='http://www.w3.org/2000/svg'/>")
    assert (simulate("--svg", logo, "jobs.csv").returncode, logo.read_text()) == (1, drawing)


def test_picture_replaces_a_picture_but_no_trace(tmp_path):
    trace = tmp_path / "jobs.csv"
    trace.write_text(rows := (EXAMPLES / "jobs.csv").read_text())
    for jobs in (trace, "jobs.swf"):
        assert (simulate("--svg", trace, jobs).returncode, trace.read_text()) == (1, rows)
        report(jobs, "--svg", tmp_path / "plot.svg")


@pytest.mark.parametrize(
    ("argv", "status", "message"),
    [
        ("--availability=0.995", 2, "--availability needs a number from 50 to 100, not '0.995'"),
        ("--availability=99 --fault-rate=4", 2, "give only one of"),
        ("--spare-sweep=2", 2, "spare cubes are for faults"),
        ("--policies=tpuslice,best-fit", 2, "--policies lists some of"),
        ("--set SpareCube=1", 2, "did you mean SpareCubes?"),
        ("jobs.csv --mix=hours", 2, "not for a trace"),
        ("missing.csv", 1, "missing.csv: cannot open"),
        ("faults.csv", 1, "no line names the columns submission_time"),
        ("--faults=faults.csv", 1, "only the 4 hosts that failed; say with --fault-hosts"),
        ("--faults=faults.csv --fault-hosts=2", 1, "names 4 hosts, more than --fault-hosts 2"),
        ("--days=1 --svg=missing/plot.svg", 1, "cannot write missing/plot.svg"),
    ],
)
def test_mistakes_get_one_line_with_the_cause(argv, status, message):
    result = simulate(*argv.split())
    assert (result.returncode, message in result.stderr) == (status, True), result.stderr


def test_transcripts_in_the_manual_are_what_the_command_prints():
    manual = (CHECKOUT / "docs/simulate.md").read_text()
    transcripts = re.findall(r"^\$ tpuslice simulate ([^\n]*)\n(.*?)^```", manual, re.M | re.S)

    assert transcripts
    for arguments, output in transcripts:
        assert simulate(*shlex.split(arguments)).stdout == output


@pytest.mark.skipif(not SHARED_DATA.is_dir(), reason="the public traces are not there")
def test_public_traces_are_read_whole():
    jobs = SHARED_DATA / "itp/raw-traces.tar.gz"
    faults = SHARED_DATA / "infinitehbd/fault_trace.json"
    replay = report(
        jobs, "--faults", faults, "--fault-hosts=400", "--backlog=50", "--policies=tpuslice"
    )

    assert replay["results"][0]["jobs"] == 69351
    assert "231 of 400 hosts" in replay["scenario"]
