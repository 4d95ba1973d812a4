"""The shape of the source, as docs/architecture.md draws it."""

import graphlib
import re
from collections import defaultdict

from harness import CHECKOUT

# Each may include those before it.
LIBRARY = ["base", "model", "policy", "client", "fabric", "reconcile", "node"]
PROGRAMS = ["select_tpuslice", "spank_tpu", "prolog", "epilog", "tools"]
# An assignment to, or the freeing of, a member of one of slurmctld's records.
RECORD = r"(?:job|leader|node|details|component|part_ptr)(?:->\w+)+"
WRITE = re.compile(rf"\b{RECORD}\s*(?:[-+|&]?=(?!=)|\+\+|--)|(?:xfree|FREE_NULL_\w+)\({RECORD}\)")


def sources(*folders):
    paths = (path for folder in folders for path in (CHECKOUT / folder).rglob("*.[ch]"))
    return {path.relative_to(CHECKOUT): path.read_text() for path in paths}


def includes():
    """Pairs of folders, from the one that includes to the one that is included."""
    for path, text in sources("lib", *PROGRAMS).items():
        for header in re.findall(r'(?m)^#include "(.+)"', text):
            if header.split("/")[0] in ("lib", *PROGRAMS):
                yield path.parent.as_posix(), header.rpartition("/")[0]


def may_include(folder, other):
    (top, *rest), (other_top, *other_rest) = folder.split("/"), other.split("/")
    if other_top != "lib":
        return top == other_top
    if top == "select_tpuslice":
        return other_rest[0] in ("base", "model", "policy")
    return top != "lib" or LIBRARY.index(other_rest[0]) <= LIBRARY.index(rest[0])


def test_includes_point_down():
    pairs = set(includes())
    assert ("lib/reconcile", "lib/fabric") in pairs
    assert sorted(pair for pair in pairs if not may_include(*pair)) == []
    assert not may_include("lib/model/record", "lib/policy/placement")
    assert not may_include("epilog", "prolog")


def test_no_folder_includes_one_that_includes_it():
    graph = defaultdict(set)
    for folder, other in includes():
        if folder != other:
            graph[folder].add(other)
    order = list(graphlib.TopologicalSorter(graph).static_order())
    assert order.index("lib/base") < order.index("tools/tpuslice")


def test_the_deciders_know_nothing_of_slurm_and_do_no_io():
    pattern = r'#include [<"](?:slurm/|src/|unistd|fcntl|lib/base/(?:file|clock))|\btime\(NULL\)'
    assert [path for path, text in sources("lib/policy").items() if re.search(pattern, text)] == []


def test_slurms_records_are_written_and_its_releases_told_apart_only_behind_the_fence():
    found = {
        path.parent.name
        for path, text in sources("select_tpuslice").items()
        if WRITE.search(text) or "TPU_SLURM_SINCE" in text
    }
    assert found == {"slurm"}
