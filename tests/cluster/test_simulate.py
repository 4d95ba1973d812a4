"""`tpuslice simulate` as a user runs it. It needs no cluster."""

import gzip
import json
import re
import shlex
import subprocess
import tarfile
import time
from xml.etree import ElementTree

import pytest

from harness import BUILD, CHECKOUT, SHARED_DATA

EXAMPLES = CHECKOUT / "docs/examples/simulate"
SACCT = """\
JobID|Submit|Start|End|Elapsed|NNodes|Timelimit|State
7|2027-01-31T03:00:00|2027-01-31T03:00:01|2027-02-01T05:00:01|1-02:00:00|32|2-00:00:00|COMPLETED
7.batch|2027-01-31T03:00:01|2027-01-31T03:00:01|2027-02-01T05:00:01|1-02:00:00|1||COMPLETED
7.0|2027-01-31T03:00:02|2027-01-31T03:00:02|2027-02-01T05:00:01|1-01:59:59|32||COMPLETED
8_1|2027-01-31T03:01:00|2027-02-01T05:00:02|2027-02-01T05:10:02|00:10:00|1K|UNLIMITED|CANCELLED by 1000
8_[2-9%4]|2027-01-31T03:01:00|Unknown|Unknown|00:00:00|1K|UNLIMITED|PENDING
9+0|2027-01-31T03:02:00|2027-01-31T04:00:00|Unknown|01:00:00|16|02:00:00|RUNNING
11|2027-01-31T03:03:00|None|2027-01-31T03:04:00|00:00:00|4|Partition_Limit|CANCELLED by 1000
"""  # noqa: E501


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
        ("--watchdog=60", 2, "--watchdog needs --hang-rate"),
        ("--job=8x8x8 --cubes=4", 2, "--job is larger than the pod"),
        ("--job=3x3x3", 2, "--job: "),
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


def test_sacct_output_gives_the_jobs_that_ran_and_what_would_have_helped(tmp_path):
    submitted = int(time.mktime((2027, 1, 31, 3, 0, 0, 0, 0, -1)))
    ran = [(0, 93600, 32, 172800), (60, 600, 1024, 31536000), (120, 3600, 16, 7200)]
    plain = tmp_path / "plain.csv"
    plain.write_text(
        "submission_time,duration,hosts,time_limit\n"
        + "".join(",".join(map(str, job)) + "\n" for job in ran)
    )
    table = tmp_path / "sacct.txt"
    table.write_text(SACCT)

    def as_json(name, limit_of):
        jobs = [
            {
                "name": 'a "}] \\',
                "steps": [{"time": {"elapsed": 1}, "allocation_nodes": 1}],
                "allocation_nodes": hosts,
                "time": {"submission": submitted + at, "elapsed": run, "limit": limit_of(limit)},
            }
            for at, run, hosts, limit in [*ran, (180, 0, 0, 60)]
        ]
        (tmp_path / name).write_text(json.dumps({"meta": {"jobs": 1}, "jobs": jobs}, indent=2))
        return tmp_path / name

    old = as_json("old.json", lambda s: s // 60 if s < 1e7 else 2**32 - 1)
    new = as_json("new.json", lambda s: {"set": s < 1e7, "infinite": s > 1e7, "number": s // 60})
    expected = report(plain, "--what-if")
    assert [size["hosts"] for size in expected["results"][0]["sizes"]] == [16, 32, 1024]
    for history in (table, old, new):
        study = report(history)
        assert (study["results"], study["what_if"]) == (expected["results"], expected["what_if"])
        assert "Jobs: 3 from a trace" in study["scenario"]
    assert "2 more never ran" in report(table)["scenario"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("JobID|JobName|State|ExitCode\n7|a|FAILED|1:0\n", "lacks the column Submit; run sacct -P"),
        ("JobID   Submit   NNodes\n------ ------- ------\n", "run sacct -P -o JobID,Submit"),
        ("JobID|Submit|NNodes|Elapsed\n7|01/02/27|1|01:00\n", "line 2: Submit '01/02/27' is not"),
        ("JobID|Submit|NNodes|Elapsed\n7|5|1|1-02\n", "line 2: Elapsed '1-02' is not a length"),
        ("JobID|Submit|NNodes\n7|5|1\n", "no value for Elapsed, or for Start and End"),
        ('{"jobs": [{"time": {', "the JSON is cut short"),
        ('{"jobs": [{}]}', "job 1: it lacks time.submission"),
        ("submission_time,duration," + "x," * 254 + "hosts\n", "only the first 256 columns"),
    ],
    ids=range(8),
)
def test_a_history_that_cannot_be_read_says_what_to_do(tmp_path, text, message):
    (tmp_path / "history").write_text(text)
    result = simulate(tmp_path / "history")
    assert (result.returncode, message in result.stderr) == (1, True), result.stderr


def test_a_small_file_that_unpacks_past_a_limit_of_the_manual_is_refused_in_little_memory(tmp_path):
    def refusal(*argv):
        command = [BUILD / "bin/tpuslice", "simulate", *argv]
        result = subprocess.run(
            ["prlimit", f"--data={512 << 20}", *command],
            capture_output=True,
            text=True,
            check=False,
        )
        assert result.returncode == 1, result.stderr
        return result.stderr

    def bomb(head, item, n_millions, tail=b""):
        first, million, last = map(gzip.compress, (head, item * 1_000_000, tail))
        (tmp_path / "bomb.gz").write_bytes(first + million * n_millions + last)
        return tmp_path / "bomb.gz"

    manual = (CHECKOUT / "docs/simulate.md").read_text()
    rows = bomb(b"submission_time,duration,hosts\n", b"1,1,1\n", 170)
    assert "more than 10 million lines" in refusal(rows)
    assert "job 1: it lacks" in refusal(bomb(b'{"jobs":[', b"{},", 8, b"{}]}"))
    assert "event 1: larger than 64 KiB" in refusal("--faults", bomb(b"[[", b"{},", 8, b"{}]]"))
    assert "larger than 1024 MiB" in simulate(bomb(b"", b"x" * 8, 135)).stderr
    for limit in ("10 million", "64 KiB", "1,024 MiB", "256"):
        assert limit in manual[manual.index("## Limits") :]


def test_a_deep_queue_is_replayed_whole_and_a_long_run_shows_progress(tmp_path):
    trace = tmp_path / "deep.csv"
    trace.write_text("submission_time,duration,hosts\n" + "0,60,16\n" * 80_000)
    (row,) = report(trace, "--policies=tpuslice")["results"]
    assert (row["jobs"], row["unstarted"]) == (80_000, 0)
    assert row["longest_wait_hours"] == pytest.approx((80_000 / 64 - 1) / 60, abs=1e-3)

    command = [BUILD / "bin/tpuslice", "simulate", trace, "--seeds=1000"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as run:
        line = run.stderr.readline()
        run.kill()
    assert re.fullmatch(r"simulating: \d+%, run \d+ of 4000\n", line)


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
