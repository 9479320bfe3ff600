"""What `cmake --install` leaves, used from where it is. scripts/test-clean tries the packages."""

import os
import pty
import re
import select
import shutil
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

import harness
from compat import command_line
from conda import cannot_run
from harness import BUILD, ROOT, SLOWDOWN


def run(*argv, status=0, **options):
    done = subprocess.run(argv, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == status, f"{argv}:\n{done.stdout[-3000:]}{done.stderr[-3000:]}"
    return done


def install(prefix, destdir="", **options):
    env = os.environ | {"DESTDIR": str(destdir)}
    return run("cmake", "--install", BUILD, "--prefix", prefix, env=env, **options)


def need(program):
    if shutil.which(program) is None:
        cannot_run(f"{program} is not installed; run scripts/setup test")


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    directory = tmp_path_factory.mktemp("install") / "a prefix"
    install(directory)
    yield directory
    shutil.rmtree(directory)


@pytest.fixture(scope="module")
def daemon(prefix, new_module_daemon):
    """The installed daemon, driven by the installed snapctl, with the session "work"."""
    daemon = new_module_daemon(start=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(harness, "SNAPVMD", prefix / "bin/snapvmd")
        patch.setattr(harness, "SNAPCTL", prefix / "bin/snapctl")
        daemon.start()
        daemon.create("--name", "work")
        daemon.sh("work", "echo hello > /note")
        daemon.ctl("snapshot", "work", "--name", "written")
        yield daemon


def test_the_installed_programs_fork_a_guest_and_read_its_disk(prefix, daemon):
    assert os.readlink(f"/proc/{daemon.pid}/exe") == str(prefix / "bin/snapvmd")
    fork = daemon.ctl("fork", "work").text
    daemon.sh(fork, "echo again >> /note")
    assert daemon.ctl("diff", "work", fork, "/note").text.endswith(" hello\n+again")
    daemon.ctl("rm", fork)


def test_a_program_finds_the_sdk_and_all_that_it_needs(prefix, daemon, tmp_path):
    for proto in (ROOT / "proto").glob("**/*.proto"):
        header = proto.relative_to(ROOT / "proto").with_suffix(".pb.h")
        assert (prefix / "include" / header).exists()
    # No header includes one that was left in the checkout.
    includes = "".join(f'#include "{path}"\n' for path in prefix.glob("include/**/*.h"))
    run("c++", "-std=c++20", "-M", "-I", prefix / "include", "-xc++", "-", input=includes)

    shutil.copy(prefix / "share/snapvm/examples/try_in_forks.cc", tmp_path / "main.cc")
    # With the whole archive, a library that any part of the SDK lacks fails the link.
    (tmp_path / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.25)
        project(consumer CXX)
        find_package(snapvm 0.1 REQUIRED)
        find_package(snapvm REQUIRED)
        add_executable(main main.cc)
        target_link_libraries(main $<LINK_LIBRARY:WHOLE_ARCHIVE,snapvm::client>)
    """)
    run("cmake", "-GNinja", "-S", tmp_path, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    assert str(ROOT) not in (tmp_path / "build.ninja").read_text()
    run("cmake", "--build", tmp_path)
    assert run(tmp_path / "main", "work", "cat /note", env=daemon.env).stdout == "hello\nexit 0\n"


def test_a_scoped_session_ends_with_its_scope(daemon):
    assert "[  PASSED  ] 5 tests" in run(BUILD / "tests/sdk_test", env=daemon.env).stdout
    assert daemon.sessions() == ["work"]


def test_a_client_turns_to_the_system_daemon_only_if_its_user_has_no_home(prefix, daemon, tmp_path):
    def ls(status=0, **variables):
        script = 'mount -t tmpfs none /var/lib && ln -s "$1" /var/lib/snapvm && exec "$2" ls -q'
        unshare = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() != 0 else [])]
        argv = [*unshare, "sh", "-c", script, "sh", daemon.home, prefix / "bin/snapctl"]
        done = run(*argv, status=status, env={"PATH": os.environ["PATH"], **variables})
        return done.stdout + done.stderr

    assert ls(HOME=tmp_path) == ls() == "work\n"
    assert f"{tmp_path}/named/snapvmd.sock" in ls(1, SNAPVM_HOME=tmp_path / "named")
    (tmp_path / ".local/share/snapvm").mkdir(parents=True)
    assert f"{tmp_path}/.local/share/snapvm/snapvmd.sock" in ls(1, HOME=tmp_path)


@pytest.mark.parametrize("abstract", [False, True])
def test_the_daemon_tells_its_manager_when_it_answers(new_daemon, tmp_path, monkeypatch, abstract):
    daemon = new_daemon(image=None, start=False)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("\0" * abstract + str(tmp_path / "manager"))
        manager.settimeout(60 * SLOWDOWN)
        monkeypatch.setenv("NOTIFY_SOCKET", "@" * abstract + str(tmp_path / "manager"))
        daemon.launch()
        assert manager.recv(100) == b"READY=1"
    assert daemon.sessions() == []


def test_the_service_is_not_set_up_to_weaken_isolation(prefix):
    unit = (prefix / "lib/systemd/system/snapvmd.service").read_text()
    config = prefix / "etc/snapvm/snapvmd.toml"
    assert re.findall("^ExecStart=(.*)", unit, re.M) == [
        f'"{prefix}/bin/snapvmd" --config "{config}" --token-socket /run/snapvm/token.sock'
    ]
    assert re.findall(r"^([a-z-]+) =", config.read_text(), re.M) == ["home", "socket-group"]


def test_the_gateways_service_has_only_the_token_socket(prefix):
    need("systemd-analyze")
    units = sorted(prefix.glob("lib/systemd/system/*"))
    assert [unit.name for unit in units] == ["snapvm-gateway.service", "snapvmd.service"]
    text = units[0].read_text()
    assert "SNAPVM_ADDR=unix:/run/snapvm/token.sock" in text and "\nDynamicUser=yes" in text
    assert not re.search("^(User|Group|SupplementaryGroups)=", text, re.M)
    assert run("systemd-analyze", "verify", "--man=no", *units).stderr == ""
    run("systemd-analyze", "security", "--offline=true", "--threshold=15", units[0])


def test_each_setting_that_the_configuration_suggests_is_accepted(prefix, tmp_path):
    text = (prefix / "etc/snapvm/snapvmd.toml").read_text()
    (tmp_path / "all.toml").write_text(re.sub(r"^#(?=[a-z])", "", text, flags=re.M))
    run(prefix / "bin/snapvmd", "--config", tmp_path / "all.toml", "--version")


@pytest.mark.parametrize(("where", "etc"), [("usr", "etc"), ("usr/local", "usr/local/etc")])
def test_installing_spares_snapds_snapctl_and_the_operators_settings(tmp_path, where, etc):
    (tmp_path / "usr/bin").mkdir(parents=True)
    (tmp_path / "usr/bin/snapctl").symlink_to("../lib/snapd/snapctl")
    config = tmp_path / etc / "snapvm/snapvmd.toml"
    config.parent.mkdir(parents=True)
    config.write_text("spares = 0\n")

    assert "snapvm's is snapvmctl" in install(f"/{where}", tmp_path).stderr
    assert os.readlink(tmp_path / "usr/bin/snapctl") == "../lib/snapd/snapctl"
    assert not os.path.lexists(tmp_path / "usr/local/bin/snapctl")
    assert run(tmp_path / where / "bin/snapvmctl", "--version").stdout.startswith("snapctl ")
    assert config.read_text() == "spares = 0\n"
    shutil.rmtree(tmp_path / "usr")


def test_a_prefix_that_would_be_read_as_code_is_refused(tmp_path):
    assert "systemd unit" in install(tmp_path / "it's", status=1).stderr
    assert list(tmp_path.iterdir()) == []


def test_the_man_pages_have_every_command_and_flag(prefix):
    need("man")
    pages = {path.stem: path.read_text() for path in prefix.glob("share/man/man*/*")}
    flags = [re.match(r"(.*?) (?:(--\S+)|with|reads)", fact) for fact in command_line.present()]
    assert len(flags) > 400
    for command, flag in (match.groups("") for match in flags):
        assert flag.replace("-", r"\-") in pages[command.replace(" ", "-")], (command, flag)

    def man(*words):
        env = os.environ | {"MANPATH": str(prefix / "share/man"), "LC_ALL": "C.UTF-8"}
        done = run("man", "--warnings", *words, env=env)
        assert done.stderr == ""
        return done.stdout

    assert "snapctl exec work -- sh -c 'echo hello > /greeting'" in man("snapvmctl")
    assert re.search(r"--preset PRESET\s+\w", man("snapctl", "image-build"))
    assert re.search(r"--allow-emulation\s+run without KVM", man("snapvmd"))


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("snapctl rew", "words rewind"),
        ("snapctl --json image b", "words build"),
        ("snapctl snapshot ", "words ls rm work"),
        ("snapctl rewind w", "words work"),
        ("snapctl rewind work w", "words work written"),
        ("snapctl rewind work work ", "words"),
        ("snapctl rm work w", "words work"),
        ("snapctl image rm ", "words busybox"),
        ("snapctl create --image ", "words busybox"),
        ("snapctl create --image=b", "words busybox"),
        ("snapctl create --name ", "words"),
        ("snapctl create --name a --nam", "words"),
        ("snapctl create --policy ", "files"),
        ("snapctl cat work ", "words"),
        ("snapctl audit verify ", "files work"),
        ("snapctl exec -u root w", "words work"),
        ("snapctl exec work --cw", "words --cwd"),
        ("snapctl exec work ls --cw", "words"),
        ("snapctl --home /no/such/home exec ", "words"),
        ("snapctl no-such ", "words"),
        ("snapvmd --allow", "words --allow-emulation"),
        ("snapvmd --config ", "files"),
        ("snapvmd --spares ", "words"),
    ],
)
def test_completion_offers_what_may_stand_there(prefix, daemon, line, offered):
    done = run(prefix / "libexec/snapvm/snapvm-complete", *line.split(" "), env=daemon.env)
    assert " ".join(each.split("\t")[0] for each in done.stdout.splitlines()) == offered


def test_completion_passes_on_no_name_that_a_shell_could_read_as_code(prefix, tmp_path):
    def field(number, data):
        return bytes([number << 3 | 2, len(data)]) + data

    # No snapvmd gives such names. This is a ListSessionsResponse.
    names = [b"$(id)", b"a;b", b"`id`", b"a\nb", b"a\x1b[2J", b"a b", b"*", b"plain"]
    sessions = b"".join(field(1, field(2, name)) for name in names)
    methods = {"ListSessions": grpc.unary_unary_rpc_method_handler(lambda *_: sessions)}
    handler = grpc.method_handlers_generic_handler("snapvm.v1.SessionService", methods)
    server = grpc.server(ThreadPoolExecutor(1), [handler])
    server.add_insecure_port(f"unix:{tmp_path}/snapvmd.sock")
    server.start()
    try:
        complete = prefix / "libexec/snapvm/snapvm-complete"
        done = run(complete, "snapctl", "--home", tmp_path, "exec", "", env={})
    finally:
        server.stop(None).wait()
    assert done.stdout == "words\nplain\tsession\n"


def test_completion_gives_up_on_a_daemon_that_does_not_answer(prefix, daemon):
    complete = prefix / "libexec/snapvm/snapvm-complete"
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        start = time.monotonic()
        assert run(complete, "snapctl", "exec", "", env=daemon.env, status=1).stdout == ""
        assert time.monotonic() - start < 15 * SLOWDOWN
    finally:
        daemon.process.send_signal(signal.SIGCONT)


# How to start each shell with its usual completion, and a snapctl that shows its arguments.
SHOW = r"printf '<%s>' got"
SHELLS = {
    "bash": (
        ["--norc"],
        f'. /usr/share/bash-completion/bash_completion; snapctl() {{ {SHOW} "$@" end; }}',
    ),
    "zsh": (
        ["-f"],
        'fpath=("$XDG_DATA_DIRS/zsh/site-functions" $fpath); autoload compinit; compinit -uD; '
        f'snapctl() {{ {SHOW} "$@" end; }}',
    ),
    "fish": ([], f"function snapctl; {SHOW} $argv end; end"),
}


@pytest.mark.parametrize("shell", SHELLS)
def test_the_tab_key_completes_in_a_real_shell(prefix, daemon, tmp_path, shell):
    need(shell)
    flags, setup = SHELLS[shell]
    (tmp_path / "rules $(touch ran).toml").touch()
    # Otherwise fish starts to make completions of all the host's man pages.
    (tmp_path / ".local/share/fish/generated_completions").mkdir(parents=True)
    env = {name: value for name, value in daemon.env.items() if not name.startswith("XDG_")}
    env |= {"HOME": str(tmp_path), "TERM": "xterm", "XDG_DATA_DIRS": str(prefix / "share")}
    env["PATH"] = f"{prefix}/bin:{env['PATH']}"
    ours, theirs = pty.openpty()
    terminal = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)

    def enter(keys):
        os.write(ours, f"{keys}\r".encode())
        screen = ""
        while not (shown := re.search("<got><(.*)><end>", screen)):
            assert select.select([ours], [], [], 30 * SLOWDOWN)[0], f"{keys!r} gave {screen!r}"
            screen += os.read(ours, 65536).decode(errors="replace")
        return shown[1].split("><")

    argv = ["setsid", "--ctty", shell, *flags, "-i"]
    with subprocess.Popen(argv, env=env, cwd=tmp_path, **terminal) as process:
        try:
            assert enter(f"{setup}; snapctl ready") == ["ready"]
            assert enter("snapctl rewi\two\twr\t") == ["rewind", "work", "written"]
            assert enter("snapctl create --image=b\t--pol\tru\t") == [
                "create",
                "--image=busybox",
                "--policy",
                "rules $(touch ran).toml",
            ]
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)
    assert not (tmp_path / "ran").exists()
