"""The Python SDK outlasts a restart. fake/test_python_connection.py has the rest."""

import concurrent.futures
import queue
import time

import pytest

import snapvm
from harness import MEMORY
from snapvm import Client, Session

pytest_plugins = ["python_fixtures"]
pytestmark = pytest.mark.usefixtures("no_variables")


def test_calls_outlast_a_restart_and_give_up_in_time(new_daemon):
    daemon = new_daemon()
    client = Client(home=daemon.home, retry_time=120)
    session = Session.create("busybox", memory=MEMORY, client=client)
    session.policy.ask(commands=["true"])
    heard = queue.Queue()
    script = "echo >> /runs; echo before; until [ -e /go ]; do sleep 0.05; done; wc -l < /runs"
    with concurrent.futures.ThreadPoolExecutor() as pool:
        try:
            watcher = pool.submit(next, client.approvals.watch())
            run = pool.submit(session.commands.run, script, on_stdout=heard.put)
            assert heard.get(timeout=60) == "before\n"
            daemon.stop()
            write = pool.submit(session.files.write, "/go", iter([b"read once"]))
            daemon.start()
            assert run.result(60).stdout == "before\n1\n"
            assert write.result(60).state == "DONE"
            pool.submit(session.commands.run, ["true"])
            assert watcher.result(60).subject == "true"
        finally:
            client.close()

    session = Session.connect(session.id, client=Client(home=daemon.home, retry_time=0.3))
    daemon.kill()
    start = time.monotonic()
    with pytest.raises(snapvm.DaemonUnavailableError, match="not back within 0.3 s"):
        session.refresh()
    assert time.monotonic() - start >= 0.3
    with pytest.raises(snapvm.DaemonUnavailableError, match="^no daemon is listening"):
        session.refresh()
