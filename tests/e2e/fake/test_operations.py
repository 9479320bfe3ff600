"""Running a daemon: its port, its socket's group, its configuration, health, metrics and log."""

import json
import os
import re
import shutil
import socket
import stat
import subprocess
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest

from callers import Caller, Port, certify, logged, method_names, path_of, scrape, tls_flags
from harness import SNAPCTL, SNAPVMD, waiver_flags

HEALTH = "/grpc.health.v1.Health/"
SERVING = b"\x08\x01"
REFLECTION = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"
LIST_SERVICES = b"\x3a\x00"


@pytest.fixture(scope="module")
def port(new_module_daemon, tmp_path_factory):
    flags = ["--metrics", "0", "--log-format", "json", "--log-level", "debug", "--spares", "0"]
    return Port(new_module_daemon, tmp_path_factory.mktemp("tls"), *flags)


def refusal(home, *flags):
    """The one line with which a daemon refuses to start."""
    argv = [SNAPVMD, "--home", home, "--allow-emulation", *waiver_flags(), *flags]
    done = subprocess.run(argv, capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode in (1, 2)
    (line,) = done.stderr.splitlines()
    return line


def test_a_port_needs_tls_and_a_token(port, tmp_path):
    home, file = tmp_path / "home", tmp_path / "token"
    tls = tls_flags(port.directory)
    assert "only over TLS" in refusal(home, "--listen", "127.0.0.1:0")
    assert "needs a token" in refusal(home, *tls)
    assert "No such file" in refusal(home, *tls, "--admin-token-file", file)
    for text, cause in [("", "is empty"), ("\ufeff \r\n", "is empty"), ("short", "5 characters")]:
        file.write_text(text)
        assert cause in refusal(home, *tls, "--admin-token-file", file)


def test_a_stored_token_opens_the_port_until_it_is_revoked(port, new_daemon):
    daemon = new_daemon(image=None)
    secret = daemon.ctl("token", "create", "first", "--role", "admin").text
    daemon.restart(*tls_flags(port.directory))
    caller = Caller(daemon, logged(daemon, r"TLS on (\S+)"), secret, port.directory / "ca.pem")
    caller.ctl("token", "revoke", "first")
    daemon.stop()
    assert "needs a token" in refusal(daemon.home, *tls_flags(port.directory))


def test_a_bad_certificate_or_a_taken_port_stops_the_start(port, tmp_path):
    directory = port.directory
    certify(directory, "old", "ca", "IP:127.0.0.1", days=-1)
    good = [*tls_flags(directory), "--admin-token-file", directory / "token"]
    for flags, cause in [
        (tls_flags(directory, "old"), "expired on"),
        (["--tls-key", directory / "ca.key"], "is not the key of"),
        (["--tls-key", directory / "daemon.pem"], "holds no private key"),
        (["--tls-cert", directory / "daemon.key"], "holds no certificate"),
        (["--listen", port.address], "already in use"),
        (["--metrics", port.address], "already in use"),
    ]:
        assert cause in refusal(tmp_path, *good, *flags)


def test_a_client_says_what_is_wrong_with_the_way_to_a_daemon(port, tmp_path):
    certify(tmp_path, "stranger")
    by_name = port.address.replace("127.0.0.1", "localhost")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for env, cause in [
            ({"SNAPVM_CA_FILE": str(tmp_path / "stranger.pem")}, "is not vouched for by '/"),
            ({"SNAPVM_CA_FILE": ""}, "this system's authorities"),
            ({"SNAPVM_CA_FILE": str(tmp_path / "stranger.key")}, "holds no certificate"),
            ({"SNAPVM_CA_FILE": str(tmp_path / "none")}, "No such file"),
            ({"SNAPVM_ADDR": by_name}, "is not for the name 'localhost'"),
            ({"SNAPVM_ADDR": f"127.0.0.1:{closed.getsockname()[1]}"}, "no daemon answers"),
            ({"SNAPVM_TOKEN": "wrong"}, "knows no such token"),
            ({"SNAPVM_TOKEN": "\n"}, "SNAPVM_TOKEN is empty"),
        ]:
            assert cause in port.operator.error("ls", env=env)
    assert "set SNAPVM_TOKEN" in port.bearer(None).error("ls")


def test_a_client_follows_a_chain_to_a_daemon_with_a_name(port, new_daemon):
    directory = port.directory
    certify(directory, "middle", "ca")
    certify(directory, "named", "middle", "DNS:localhost")
    chain = (directory / "named.pem").read_text() + (directory / "middle.pem").read_text()
    (directory / "named.pem").write_text(chain, newline="\r\n")
    flags = [*tls_flags(directory, "named"), "--admin-token-file", directory / "token"]
    daemon = new_daemon(*flags, image=None)
    address = "localhost:" + logged(daemon, r"TLS on \S+:(\d+)")
    as_system = {"SNAPVM_CA_FILE": "", "SSL_CERT_FILE": str(directory / "ca.pem")}
    for env in ({}, as_system):
        assert address in port.operator.ctl("whoami", env={"SNAPVM_ADDR": address, **env}).text


def test_a_token_is_never_sent_in_clear(port):
    def listen(server):
        with server.accept()[0] as peer:
            peer.sendall(b"\0\0\0\4\0\0\0\0\0")  # How a server of plain HTTP/2 begins.
            return b"".join(iter(lambda: peer.recv(65536), b""))

    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor(1) as pool:
        server.settimeout(60)
        heard = pool.submit(listen, server)
        env = {"SNAPVM_ADDR": f"127.0.0.1:{server.getsockname()[1]}"}
        assert "did not answer in TLS" in port.operator.error("ls", env=env)
        assert heard.result().startswith(b"\x16\x03")
        assert port.operator.secret.encode() not in heard.result()
    plain = Caller(port.daemon, port.address, None)
    assert plain.call("GetDaemon").code == "UNAVAILABLE"


def test_doctor_reports_on_a_remote_daemon_and_not_on_this_host(port):
    def results(caller, status):
        report = json.loads(caller.ctl("--json", "doctor", status=status).stdout)
        return {check["name"]: check["result"] for check in report["checks"]}

    found = results(port.operator, 0)
    assert found["daemon"] == found["tls"] == found["qemu"] == "PASSED"
    found = results(port.bearer("wrong"), 1)
    assert found["daemon"] == "FAILED"
    assert "qemu" not in found


def test_only_a_health_check_needs_no_token(port):
    nobody, wrong = port.bearer(None), port.bearer("wrong")
    for caller in (nobody, port.operator, port.on_socket(None)):
        assert caller.call_path(HEALTH + "Check").data == SERVING
    assert port.operator.call_path(HEALTH + "Watch").data == SERVING
    assert wrong.call_path(HEALTH + "Check").code == "UNAUTHENTICATED"
    for caller in (nobody, wrong):
        assert caller.call_path(HEALTH + "Watch").code == "UNAUTHENTICATED"
        assert caller.call_path(REFLECTION, LIST_SERVICES).code == "UNAUTHENTICATED"


def test_health_tells_of_a_shutdown(new_daemon):
    daemon = new_daemon(image=None)
    caller = Caller(daemon, f"unix:{daemon.socket_path}", None)
    states = caller.open(HEALTH + "Watch", b"")
    assert next(states) == SERVING
    daemon.stop()
    assert next(states) == b"\x08\x02"


def test_reflection_lists_and_describes_every_service(port):
    services = {path_of(method).split("/")[1].encode() for method in method_names()}
    listed = port.operator.call_path(REFLECTION, LIST_SERVICES).data
    for service in [*services, b"grpc.health.v1.Health"]:
        assert service in listed
        file_with_symbol = bytes([0x22, len(service)]) + service
        assert b"proto3" in port.operator.call_path(REFLECTION, file_with_symbol).data, service


def test_metrics_follow_what_happens_and_name_nobody(port):
    before = scrape(port.daemon)
    agent = port.caller("tenant")
    agent.create("--name", "private-name")
    agent.ctl("exec", "private-name", "--", "sh", "-c", "head -c 1048576 /dev/urandom > /f")
    agent.ctl("show", "missing", status=1)
    port.bearer("wrong").call("Exec")
    port.bearer("wrong").call_path("/made.Up/Invented")
    assert scrape(port.daemon)['snapvm_sessions{state="running"}'] == 1
    agent.ctl("pause", "private-name")
    after = scrape(port.daemon)
    grown = {name: value - before.get(name, 0) for name, value in after.items()}
    assert after['snapvm_sessions{state="running"}'] == 0
    assert after['snapvm_sessions{state="paused"}'] == 1
    assert grown['snapvm_calls_total{code="OK",method="Exec"}'] == 1
    assert grown['snapvm_calls_total{code="UNAUTHENTICATED",method="Exec"}'] == 1
    assert grown['snapvm_calls_total{code="UNAUTHENTICATED",method="other"}'] == 1
    assert grown['snapvm_steps_total{kind="exec",state="done"}'] == 1
    assert grown['snapvm_steps_total{kind="create",state="done"}'] == 1
    assert grown['snapvm_snapshot_seconds_count{phase="durable"}'] >= 2
    assert grown["snapvm_snapshot_added_bytes_total"] > 2**20
    assert grown["snapvm_store_page_bytes"] > 2**20
    assert not re.search("tenant|private-name|Invented|snapvm_[0-9a-f]{64}", "".join(after))
    agent.ctl("rm", "private-name")


def test_every_line_of_a_json_log_is_json(port, tmp_path):
    name = 'a"b\\c\n{"level":"forged"}\x1b[2Jé'
    assert port.operator.call("GetSession", session=name).code == "NOT_FOUND"
    with socket.create_connection(("127.0.0.1", int(port.address.split(":")[1]))) as plain:
        plain.sendall(b"GET / HTTP/1.1\r\n\r\n")
        logged(port.daemon, "gRPC: (Handshake failed)")
    logged(port.daemon, "(forged)")
    entries = [json.loads(line) for line in port.daemon.log().splitlines()]
    for entry in entries:
        assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", entry["time"])
        assert entry["level"] in ("debug", "info", "warning", "error")
    (entry,) = [entry for entry in entries if "forged" in entry["message"]]
    assert 'a"b\\c\\n{"level":"forged"}\\x1b[2Jé' in entry["message"]
    assert (entry["method"], entry["caller"]) == ("GetSession", "operator")
    line = refusal(tmp_path, "--log-format", "json", *tls_flags(port.directory))
    assert json.loads(line)["level"] == "error"


def test_a_daemon_runs_from_a_configuration_file(port, new_daemon):
    config = port.directory / "snapvmd.toml"
    config.write_text("""
        listen = "127.0.0.1:0"
        tls-cert = "daemon.pem"
        tls-key = "daemon.key"
        admin-token-file = "token"
        log-format = "json"
    """)
    daemon = new_daemon("--config", config, "--log-format", "text", image=None)
    address = logged(daemon, r" info listening with TLS on (\S+)")
    assert "operator" in port.operator.ctl("whoami", env={"SNAPVM_ADDR": address}).text
    config.write_text('\nlisten = "7443"\n')
    assert f"{config}:2: listen: '7443' is not" in refusal(daemon.home, "--config", config)


def test_the_socket_is_the_owners_alone_unless_a_group_is_given(new_daemon):
    is_root = os.geteuid() == 0
    user, group = 61001, 61002 if is_root else os.getegid()
    daemon = new_daemon(image=None)
    daemon.home.parent.chmod(0o755)
    snapctl = shutil.copy(SNAPCTL, daemon.home.parent)

    def check(mode, to_a_member):
        assert stat.S_IMODE(daemon.socket_path.stat().st_mode) == mode
        for path in {daemon.home, *daemon.home.iterdir()} - {daemon.socket_path}:
            assert path.stat().st_mode & 0o067 == 0, path
        if not is_root:
            warnings.warn("the socket is NOT tried as other users, which takes root", stacklevel=1)
            return
        for groups, wanted in [([group], to_a_member), ([], b"may not open")]:
            ids = {"user": user, "group": user, "extra_groups": groups}
            argv = [snapctl, "whoami"]
            done = subprocess.run(argv, env=daemon.env, capture_output=True, check=False, **ids)
            assert wanted in done.stdout + done.stderr

    check(0o600, b"may not open")
    daemon.restart("--socket-group", group)
    check(0o660, b"admin")
    daemon.restart()
    check(0o600, b"may not open")
    daemon.stop()
    assert "there is no group" in refusal(daemon.home, "--socket-group", "no-such-group")
