"""A real guest behind a port, and in the metrics. fake/test_operations.py has the rest."""

import pytest

from callers import Port, scrape
from harness import wait_until


@pytest.fixture(scope="module")
def port(new_module_daemon, tmp_path_factory):
    flags = ["--metrics", "0", "--log-format", "json", "--log-level", "debug", "--spares", "0"]
    return Port(new_module_daemon, tmp_path_factory.mktemp("tls"), *flags)


def test_a_remote_command_goes_on_across_a_restart(new_daemon, tmp_path):
    port = Port(new_daemon, tmp_path)
    session = port.operator.create()
    script = "echo before; until [ -e /go ]; do sleep 0.1; done; echo after; exit 7"
    client = port.operator.popen("exec", session, "--", "sh", "-c", script)
    assert client.stdout.readline() == b"before\n"
    port.daemon.restart("--listen", port.address)
    port.operator.ctl("exec", session, "--", "touch", "/go")
    assert client.communicate(timeout=120) == (b"after\n", b"")
    assert client.returncode == 7


def test_metrics_count_refusals_and_approvals(port):
    admin = port.operator
    session = admin.create()
    admin.ctl("exec", session, "--", "nslookup", "unlisted.test", status=None)
    asks = {"commands": [{"action": "ACTION_ASK", "pattern": "*"}]}
    assert admin.call("SetPolicy", session=session, policy=asks).code == "OK"
    client = admin.popen("exec", session, "--", "true")
    wait_until(lambda: scrape(port.daemon)["snapvm_approvals_pending"] == 1, "a request")
    (approval,) = admin.ctl_json("approvals")["approvals"]
    port.caller("judge", "--role", "approver").ctl("approve", approval["id"])
    assert client.wait(120) == 0
    orphan = admin.popen("exec", session, "--", "true")
    wait_until(lambda: scrape(port.daemon)["snapvm_approvals_pending"] == 1, "another")
    admin.ctl("rm", session)
    assert orphan.wait(120) == 125
    metrics = scrape(port.daemon)
    assert metrics["snapvm_approvals_pending"] == 0
    assert metrics['snapvm_approvals_total{kind="command",state="approved"}'] == 1
    assert metrics['snapvm_egress_refusals_total{reason="no_rule"}'] >= 1
    assert "unlisted" not in "".join(metrics)
