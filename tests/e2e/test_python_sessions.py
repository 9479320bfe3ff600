"""The Python SDK: sessions, their history, policies and the audit calls."""

import concurrent.futures
import pickle
from datetime import datetime, timedelta

import pytest

import snapvm
from snapvm import Client, Session, v1
from snapvm._sync import transport

pytest_plugins = ["python_fixtures"]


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
        assert vm.audit.export(bundle, image=False).left_out.pages > 0
        assert other.audit.import_bundle(bundle).verification.bundle.left_out.pages > 0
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
