"""The Python SDK as it is shipped: generated files, its promises, installs and examples."""

import re
import shutil
import subprocess
import sys
from datetime import timedelta

import pytest

import python_surface
from compat import RELEASES
from conda import conda_environment
from harness import MEMORY, ROOT, SLOWDOWN
from snapvm import PolicyDeniedError, _codec, v1

pytest_plugins = ["python_fixtures"]

SDK = ROOT / "clients/python"
PIP_OFFLINE = ["--quiet", "--no-index", "--no-build-isolation", "--no-cache-dir"]


def run(*argv, status=0, **options):
    done = subprocess.run(
        argv, capture_output=True, text=True, timeout=600 * SLOWDOWN, check=False, **options
    )
    assert done.returncode == status, f"{argv}:\n{done.stdout[-4000:]}\n{done.stderr[-4000:]}"
    return done


def copy_sources(destination, *paths):
    junk = shutil.ignore_patterns("__pycache__", "*.egg-info", "build", "dist", ".*_cache")
    for path in paths:
        (destination / path).parent.mkdir(parents=True, exist_ok=True)
        if (ROOT / path).is_dir():
            shutil.copytree(ROOT / path, destination / path, symlinks=True, ignore=junk)
        else:
            shutil.copy(ROOT / path, destination / path)


def test_the_generated_files_are_fresh():
    run(ROOT / "scripts/generate-python", "--check")


def test_a_new_service_makes_them_stale_until_one_command_adds_it(tmp_path):
    sources = ["clients/python", "proto", "policy/presets.cc", "CMakeLists.txt"]
    copy_sources(tmp_path, "scripts/generate-python", *sources)
    (tmp_path / "proto/snapvm/v1/toy.proto").write_text(
        'syntax = "proto3"; package snapvm.v1;\n// Says "hi"\n'
        "message Toy { string from = 1; map<string, Toy> parts = 2; }\n"
        "service ToyService { rpc Play(Toy) returns (stream Toy); }"
    )
    generate = tmp_path / "scripts/generate-python"
    assert "descriptors.pb, v1.py" in run(generate, "--check", status=1).stderr
    run(generate)
    program = """
from snapvm import _codec, v1
toy = v1.ToyService.Play.request_type(parts={"a": v1.Toy(from_="x")})
assert _codec.decode(v1.Toy, _codec.encode(toy)) == toy
"""
    run(sys.executable, "-c", program, cwd=tmp_path / "clients/python/src")


def test_what_a_newer_daemon_adds_is_borne():
    unknown_field, unknown_state = b"\xf8\x01\x07", b"\x18\x63"
    assert _codec.decode(v1.Session, unknown_field + unknown_state) == v1.Session()
    # In a rule it may be a restriction, so it is sent back.
    rule = b"\x12\x01*" + unknown_field
    policy = b"\x0a" + bytes([len(rule)]) + rule
    assert _codec.encode(_codec.decode(v1.Policy, policy)) == policy


def test_what_is_empty_stays_apart_from_what_is_unset():
    never = v1.SessionSettings(idle_timeout=timedelta(0))
    for request in [
        v1.ForkSessionRequest(),
        v1.ForkSessionRequest(policy=v1.Policy(), settings=never),
        v1.WriteInputRequest(offset=0),
    ]:
        assert _codec.decode(type(request), _codec.encode(request)) == request


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_every_public_name_and_signature_is_kept(release):
    promised = set((release / "python-sdk.txt").read_text().splitlines())
    assert "Session.fork(count) defaults to 1" in promised
    assert sorted(promised - set(python_surface.present())) == []


@pytest.mark.parametrize(
    ("new", "breaks"),
    [
        ("def f(a: int | str, b: str = '', c: int = 0, *, d: int = 0) -> int", False),
        ("def f(a: int, b: str = '', *, c: int) -> int", True),
        ("def f(a: int, c: str = '') -> int", True),
        ("def f(a: int, *, b: str = '') -> int", True),
        ("def f(a: int, b: str = 'x') -> int", True),
        ("def f(a: str, b: str = '') -> int", True),
        ("def f(a: int, b: str = '') -> int | None", True),
        ("async def f(a: int, b: str = '') -> int", True),
    ],
)
def test_the_guard_tells_a_break_from_an_addition(new, breaks):
    def facts(head):
        names = {}
        exec(f"{head}: ...", names)
        return set(python_surface.facts("f", names["f"]))

    assert bool(facts("def f(a: int, b: str = '') -> int") - facts(new)) == breaks


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A repository that has nothing of snapvm but the SDK."""
    directory = tmp_path_factory.mktemp("checkout")
    copy_sources(directory, "clients/python", "LICENSE")
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    for words in (["init"], ["add", "."], [*identity, "commit", "--no-gpg-sign", "-m", "SDK"]):
        run("git", *words, cwd=directory)
    return directory


@pytest.fixture(scope="module")
def installed(checkout, tmp_path_factory):
    """An environment with Debian's libraries and, from a git URL, the SDK. It has no protoc."""
    directory = tmp_path_factory.mktemp("installed")
    run(sys.executable, "-m", "venv", "--system-site-packages", "--without-pip", directory)
    (directory / "bin/git").symlink_to(shutil.which("git"))
    url = f"git+file://{checkout}#subdirectory=clients/python"
    run("python", "-m", "pip", "install", *PIP_OFFLINE, url, env={"PATH": str(directory / "bin")})
    return directory


@pytest.fixture
def python(installed, daemon, tmp_path):
    """Runs Python outside the checkout, and returns what it prints."""

    def python(*argv, status=0, **variables):
        env = daemon.env | {"PYTHONPATH": "", "PATH": str(installed / "bin")} | variables
        done = run("python", *argv, status=status, env=env, cwd=tmp_path)
        assert status or done.stderr == ""
        return done.stdout + done.stderr

    return python


def test_the_manuals_first_program(python, installed):
    assert list(installed.glob("lib/*/site-packages/snapvm/py.typed"))
    program = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)[
        0
    ]
    program = program.replace('"base"', f'"busybox", memory="{MEMORY}"')
    assert python("-c", program) == "hello from try-1\nhello from try-2\nhello\n"


def test_the_agent_loop_example(python):
    lines = python(SDK / "examples/agent_loop.py", "busybox").splitlines()
    assert [line.rsplit(":", 1)[0] for line in lines[:3]] == [
        "turn 1: 2 failing, undone",
        "turn 2: 2 failing, undone",
        "turn 3: 0 failing, kept",
    ]
    assert [line for line in lines if line.startswith("+")] == [
        "+++ b/src/calc.sh",
        "+add() { echo $(($1 + $2)); }",
    ]


def test_the_best_of_n_example(python, daemon):
    assert python(SDK / "examples/best_of_n.py", "busybox").splitlines() == [
        "1 passed: tail -n 1",
        "3 passed: sort -n | tail -n 1",
        "2 passed: sort | tail -n 1",
        "kept: sort -n | tail -n 1",
    ]
    assert daemon.sessions() == []


def test_the_auditors_example(python, daemon, vm, tmp_path):
    vm.policy.deny(writes=["/etc"])
    with pytest.raises(PolicyDeniedError):
        vm.files.write("/etc/job", "")
    head = vm.commands.run(["touch", "/etc/job"]).step.record_head
    vm.remove()
    token = daemon.ctl("token", "create", "review", "--role", "auditor").text
    audit = [SDK / "examples/auditor.py", vm.name, "/etc", "--head"]

    said = python(*audit, head, "--bundle", "evidence", SNAPVM_TOKEN=token)
    assert re.search(r"^refused: .*/etc/job", said, re.MULTILINE)
    assert "step 2, by local: touch /etc/job\n  added '/etc/job'\n" in said
    assert (tmp_path / "evidence").stat().st_size == int(re.findall(r"wrote (\d+)", said)[0])
    assert "NOT intact" in python(*audit, "2:" + "0" * 64, status=1, SNAPVM_TOKEN=token)


# Between them these use each shape of call, TLS, cancellation and every kind of field.
ON_NEW_LIBRARIES = [
    "test_python_sessions.py::test_forks_snapshots_and_rewinds",
    "fake/test_python_sessions.py::test_bad_arguments_are_named",
    "test_python_commands.py::test_file_errors_are_pythons_own",
    "test_python_asyncio.py::test_calls_overlap_and_take_coroutines_and_async_iterables",
    "fake/test_python_connection.py::test_tls_and_tokens",
    "test_python_connection.py::test_calls_outlast_a_restart_and_give_up_in_time",
    "fake/test_python_connection.py::test_odd_homes_are_reached_waits_end_and_nothing_leaks",
    "test_python_package.py::test_what_is_empty_stays_apart_from_what_is_unset",
    "test_python_package.py::test_what_a_newer_daemon_adds_is_borne",
]


def test_a_wheel_works_with_conda_forges_grpcio_and_protobuf(checkout, tmp_path):
    packages = ["python", "grpcio", "protobuf", "pip", "setuptools", "pytest"]
    python = conda_environment("python-sdk", *packages) / "bin/python"
    run(
        python,
        "-m",
        "pip",
        "wheel",
        *PIP_OFFLINE,
        "--no-deps",
        "-w",
        tmp_path,
        checkout / "clients/python",
    )
    (wheel,) = tmp_path.glob("snapvm-*-py3-none-any.whl")
    run(python, "-m", "pip", "install", *PIP_OFFLINE, "--no-deps", "-t", tmp_path / "site", wheel)
    tests = [f"{ROOT}/tests/e2e/{name}" for name in ON_NEW_LIBRARIES]
    run(python, "-B", "-m", "pytest", "-q", "-o", f"pythonpath={tmp_path / 'site'}", *tests)
