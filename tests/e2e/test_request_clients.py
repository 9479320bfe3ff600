"""Real programs and the less usual parts of HTTP, through inspection."""

import hashlib
import re
from pathlib import Path

import pytest

from harness import wait_until
from outside import recorded
from packages import apt_script, lend_node, make_apt_repository, make_wheel
from web import allow

pytest_plugins = ["web_fixtures"]

MIB = 1 << 20


@pytest.fixture(scope="module")
def daemon(new_module_daemon, web_flags):
    return new_module_daemon(*web_flags, image="debian")


@pytest.fixture
def url(daemon, session, web):
    allow(daemon, session, web, f"inspect:{web.at('a.test')}")
    return web.url("a.test")


def python(daemon, session, program):
    return daemon.ctl("exec", session, "--", "python3", "-S", "-c", program).text


def test_apt_needs_no_set_up(daemon, session, url, tmp_path):
    make_apt_repository(tmp_path)
    assert daemon.sh(session, apt_script(url), timeout=300).text.endswith("installed")
    assert any(
        each["request"]["url"].endswith(".deb")
        for each in recorded(daemon, session, "REQUEST_ENDED")
    )


def test_pip_and_python_need_no_set_up_and_the_disk_is_left_alone(daemon, session, url, tmp_path):
    wheel = make_wheel(tmp_path)
    fetch = f"import urllib.request as r; print(r.urlopen('{url}/count').read().decode())"
    assert daemon.ctl("exec", session, "--user", "nobody", "--", "python3", "-c", fetch).text == "1"
    assert daemon.ctl("diff", f"{session}@0", session, "--name-status").text == ""
    pip = "python3 $(echo /usr/share/python-wheels/pip-*.whl)/pip --disable-pip-version-check"
    script = f"{pip} install -q --no-index --target /t {url}/{wheel} && python3 /t/greeting.py"
    assert daemon.sh(session, script, timeout=300).text == "installed"


def test_node_needs_no_set_up(daemon, session, url, web, tmp_path):
    node = lend_node(daemon, session, tmp_path)
    get = f"require('https').get('{url}/count', (answer) => answer.pipe(process.stdout));"
    only_http2 = (
        f"require('http2').connect('{url}').on('error', (error) => console.log(error.code))"
    )
    done = daemon.sh(session, f'{node} --jitless -e "{get}{only_http2}"', timeout=300)
    assert sorted(done.text.split())[0] == "1"
    assert b"it speaks only HTTP/2" in done.stderr
    assert web.lines == ["GET /count"]


def test_a_shell_that_was_open_before_the_rule_trusts_too(daemon, session, web):
    in_shell = ("exec", session, "--shell", "s", "--")
    assert daemon.ctl(*in_shell, "echo ${SSL_CERT_FILE-none}").text == "none"
    allow(daemon, session, web, f"read:{web.at('a.test')}")
    assert daemon.ctl(*in_shell, f"curl -sS {web.url('a.test')}/count").text == "1"
    # The system's own authorities stay trusted.
    assert int(daemon.ctl(*in_shell, "grep -c BEGIN $SSL_CERT_FILE").text) > 100


def test_one_connection_carries_many_requests(daemon, session, url, web):
    each = "-sS -w '%{num_connects} '"
    requests = [
        f"{url}/count",
        f"-o /dev/null -I {url}/echo",
        f"-d abc -H 'Transfer-Encoding: chunked' {url}/digest",
        f"--http2 {url}/once",
        f"{url}/count",
    ]
    done = daemon.sh(session, "curl " + " --next ".join(f"{each} {words}" for words in requests))
    assert done.text == f"1\n1 0 {hashlib.md5(b'abc').hexdigest()}0 until the end\n0 2\n0"
    assert web.connections == 2
    assert daemon.sh(session, f"curl -sS --http1.0 {url}/bytes/70000 | wc -c").text == "70000"
    assert daemon.sh(session, f"curl -sS {url}/cut", status=18).text == "ab"


def test_events_arrive_as_they_are_sent(daemon, session, url, web):
    client = daemon.popen("exec", session, "--", "curl", "-sSN", f"{url}/events")
    assert client.stdout.readline() == b"data: first\n"
    web.proceed.set()
    assert client.stdout.read() == b"\ndata: second\n\n"


def test_a_websocket_carries_frames_and_no_secret(daemon, session, url, web):
    daemon.ctl("secret", "set", "KEY", "--host", web.at("a.test"), input=b"0123456789")
    daemon.ctl("policy", "allow", session, "--secret", "KEY")
    program = f"""
import os, socket, ssl
link = ssl.create_default_context().wrap_socket(
    socket.create_connection(("a.test", {web.port})), server_hostname="a.test")
link.sendall(b"GET /socket HTTP/1.1\\r\\nHost: a.test\\r\\nUpgrade: websocket\\r\\n"
             b"Connection: Upgrade\\r\\nSec-WebSocket-Key: abc\\r\\n"
             b"Authorization: %s\\r\\n\\r\\n" % os.environb[b"KEY"])
answer = link.makefile("rb")
print(answer.readline().split()[1].decode())
while answer.readline().strip(): pass
for word in (b"one", b"two"):
    link.sendall(b"\\x81\\x83\\0\\0\\0\\0" + word)
    print(answer.read(answer.read(2)[1]).decode())"""
    assert python(daemon, session, program).split() == ["101", "one" + 10 * "*", "two" + 10 * "*"]
    assert web.seen[0].headers["authorization"] == "0123456789"
    assert recorded(daemon, session, "REQUEST_SENT")[0]["request"]["method"] == "WEBSOCKET"


def heap_mib(daemon):
    status = Path(f"/proc/{daemon.pid}/status").read_text()
    return int(re.search(r"RssAnon:\s*(\d+)", status)[1]) // 1024


def test_bodies_stream_in_bounded_memory(daemon, session, url, web):
    size = 64 * MIB
    upload = f"head -c {size} /dev/zero | curl -sS -T - {url}/digest"
    assert daemon.sh(session, upload, timeout=300).text == hashlib.md5(bytes(size)).hexdigest()

    # The server has 4 GiB to send to a guest that has stopped reading.
    before = heap_mib(daemon)
    reader = f"head -c {MIB} > /dev/null; echo stalled; sleep 3; echo over"
    stall = f"curl -sS {url}/bytes/{4 << 30} | ({reader})"
    client = daemon.popen("exec", session, "--", "sh", "-c", stall)
    assert (client.stdout.readline(), client.stdout.readline()) == (b"stalled\n", b"over\n")
    assert heap_mib(daemon) - before < 32
    client.wait(60)
    (download,) = wait_until(lambda: recorded(daemon, session, "REQUEST_ENDED")[1:], "its end")
    assert MIB <= int(download["receivedBytes"]) < 16 * MIB
