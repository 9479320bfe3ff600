"""Fixtures for tests of the daemon. harness.py shows their use."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

import pytest

from harness import TOOLS, Daemon, die_with_parent

os.environ["PATH"] += f"{os.pathsep}{TOOLS}"
# Otherwise gRPC's threads stall each start of a child process while a call is open.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
# A shell's `&` and nohup ignore these. Clients would inherit that, and never pass them on.
for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, signal.SIG_DFL)

# The daemons that exist now, whose logs a failure shows.
DAEMONS = pytest.StashKey[list[Daemon]]()


def pytest_configure(config):
    config.stash[DAEMONS] = []


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.failed:
        for daemon in item.config.stash[DAEMONS]:
            report.sections.append((f"snapvmd's log ({daemon.home})", daemon.log()[-8000:]))


def daemon_factory(config, daemon_class):
    made = []

    def make(*flags, image="busybox", start=True, wrapper=()):
        daemon = daemon_class(*flags, image=image)
        daemon.wrapper = list(wrapper)
        made.append(daemon)
        config.stash[DAEMONS].append(daemon)
        if start:
            daemon.start()
        return daemon

    yield make
    with contextlib.ExitStack() as closing:
        for daemon in made:
            config.stash[DAEMONS].remove(daemon)
            closing.callback(daemon.close)


@pytest.fixture(scope="module")
def daemon_class():
    """fake/conftest.py overrides it."""
    return Daemon


@pytest.fixture
def new_daemon(pytestconfig, daemon_class):
    """Makes daemons for one test: new_daemon(*flags, image="busybox", start=True, wrapper=())."""
    yield from daemon_factory(pytestconfig, daemon_class)


@pytest.fixture(scope="module")
def new_module_daemon(pytestconfig, daemon_class):
    """The same, for fixtures that last as long as their file."""
    yield from daemon_factory(pytestconfig, daemon_class)


@pytest.fixture(scope="module")
def daemon(new_module_daemon):
    """The daemon that a file's tests share, with the image "busybox"."""
    return new_module_daemon()


@pytest.fixture(autouse=True)
def no_clients_left(pytestconfig):
    yield
    for each in pytestconfig.stash[DAEMONS]:
        each.kill_clients()


@pytest.fixture
def session(daemon):
    """The name of a new session. It is removed afterwards, with any others that the test made."""
    before = set(daemon.sessions())
    yield daemon.create()
    daemon.kill_clients()
    if made := set(daemon.sessions()) - before:
        daemon.ctl("rm", *made)


@pytest.fixture
def small_volume(tmp_path):
    """A tmpfs in another process's mount namespace, so that nothing is mounted here."""
    script = 'mount -t tmpfs -o size=1000M none "$0" && echo mounted && exec cat'
    with subprocess.Popen(
        ["unshare", "--map-root-user", "--mount", "sh", "-c", script, tmp_path],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        preexec_fn=die_with_parent,
    ) as holder:
        assert holder.stdout.readline() == b"mounted\n"
        yield Path(f"/proc/{holder.pid}/root{tmp_path}")
