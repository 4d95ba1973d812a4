"""The manual's links and messages, the man pages, bash completion and --version."""

import os
import re
import shutil
import subprocess

import pytest

from harness import BUILD, CHECKOUT

PAGES = sorted([*CHECKOUT.glob("README.md"), *CHECKOUT.glob("docs/**/*.md")])
MAN_PAGES = sorted(template.stem for template in CHECKOUT.glob("docs/man/*.in"))


def output(*argv):
    env = os.environ | {"PATH": f"{BUILD.resolve()}/bin:{os.environ['PATH']}"}
    env |= {"MANWIDTH": "80", "LC_ALL": "C.UTF-8"}
    result = subprocess.run(argv, env=env, capture_output=True, text=True, check=True)
    assert result.stderr == ""
    return result.stdout


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text())


def anchors(page):
    """As GitHub names them."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def broken_links(page):
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield link


def test_every_relative_link_and_anchor_resolves():
    assert PAGES
    assert [f"{page.name}: {link}" for page in PAGES for link in broken_links(page)] == []


def test_a_broken_link_or_anchor_is_found(tmp_path):
    page = tmp_path / "a.md"
    page.write_text("# The `a` page\n[1](#the-a-page) [2](a.md#b) [3](b.md) [4](https://b.example)")
    assert list(broken_links(page)) == ["a.md#b", "b.md"]


def test_troubleshooting_quotes_only_messages_that_the_code_has():
    folders = ("lib", "prolog", "select_tpuslice", "spank_tpu", "tools/tpuslice")
    code = "".join(f.read_text() for name in folders for f in (CHECKOUT / name).rglob("*.[ch]"))
    code = re.sub(r'"\s+"', "", code)
    quoted = re.findall(r"(?m)^\| `(.+?)` \|", prose(CHECKOUT / "docs/troubleshooting.md"))
    assert len(quoted) > 20
    assert [part for text in quoted for part in text.split("...") if part.strip() not in code] == []


def man(name):
    if not shutil.which("man"):
        pytest.skip("man is not installed")
    return " ".join(output("man", "--warnings", "--local-file", BUILD / "share/man" / name).split())


@pytest.mark.parametrize("name", MAN_PAGES)
def test_man_page_has_no_warning_and_no_markdown_left(name):
    text = man(name)
    assert "SEE ALSO" in text
    assert not re.search(r"`|\]\(|\|---|@[a-zA-Z]", text)


def test_man_pages_have_every_option_and_setting():
    page = man("tpuslice.1")
    for name in complete("tpuslice", ""):
        if name not in ("help", "--help", "--version"):
            for line in output("tpuslice", name, "--help").replace("Usage: ", "").splitlines():
                if line not in ("Options:", "Examples:") and "--help" not in line:
                    assert " ".join(line.replace("`", "").split()) in page
    assert "FormTimeout Seconds that forming" in man("tpuslice.conf.5")
    options = re.findall(r'{ { "(tpu-\w+)"', (CHECKOUT / "lib/model/request/options.c").read_text())
    page = man("spank_tpu.7")
    assert options and all(f"--{option}" in page for option in options)


def complete(*words):
    script = """
        . "$0"
        squeue() { printf '%s\n' 12 '13_[1-4]' 27; }
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        _tpuslice "$1" "${@: -1}" "${@: -2:1}"
        printf '%s\n' "${COMPREPLY[@]}"
    """
    return output("bash", "-c", script, CHECKOUT / "etc/bash-completion/tpuslice", *words).split()


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["sta"], ["status"]),
        (["prolog"], []),
        (["help", "report"], ["report", "report-fault"]),
        (["map", "--h"], ["--html", "--help"]),
        (["why", "--json", "1"], ["12", "13_[1-4]"]),
        (["check", "--config", "--"], []),
        (["nonsense", "--"], []),
    ],
)
def test_completion(words, expected):
    assert complete("tpuslice", *words) == expected


@pytest.mark.parametrize("program", ["tpuslice", "tpuslice-sandbox", "tpuslice-emulator"])
def test_every_program_has_a_version_an_example_and_a_man_page(program):
    version = re.search(r'"(.*)"', (CHECKOUT / "lib/base/version.h").read_text())[1]
    assert output(program, "--version").split()[:2] == [program, version]
    assert f"  {program} " in output(program, "--help").lower().partition("example")[2]
    assert f"{program}.1" in MAN_PAGES
