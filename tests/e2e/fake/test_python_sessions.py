"""The Python SDK: making sessions, retries, bad arguments and policies."""

import concurrent.futures
import dataclasses
from datetime import UTC, datetime, timedelta

import pytest

import snapvm
from harness import MEMORY
from snapvm import Session, v1

pytest_plugins = ["python_fixtures"]


def test_a_with_block_removes_what_it_made_and_nothing_else(daemon, client):
    options = {"idle_timeout": 90, "labels": {"a": "b"}, "allow": ["a.test"], "deny": "b.test"}
    made = Session.create("busybox", name="made", memory=MEMORY, client=client, **options)
    with pytest.raises(ZeroDivisionError), made:
        assert (made.info.state, made.info.labels) == ("RUNNING", {"a": "b"})
        assert made.info.machine.memory_bytes == 256 << 20
        assert abs(datetime.now(UTC) - made.info.create_time) < timedelta(minutes=5)
        assert daemon.ctl_json("show", "made")["settings"]["idleTimeout"] == "90s"
        rules = {rule.host: rule.action for rule in made.policy.get().network}
        assert rules == {"a.test": v1.Action.ALLOW, "b.test": v1.Action.DENY}
        with Session.connect("made", client=client) as found:
            assert found.id == made.id
        with made.fork(2, name="try") as forks:
            forks[1].keep()
        assert daemon.sessions() == ["made", "try-2"]
        raise ZeroDivisionError
    assert daemon.sessions() == ["try-2"]
    assert made.refresh().state == v1.Session.State.REMOVED
    assert made.id in [each.id for each in Session.list(removed=True, client=client)]
    forks[1].remove()
    forks[1].remove()


def test_a_request_id_makes_a_call_run_once(vm, client):
    runs = [vm.commands.run("echo x >> /n; cat /n", request_id=vm.id) for _ in range(2)]
    assert [run.stdout for run in runs] == ["x\n", "x\n"]
    with pytest.raises(snapvm.InvalidArgumentError) as caught:
        vm.commands.run("true", request_id=vm.id)
    assert caught.value.reason == "REQUEST_ID_REUSED"
    assert len({vm.files.make_dir("/d").request_id for _ in range(2)} - {""}) == 2


def test_bad_arguments_are_named(vm, client):
    def create(**options):
        return lambda: Session.create("busybox", client=client, **options)

    for call, words in [
        (create(memory="lots"), "memory: 'lots' is not a size"),
        (create(memory=512), "128 MiB"),
        (create(cpus=-1), "cpus cannot be -1"),
        (create(idle_timeout=float("nan")), "idle_timeout must be seconds"),
        (create(snapshots="always"), "'every-step' or 'on-request'"),
        (create(labels={"turn": 1}), "labels cannot be"),
        (create(name="\udc80"), "name cannot be"),
        (create(policy="policy.toml"), "see load_policy"),
        (create(allow="https://example.com"), "is a URL"),
        (lambda: vm.fork(0), "count must be"),
        (lambda: vm.rewind(-1), "is not a step's number"),
        (lambda: vm.rewind(None), "no step to rewind to"),
        (lambda: list(vm.events(kinds="REFUSED")), "'REFUSED' is not one of"),
        (lambda: vm.commands.run("true", env={"A=B": ""}), "not a variable's name"),
        (lambda: vm.commands.run("true", env={"N": 1}), "N must be a string"),
        (lambda: vm.commands.run(["sleep", 1]), "a list of strings"),
        (lambda: vm.commands.run("cat", stdin=True), "needs background=True"),
        (lambda: vm.commands.run("x" * (5 << 20)), "past the limit of 4 MiB"),
        (lambda: vm.audit.verify(head=" \n"), "the head is empty"),
        (lambda: client.call(v1.CommandService.Exec, v1.ExecRequest()), "is for stream"),
        (lambda: client.call(v1.DaemonService.GetStats, v1.Step()), "takes a v1.GetStatsRequest"),
    ]:
        with pytest.raises(snapvm.InvalidArgumentError, match=words):
            call()
    with pytest.raises(snapvm.SessionNotFoundError):
        Session.connect("nobody", client=client)
    with pytest.raises(snapvm.AlreadyExistsError):
        create(name=vm.name)()


def test_policies_refuse_and_approvers_decide(vm, client):
    vm.policy.deny(writes="/etc")
    vm.policy.ask(commands=["touch *"])
    assert "pypi.org" in [rule.host for rule in vm.policy.allow("@pypi").network]
    with pytest.raises(snapvm.PolicyDeniedError):
        vm.files.write("/etc/passwd", bytes(8 << 20))

    requests = client.approvals.watch(vm.name)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        held = pool.submit(vm.commands.run, ["touch", "/no"])
        request = next(requests)
        assert (request.subject, client.approvals.list()) == ("touch /no", [request])
        client.approvals.reject(request, comment="not today")
        with pytest.raises(snapvm.ApprovalRefusedError, match="not today"):
            held.result(20)
        held = pool.submit(vm.commands.run, ["touch", "/yes"])
        client.approvals.approve(next(requests).id, for_session=True)
        assert held.result(20).ok
    requests.close()
    assert vm.commands.run(["touch", "/yes"]).ok and not vm.files.exists("/no")

    assert vm.policy.suggest().policy.network == []
    with vm.fork(policy={"network": {"allow": ["a.test:22"]}}) as (fork,):
        assert [rule.host for rule in fork.policy.get().network] == ["a.test"]
    assert vm.policy.set(dataclasses.replace(vm.policy.get(), writes=[])).writes == []


POLICY = """\ufeffversion = 1
ask_timeout = "1m30s"
record_answers = "1.5M"
turns = [" post  API.a.test/v1/messages", "POST http://b.test/v1/*"]
[network]
allow = ["@GitHub", " *.Example.com:443 ", "[fd00::/8]:22", "10.1.0.0/16:*", "fd00::1",
  { host = "git.example.org", ports = [22, "8000-8999"], note = "our mirror" }]
ask = ["*", "a.test:80, 90-99", "Write: *.a.test/v1/", "get, Put b.test:8443/*/x?a=b/", "read:443",
  "push:https://c.test/me/*", "fetch:c.test/r.git/", "inspect:HTTP://d.test", "GET *"]
deny = ["@npm", { host = "e.test", methods = ["read"], path = "/x/**" }]
[commands]
ask = ["git push*"]
deny = [{ pattern = "reboot*", note = "no" }]
[writes]
deny = [{ path = "/src/.git/hooks" }]
[tools.fetch]
network.allow = ["api.example.com:443"]
[tools.shell]
action = "ask"
"""


def test_a_policy_file_means_what_it_does_to_snapctl(vm, daemon, tmp_path):
    file = tmp_path / "policy.toml"
    file.write_text(POLICY, newline="\r\n")
    ours = vm.policy.set(snapvm.load_policy(file))
    vm.policy.set({})
    daemon.ctl("policy", "set", vm.name, file)
    assert vm.policy.get() == ours
    assert vm.commands.run("true", tool="fetch").step.tool == "fetch"

    for content, words in [
        (b"", "it is empty"),
        (POLICY.encode("utf-16"), "UTF-16"),
        (b"[network", "not TOML"),
        (b"version = true", "only version = 1"),
        (b'[netwrok]\nallow = ["a"]', "'netwrok' is not a key"),
        (b'network.deny = "a.test"', "must be a list"),
        (b'network.allow = ["@nope"]', "no preset"),
        (b'network.allow = ["a.test:"]', "not a port"),
        (b'network.allow = [{host = "a.test", ports = []}]', "ports must be a list"),
        (b'network.allow = [{host = "a.test:1", ports = [2]}]', "has its ports already"),
        (b'network.allow = ["fetch:a.test"]', "name a repository"),
        (b'network.allow = [{host = "read:a.test", path = "/"}]', "its path already"),
        (b'secrets = "KEY"', "must be a list"),
        (b'record_answers = "much"', "not a size"),
        (b'tools.x.action = "maybe"', "action must be"),
    ]:
        file.write_bytes(content)
        daemon.ctl("policy", "check", file, status=1)
        with pytest.raises(snapvm.InvalidArgumentError, match=f"policy.toml: .*{words}"):
            snapvm.load_policy(file)
