"""The parts of the tpuslice command that need no cluster."""

import json
import re
import subprocess

import pytest

from harness import BUILD, CHECKOUT


def tpuslice(*argv, **options):
    options.setdefault("stdout", subprocess.PIPE)
    return subprocess.run(
        [BUILD / "bin/tpuslice", *argv], stderr=subprocess.PIPE, text=True, check=False, **options
    )


def subcommands():
    listing = tpuslice("--help").stdout.partition("Subcommands:\n")[2].partition("\n\n")[0]
    return {line.split()[0] for line in listing.splitlines()} - {"help"}


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        (["8×8×8"], ("tpu7x", "8x8x8", 512, 128, "tpu7x-1024")),
        (["v5p-1024"], ("v5p", "8x8x8", 512, 128, "v5p-1024")),
        (["4x4x32", "--type", "v5p-1024"], ("v5p", "4x4x32", 512, 128, "v5p-1024")),
        (["4x4", "--type=v5e"], ("v5e", "4x4", 16, 4, "v5litepod-16")),
        (["2x4"], ("v6e", "2x4", 8, 2, "v6e-8")),
    ],
)
def test_shape_describes_a_shape_or_type(spec, expected):
    keys = ("generation", "topology", "chips", "hosts", "accelerator_type")
    assert json.loads(tpuslice("shape", *spec, "--json").stdout) == dict(
        zip(keys, expected, strict=True)
    )


@pytest.mark.parametrize(
    ("argv", "status", "message"),
    [
        (["shape", "8x4x4"], 1, "did you mean 4x4x8"),
        (["shape", "v5p"], 1, "add a size, as in v5p-128"),
        (["shape", "v5p-8", "--type=v4"], 1, "leave out --type"),
        (["shape", "v5p-8", "--type=v5p-16"], 1, "leave out --type"),
        (["shape"], 2, "needs SPEC"),
        (["shape", "4x4", "4x4"], 2, "unexpected argument"),
        (["shape", "4x4", "--type"], 2, "--type needs a value"),
        (["shape", "4x4", "--json=1"], 2, "--json takes no value"),
        (["shape", "4x4", "--jsn"], 2, "did you mean --json?"),
        (["staus"], 2, "did you mean status?"),
        (["\x1b[2J"], 2, "unknown subcommand '?[2J'"),
        (["status", "--soon=x"], 2, "takes a whole number"),
        (["map", "--html", "--watch"], 2, "--html goes with neither"),
        (["check", "--offline", "--config=/nonexistent"], 1, "cannot read /nonexistent"),
    ],
)
def test_a_mistake_gets_one_line_and_its_exit_status(argv, status, message):
    result = tpuslice(*argv)
    assert (result.returncode, result.stdout) == (status, "")
    assert message in result.stderr and result.stderr.count("\n") == 1


def test_a_failed_write_is_an_error():
    with open("/dev/full", "w") as full:
        result = tpuslice("--version", stdout=full)
    assert result.returncode == 1 and "No space left" in result.stderr


def test_every_subcommand_has_examples_and_is_documented():
    page = (CHECKOUT / "docs/commands.md").read_text()
    assert {"status", "map", "shape", "check"} <= subcommands()
    for name in subcommands():
        assert f"tpuslice {name}" in tpuslice("help", name).stdout.partition("Examples:")[2], name
        assert f"`{name}" in page, name


def test_every_setting_is_documented_with_its_default():
    page = (CHECKOUT / "docs/configuration.md").read_text()
    source = (CHECKOUT / "lib/model/config/settings.c").read_text()
    rows = re.findall(r'{ (?:CLUSTER|ENTRY)\("(\w+)"([^}]*)}', source)
    assert len(rows) > 40
    for key, rest in rows:
        default = re.search(r'initial = "(.*?)"', rest)
        assert (f"`{key}` | `{default[1]}`" if default else f"`{key}`") in page


def test_check_offline_accepts_the_documented_example_and_blames_a_line(tmp_path):
    example = (CHECKOUT / "docs/configuration.md").read_text().split("```")[1].lstrip()
    config = tmp_path / "tpuslice.conf"
    config.write_text(example)
    result = tpuslice("check", "--config", config, "--offline")
    assert result.returncode == 0 and "36 hosts in 2 pods" in result.stdout

    config.write_text(example.replace("Zone=", "Zoen="))
    cause = f"{config}:3: unknown key Zoen; did you mean Zone?"
    result = tpuslice("check", "--config", config, "--offline")
    assert (result.returncode, result.stderr) == (1, f"tpuslice: {cause}\n")
    result = tpuslice("check", "--config", config, "--offline", "--json")
    assert result.returncode == 1
    assert json.loads(result.stdout)["findings"][0]["message"] == cause


def test_history_from_sacct_does_not_say_that_the_last_attempt_took_no_time():
    attempt = {"topology": "2x2x2", "slices": 1, "cubes": "c0"}
    history = [
        {**attempt, "start": 100, "ready": 100, "end": 103, "cause": "hardware"},
        {**attempt, "restart": 1, "start": 104, "ready": 104},
    ]
    request = "tpu-topology=2x2x2 tpu-type=tpu7x tpu-slices=1"
    record = {"v": 1, "request": request, "host_chips": 4, "history": history}
    comment = json.dumps({"tpuslice": record})

    rows = tpuslice("history", "-", input=comment).stdout.splitlines()[1:3]
    assert [row.split()[4] for row in rows] == ["0:00:03", "-"]
    report = json.loads(tpuslice("history", "-", "--json", input=comment).stdout)
    assert [each["ran_seconds"] for each in report["attempts"]] == [3, None]
