"""Sandboxes for the tests. docs/development.md shows how a test uses them."""

import contextlib
import os
import pwd

import pytest

from harness import Sandbox
from harness.cleanup import Cleanup, diagnosis
from harness.jax import jax_for_cpu

OWN_SANDBOXES = pytest.StashKey[list]()


@contextlib.contextmanager
def sandbox_factory():
    with contextlib.ExitStack() as sandboxes:
        yield lambda **options: sandboxes.enter_context(Sandbox(**options))


@pytest.fixture(scope="module")
def make_sandbox():
    """make_sandbox(cubes=2, ...) starts a sandbox that lasts until the module's last test."""
    with sandbox_factory() as make:
        yield make


@pytest.fixture(scope="module")
def sandbox(make_sandbox):
    """One cube. A module that needs something else defines its own `sandbox`."""
    return make_sandbox()


@pytest.fixture
def own_sandbox(request):
    """Like make_sandbox, for one test. It is taken down without a check of its slices."""
    with sandbox_factory() as make:

        def make_and_remember(**options):
            made = make(**options)
            request.node.stash.setdefault(OWN_SANDBOXES, []).append(made)
            return made

        yield make_and_remember


@pytest.fixture(scope="session")
def ordinary_user():
    """The name of a user without privileges, for `user=`."""
    if os.getuid() != 0:
        pytest.skip("acting as another user needs root")
    return "daemon"  # Slurm treats "nobody" as no user at all


@pytest.fixture(scope="session")
def slurm_user(ordinary_user):
    """Another such name, for the option `slurm_user=`."""
    return "slurm" if "slurm" in (entry.pw_name for entry in pwd.getpwall()) else "bin"


@pytest.fixture
def jax():
    """For tests marked `conda`: run jax.python with env=jax.env. None may ask for metadata."""
    with jax_for_cpu() as installed:
        yield installed
    assert installed.metadata_requests == []


def sandboxes_among(fixture_values):
    return {value for value in fixture_values if isinstance(value, Sandbox) and value.is_open}


@pytest.fixture(autouse=True)
def clean_fabric(request):
    """Cancels a test's jobs; then the emulator must hold no slice and have seen no violation."""
    # Fixtures of a wider scope have been made by now.
    cleanups = [Cleanup(shared) for shared in sandboxes_among(request.node.funcargs.values())]
    yield
    for cleanup in cleanups:
        cleanup.finish(may_keep_slices=bool(request.node.get_closest_marker("keeps_slices")))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.failed:
        fixtures = getattr(item, "funcargs", None) or {}
        for used in sandboxes_among([*fixtures.values(), *item.stash.get(OWN_SANDBOXES, [])]):
            report.sections.append((f"logs in {used.dir}", diagnosis(used)))
