"""The Python SDK: sessions, their history, policies and the audit calls."""

import concurrent.futures
import dataclasses
import pickle
from datetime import UTC, datetime, timedelta

import pytest

import snapvm
from harness import MEMORY
from snapvm import Client, Session, v1
from snapvm._sync import transport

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


def test_forks_snapshots_and_rewinds(vm, client, monkeypatch):
    first = vm.files.write("/note", "one\n")
    green = vm.snapshot("green")
    second = vm.commands.run("echo two > /note; printf '\\0' > '/odd\nname'")

    with vm.fork(at=first) as (old,), Session.from_snapshot("green", client=client) as named:
        assert old.info.origin.step == first.number
        assert old.files.read("/note") == named.files.read("/note") == "one\n"
        monkeypatch.setattr(transport, "_PAGE_SIZE", 2)
        assert {each.id for each in Session.list(client=client)} == {vm.id, old.id, named.id}

    assert vm.diff(first, second).text == (
        '--- a/note\n+++ b/note\n@@ -1 +1 @@\n-one\n+two\n# added "/odd\\nname" (binary)\n'
    )
    assert [(each.kind, each.path) for each in vm.diff(path="/note")] == [("ADDED", "/note")]
    assert vm.diff(max_changes=1).truncated
    assert not vm.diff(first, green)

    undone = vm.rewind(first.number)
    assert vm.files.read("/note") == "one\n"
    assert vm.disk(undone.snapshot_before).read("/note") == "two\n"
    assert [step.kind for step in vm.steps()] == ["CREATE", "WRITE_FILE", "EXEC", "REWIND"]
    assert vm.step(2).exit_status == 0

    assert [each.id for each in client.snapshots.list(vm.id, kept_only=True)] == [green.id]
    assert client.snapshots.get("green").names == ["green"]
    client.snapshots.remove(second.step.snapshot)
    with pytest.raises(snapvm.NotFoundError) as caught:
        vm.rewind(second)
    assert caught.value.reason == "SNAPSHOT_NOT_FOUND"


def test_a_paused_session_says_so_until_it_is_resumed(vm):
    vm.update(snapshots="on-request", snapshot_interval=timedelta(0))
    step = vm.files.write("/note", "kept")
    with pytest.raises(snapvm.InvalidArgumentError, match="has no snapshot"):
        vm.fork(at=step)
    vm.pause()
    assert vm.info.state == "PAUSED"
    with pytest.raises(snapvm.SessionPausedError) as caught:
        vm.commands.run("true")
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.reason, copy.code) == ("SESSION_PAUSED", "FAILED_PRECONDITION")

    assert vm.disk().read("/note", "bytes") == b"kept"
    assert "/etc/passwd" in [file.info.name for file in vm.disk().list("/etc")]
    vm.resume()
    vm.files.write("/run/in-memory", "")
    vm.resume(cold=True)
    assert vm.files.read("/note") == "kept" and not vm.files.exists("/run/in-memory")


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


def test_the_audit_calls(vm, client, new_daemon, tmp_path):
    step = vm.commands.run("echo evil > /etc/job").step
    vm.files.remove("/etc/job")
    with concurrent.futures.ThreadPoolExecutor() as pool:
        followed = pool.submit(list, vm.events(kinds=["STEP_ENDED"], follow=True))
        with vm.inspect(step) as copy:
            assert copy.commands.run("cat /etc/job").stdout == "evil\n"
        with pytest.raises(snapvm.SessionNotFoundError):
            copy.refresh()
        vm.files.make_dir("/last")
        vm.remove()
        assert [event.step.number for event in followed.result(20)] == [0, 1, 2, 3]
    assert [event.kind for event in vm.events(text="EVIL")] == ["STEP_STARTED", "STEP_ENDED"]
    assert list(vm.events(since=datetime.now() + timedelta(hours=1))) == []
    changes = vm.audit.path_changes("/etc/job")
    assert [(each.last_step, each.changes[0].kind) for each in changes] == [
        (1, "ADDED"),
        (2, "DELETED"),
    ]

    key = client.audit.signing_key()
    sound = vm.audit.verify(keys=[f"\ufeff{key}\r\n"], head=step.record_head)
    assert sound.intact and sound.keys_trusted and sound.head_matched
    assert vm.audit.verify(head="2:" + "0" * 64).finding.kind == "REWRITTEN"

    bundle = tmp_path / "evidence"
    assert vm.audit.export(bundle).size_bytes == bundle.stat().st_size
    with Client(home=new_daemon(image=None).home) as other:
        assert other.audit.import_bundle(bundle, keys=[key]).sessions[0].outcome == "ADDED"
        assert Session.connect(vm.id, client=other).disk(1).read("/etc/job") == "evil\n"
        bundle.write_bytes(bytes(8 << 20))
        with pytest.raises(snapvm.InvalidArgumentError) as caught:
            other.audit.import_bundle(bundle)
        assert caught.value.reason == "BUNDLE_INVALID"

    vm.audit.hold("an incident")
    assert [hold.reason for hold in client.audit.holds()] == ["an incident"]
    with pytest.raises(snapvm.FailedPreconditionError, match="hold"):
        vm.audit.purge("tidying")
    assert vm.audit.release() and not vm.audit.release()
    vm.audit.purge("tidying")
    assert [event.kind for event in client.audit.events()][-1] == "SESSION_PURGED"
    assert client.audit.verify().intact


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


def test_a_session_is_committed_with_its_files_or_its_memory(daemon, vm, client):
    assert client.images.commit(vm.id, "files").snapshot == ""
    with pytest.raises(snapvm.NotFoundError, match="no token 'absent'"):
        client.images.commit(vm.id, "whole", with_memory=True, tokens=["absent"])
    whole = client.images.commit(vm.id, "whole", with_memory=True)
    assert whole.snapshot == client.snapshots.get(vm.id).id
    daemon.ctl("image", "rm", "files", "whole")


def test_any_method_of_the_api_can_be_called(vm, client):
    assert [image.name for image in client.images.list()] == ["busybox"]
    assert client.call(v1.DaemonService.GetStats, v1.GetStatsRequest()).running_sessions == 1
    request = v1.ReadFileRequest(session=vm.id, file=v1.GuestPath(path="/etc/passwd"))
    assert next(client.stream(v1.FileService.ReadFile, request)).data.startswith(b"root:")

    listening = "until netstat -ltn | grep -q :7; do sleep 0.05; done"
    vm.commands.run(f"nc -l -p 7 -e cat & {listening}", timeout=30, check=True)
    with client.open(v1.PortService.Connect) as port:
        port.send(v1.ConnectRequest(start=v1.ConnectRequest.Start(session=vm.id, port=7)))
        assert port.receive().connected
        with pytest.raises(TimeoutError):
            port.receive(timeout=0.01)
        port.send(v1.ConnectRequest(data=b"echo"))
        assert port.receive().data == b"echo"
