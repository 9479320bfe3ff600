"""Bad input, and VMs and daemons that die."""

import os
import signal
import stat
import subprocess

import pytest

from guests import (
    ADDER,
    add,
    await_state,
    holdings,
    holds_at_most,
    is_alive,
    qemu_pids,
    state,
    vm_pids,
)
from harness import ACCEL, SNAPVMD, wait_until, waiver_flags


def run_snapvmd(daemon, *flags):
    argv = [SNAPVMD, "--home", daemon.home, *waiver_flags(), *flags]
    return subprocess.run(argv, capture_output=True, text=True, timeout=60, check=False)


@pytest.fixture(scope="module")
def small_daemon(new_module_daemon):
    daemon = new_module_daemon("--spares", 0, "--max-running", 3)
    daemon.create("--name", "work", "--snapshot-interval", "never", "--idle", "never")
    daemon.ctl("snapshot", "work", "--name", "mark")
    return daemon


CREATE = ("create", "--image", "busybox")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("pause", "nobody"), "there is no session 'nobody'"),
        (("fork", "nothing"), "there is no session or snapshot 'nothing'"),
        (("fork", "work@x"), "is not a ref"),
        (("rewind", "work", "work@9"), "has no step 9"),
        (("create", "--image", "nothing"), "there is no image 'nothing'"),
        ((*CREATE, "--name", "work"), "a session named 'work' already exists"),
        ((*CREATE, "--name", "mark"), "a snapshot named 'mark' already exists"),
        ((*CREATE, "--name", "a/b"), "not a valid session name"),
        (("snapshot", "work", "--name", "mark"), "already exists"),
        (("fork", "work", "--name", "work"), "already exists"),
        ((*CREATE, "--memory", "1M"), "give 128 MiB to 32 GiB"),
        ((*CREATE, "--memory", "900T"), "give 128 MiB to 32 GiB"),
        ((*CREATE, "--disk", "1M"), "a disk of 1 MiB is not possible"),
        ((*CREATE, "--cpus", "9"), "1 to 8"),
        ((*CREATE, "--idle", "5ms"), "from 1 second"),
        (("fork", "work", "-n", "3"), "--max-running is 3"),
        (("fork", "work", "-n", "100000"), "256"),
        (("snapshot", "rm", "mark"), "is the latest of session 'work'"),
    ],
)
def test_bad_input_is_named_and_changes_and_leaks_nothing(small_daemon, words, message):
    daemon = small_daemon

    def records():
        return [daemon.ctl("--json", *view).stdout for view in (["ls"], ["snapshot", "ls"])]

    before, held = records(), holdings(daemon)
    result = daemon.ctl(*words, status=None)
    assert result.status in (1, 2)
    assert message in result.stderr.decode()
    assert result.stderr.count(b"\n") == 1
    assert records() == before
    wait_until(lambda: holds_at_most(daemon, held), "the daemon to let go")


def test_a_second_daemon_on_one_home_is_refused_and_harms_nothing(small_daemon):
    second = run_snapvmd(small_daemon, "--allow-emulation")
    assert second.returncode == 1
    assert f"another snapvmd (pid {small_daemon.pid})" in second.stderr
    assert state(small_daemon, "work") == "RUNNING"


def test_only_the_owner_can_reach_the_socket(small_daemon):
    assert stat.S_IMODE(small_daemon.socket_path.stat().st_mode) & 0o077 == 0


def test_a_daemon_that_cannot_work_says_why_and_makes_nothing(new_daemon):
    daemon = new_daemon(image=None, start=False)
    missing = run_snapvmd(daemon, "--allow-emulation", "--qemu", "/nowhere/qemu")
    assert missing.returncode == 1
    assert "install QEMU" in missing.stderr
    assert not daemon.home.exists()

    unknown = run_snapvmd(daemon, "--allow-emulation", "--cpu-model", "abacus")
    assert unknown.returncode == 1
    assert "CPU model 'abacus'" in unknown.stderr

    (daemon.home / "store").mkdir()  # Neither start has made one.
    (daemon.home / "store/FORMAT").write_text("snapvm store format 99\n")
    assert "has format 99" in run_snapvmd(daemon, "--allow-emulation").stderr


def test_without_kvm_the_daemon_refuses_to_start_and_explains(new_daemon):
    daemon = new_daemon(image=None, start=False)
    hide_kvm = 'if [ -e /dev/kvm ]; then mount --bind /dev/null /dev/kvm; fi; exec "$@"'
    argv = ["unshare", "--map-root-user", "--mount", "sh", "-c", hide_kvm, "sh", SNAPVMD]
    done = subprocess.run(
        argv, env=daemon.env, capture_output=True, text=True, timeout=60, check=False
    )
    assert done.returncode == 1
    assert "KVM is not usable" in done.stderr
    assert "--allow-emulation" in done.stderr


@pytest.fixture
def pair(new_daemon):
    """A daemon with a "victim", whose adder holds 5, and a "bystander"; and the victim's pid."""
    daemon = new_daemon("--spares", 0, "--hang-timeout", "8s")
    daemon.create("--name", "victim")
    (pid,) = vm_pids(daemon)
    daemon.sh("victim", ADDER + "echo kept > /file")
    add(daemon, "victim", 5)
    daemon.create("--name", "bystander")
    return daemon, pid


def test_a_vm_that_dies_marks_its_own_session_which_resumes_from_its_last_snapshot(pair):
    daemon, pid = pair
    client = daemon.popen("exec", "victim", "--", "sh", "-c", "echo up; sleep 600")
    assert client.stdout.readline() == b"up\n"
    os.kill(pid, signal.SIGKILL)
    assert client.wait(60) == 125
    assert b"killed by SIGKILL" in client.stderr.read()
    assert state(daemon, "victim") == "FAILED"
    assert b"snapctl resume victim" in daemon.sh("victim", "true", status=125).stderr
    assert b"has failed" in daemon.ctl("pause", "victim", status=1).stderr

    daemon.sh("bystander", "true")
    daemon.ctl("resume", "victim")
    assert add(daemon, "victim", 1)[1] == 6


def test_a_vm_that_hangs_fails_its_calls_and_holds_up_no_other_session(pair):
    daemon, pid = pair
    os.kill(pid, signal.SIGSTOP)
    stuck = [daemon.popen("exec", "victim", "--", "true"), daemon.popen("snapshot", "victim")]
    daemon.sh("bystander", "true")
    daemon.ctl("ls")
    assert [client.poll() for client in stuck] == [None, None]

    assert [client.wait(60) for client in stuck] == [125, 1]
    assert "did not answer" in daemon.ctl_json("show", "victim")["failure"]
    wait_until(lambda: not is_alive(pid), "the hung VM to be ended")
    daemon.ctl("resume", "victim")
    assert add(daemon, "victim", 1)[1] == 6


def test_a_guest_that_panics_says_so_and_boots_afresh_with_its_files(pair):
    daemon, _ = pair
    assert b"Kernel panic" in daemon.sh("victim", "echo c >/proc/sysrq-trigger", status=125).stderr
    daemon.ctl("resume", "victim", "--cold")
    assert daemon.sh("victim", "test ! -e /run/ask && cat /file").text == "kept"


def test_a_wedged_guest_boots_afresh_without_waiting_to_be_declared_hung(new_daemon):
    daemon = new_daemon("--hang-timeout", "1h")
    session = daemon.create()
    daemon.sh(session, "echo kept > /file; echo 0 > /proc/sys/kernel/panic")
    client = daemon.popen("exec", session, "--", "sh", "-c", "echo c > /proc/sysrq-trigger")

    def is_wedged():
        try:
            daemon.ctl("file", "stat", session, "/", timeout=3)
        except subprocess.TimeoutExpired:
            return True
        return False

    wait_until(is_wedged, "the panic")
    daemon.ctl("resume", session, "--cold")
    assert client.wait(60) == 125
    assert daemon.sh(session, "cat /file").text == "kept"


def test_rm_works_from_every_state_and_leaks_nothing(new_daemon):
    daemon = new_daemon("--spares", 0, "--hang-timeout", "1h")
    daemon.ctl("rm", daemon.create())
    wait_until(lambda: not vm_pids(daemon))
    empty = holdings(daemon)

    def create(name):
        before = vm_pids(daemon)
        daemon.create("--name", name)
        return (vm_pids(daemon) - before).pop()

    os.kill(create("hung"), signal.SIGSTOP)
    os.kill(create("failed"), signal.SIGKILL)
    for name in ("running", "busy", "paused"):
        create(name)
    daemon.ctl("pause", "paused")
    await_state(daemon, "failed", "FAILED")
    clients = [
        daemon.popen("pause", "hung"),
        daemon.popen("exec", "busy", "--", "sh", "-c", "echo up; sleep 600"),
    ]
    assert clients[1].stdout.readline() == b"up\n"

    daemon.ctl("rm", "hung", "failed", "running", "busy", "paused", timeout=30)
    assert [client.wait(30) for client in clients] == [1, 125]
    assert daemon.sessions() == []
    wait_until(lambda: holds_at_most(daemon, empty), "the daemon to let go")
    daemon.create("--name", "hung")


def test_no_vm_mount_or_half_image_outlives_a_killed_daemon(new_daemon):
    daemon = new_daemon()
    with open("/proc/self/mounts") as mounts:
        mounts_before = mounts.read()
    first = daemon.create()
    daemon.sh(first, ADDER)
    add(daemon, first, 5)
    second = daemon.ctl("fork", first).text
    importing = daemon.popen("image", "import", "half", "-")
    importing.stdin.write(bytes(8 << 20))
    pids = vm_pids(daemon)
    assert len(pids) >= 2
    os.kill(min(qemu_pids(daemon)), signal.SIGSTOP)

    daemon.kill()
    importing.kill()
    wait_until(lambda: not any(map(is_alive, pids)), "the VMs to end")
    with open("/proc/self/mounts") as mounts:
        assert mounts.read() == mounts_before
    assert list((daemon.home / "scratch").iterdir()) == []

    daemon.start()
    assert [image["name"] for image in daemon.ctl_json("image", "ls")["images"]] == ["busybox"]
    assert [add(daemon, session, 1)[1] for session in (first, second)] == [6, 6]


def test_a_snapshot_that_another_qemu_cannot_load_is_refused_with_both_named(new_daemon, tmp_path):
    daemon = new_daemon()
    session = daemon.create()
    daemon.sh(session, "echo kept > /file")
    ours = daemon.ctl_json("show", session)["platform"]["vmmVersion"]
    # The real QEMU under another version's name, and without a device that the snapshot has.
    other = tmp_path / "qemu"
    other.write_text(
        "#!/bin/bash\n"
        '[ "$1" = --version ] && exec echo "QEMU emulator version 99.1.0"\n'
        'exec /usr/bin/qemu-system-x86_64 "${@/rtc=on/rtc=off}"\n'
    )
    other.chmod(0o755)
    daemon.restart("--qemu", other)

    refusal = daemon.ctl("resume", session, status=1).stderr.decode()
    assert f"qemu {ours} under" in refusal
    assert "qemu 99.1.0 under" in refusal
    assert ACCEL in refusal.lower()
    daemon.ctl("resume", session, "--cold")
    assert daemon.sh(session, "cat /file").text == "kept"


def test_a_hung_guest_can_be_rewound(pair):
    daemon, pid = pair
    os.kill(pid, signal.SIGSTOP)
    daemon.ctl("rewind", "victim", "victim@2")
    assert add(daemon, "victim", 1)[1] == 6


def test_a_stalled_upload_does_not_keep_a_paused_sessions_vm(new_daemon):
    daemon = new_daemon("--spares", 0)
    session = daemon.create()
    daemon.popen("file", "write", session, "/file")
    wait_until(lambda: daemon.ctl_json("show", session)["lastStep"] == "1", "the upload")
    daemon.ctl("pause", session)
    wait_until(lambda: not vm_pids(daemon), "the VM's process to be reaped")
    assert daemon.ctl_json("show", f"{session}@1")["state"] == "INTERRUPTED"


def test_a_stop_that_loses_a_session_exits_with_1(pair):
    daemon, pid = pair
    os.kill(pid, signal.SIGSTOP)
    daemon.process.terminate()
    assert daemon.process.wait(120) == 1
    assert "cannot pause session 'victim'" in daemon.log()


def test_a_fork_that_is_interrupted_leaves_no_session(new_daemon):
    daemon = new_daemon("--spares", 0)
    session = daemon.create()
    client = daemon.popen("fork", session, "-n", 16)
    wait_until(lambda: len(vm_pids(daemon)) > 1, "the first fork to start")
    client.send_signal(signal.SIGINT)
    assert client.wait(60) != 0
    wait_until(lambda: len(vm_pids(daemon)) == 1, "the forks to be ended")
    assert daemon.sessions() == [session]
