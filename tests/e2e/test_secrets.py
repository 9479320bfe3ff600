"""Secrets that real guests use, and never see."""

import base64
import json
import secrets
import subprocess

import pytest

from harness import BUILD, MEMORY, QUICK_DEBIAN
from outside import NEAR, recorded
from policies import await_requests, set_policy, token
from snapvm import Client, NotFoundError, Session
from web import Web, allow

pytest_plugins = ["web_fixtures", "python_fixtures"]

PLACEHOLDER = "snapvm-secret-KEY-placeholder"
BEARER = '-H "Authorization: Bearer $KEY"'


@pytest.fixture(scope="module")
def daemon(new_module_daemon, web_flags):
    return new_module_daemon(*web_flags, image=QUICK_DEBIAN)


def set_key(daemon, *flags):
    value = secrets.token_hex(20)
    assert (
        daemon.ctl("secret", "set", "KEY", *flags, input=f"{value}\n".encode()).text == PLACEHOLDER
    )
    return value


def found_in_store(daemon, *texts):
    """Which of them its records and its decompressed pages have. It is stopped."""
    search = [BUILD / "tests/store_search", daemon.home / "store", *texts]
    return subprocess.run(search, check=True, capture_output=True, text=True).stdout.split()


def test_a_secret_reaches_its_host_alone_and_is_found_nowhere_else(
    new_daemon, web_flags, web, tmp_path
):
    daemon = new_daemon(*web_flags, "--log-level", "debug", image=QUICK_DEBIAN)
    value = set_key(daemon, "--host", web.at("a.test"))
    session = daemon.create("--secret", "KEY", "--record-answers", "1M")
    allow(daemon, session, web, web.at("a.test"), f"inspect:{web.at('b.test')}")
    ours, other = web.url("a.test"), web.url("b.test")

    daemon.sh(session, f"curl -sSi {BEARER} {ours}/echo?token=$KEY -o /bearer")
    daemon.sh(session, f"curl -sS -u me:$KEY {ours}/echo -o /basic")
    daemon.sh(session, f"curl -sS --location-trusted {BEARER} {ours}/redirect?to={other}/echo")
    basic = base64.b64encode(f"me:{value}".encode()).decode()
    assert [(each.headers["host"][:6], each.headers["authorization"]) for each in web.seen] == [
        ("a.test", f"Bearer {value}"),
        ("a.test", f"Basic {basic}"),
        ("a.test", f"Bearer {value}"),
        ("b.test", f"Bearer {PLACEHOLDER}"),
    ]
    assert web.lines[0] == f"GET /echo?token={value}"
    echoed = daemon.ctl("cat", session, "/bearer").text
    assert f"Echo: Bearer {PLACEHOLDER}" in echoed
    assert f'"authorization": "Bearer {40 * "*"}"' in echoed
    used = [each["request"]["secrets"] for each in recorded(daemon, session, "REQUEST_ENDED")]
    assert used == [["KEY"], ["KEY"], ["KEY"], []]

    # What a guest does get is found, even if it was only ever in its memory.
    canary = secrets.token_hex(8)
    (tmp_path / "canary").write_text(canary)
    daemon.ctl("policy", "set", session, "--allow", f"read:{ours}", "--allow", web.at(NEAR))
    daemon.sh(session, f"curl -sS {ours}/canary -o /run/canary")
    daemon.ctl("audit", "export", session, "-o", tmp_path / "bundle")
    daemon.ctl("audit", "report", session, "-o", tmp_path / "report")
    shown = b"".join(
        daemon.ctl("--json", *words).stdout
        for words in (["log", session], ["audit", "log"], ["secret", "ls"])
    )
    daemon.stop()
    auditor = new_daemon(image=None)
    auditor.ctl("audit", "import", tmp_path / "bundle")
    auditor.stop()

    # A value may lie across two pages, but then one of its halves is whole.
    parts = [value[:20], value[20:], basic[8:28], basic[32:52]]
    key = (daemon.home / "authority.pem").read_text().splitlines()[-3]
    for each in (daemon, auditor):
        assert found_in_store(each, *parts, key, canary) == [canary]
    files = [path for path in daemon.home.rglob("*") if path.is_file()]
    for content in (
        shown,
        *(
            path.read_bytes()
            for path in (*files, daemon.log_path, tmp_path / "bundle", tmp_path / "report")
        ),
    ):
        assert not [part for part in parts if part.encode() in content]


def test_rotation_and_removal_hold_for_an_open_connection(daemon, session, web):
    first = set_key(daemon, "--host", web.at("a.test"))
    allow(daemon, session, web, web.at("a.test"), "--secret", "KEY")
    program = f"""
import http.client, os, sys
link = http.client.HTTPSConnection("a.test", {web.port})
for _ in sys.stdin:
    link.request("GET", "/count", headers={{"X-Api-Key": os.environ["KEY"]}})
    print(link.getresponse().read().decode(), end="", flush=True)"""
    client = daemon.popen("exec", session, "-i", "--", "python3", "-S", "-c", program, bufsize=0)

    def ask():
        client.stdin.write(b"\n")
        return client.stdout.readline()

    assert ask() == b"1\n"
    second = set_key(daemon)
    assert ask() == b"2\n"
    daemon.ctl("policy", "set", session, "--allow", web.at("a.test"), "--allow", web.at(NEAR))
    assert b"the secret KEY is not granted" in ask()
    daemon.ctl("secret", "rm", "KEY")
    assert ask() == b"3\n"
    assert [each.headers["x-api-key"] for each in web.seen] == [first, second, PLACEHOLDER]
    assert web.connections == 1
    assert "KEY was set again for a.test:" in daemon.ctl("audit", "log").text


def test_a_secret_goes_only_into_credentials_and_only_by_tls(daemon, session, web, start, tmp_path):
    plain = start(Web(tmp_path))
    value = set_key(
        daemon, "--host", web.at("a.test"), "--host", plain.at("a.test"), "--field", "X-Odd"
    )
    allow(daemon, session, web, web.at("a.test"), "--secret", "KEY")
    allow(daemon, session, plain, plain.at("a.test"))
    url = web.url("a.test")
    words = '-A $KEY -H "X-Odd: $KEY" -r 0-3 --compressed -d token=$KEY'
    daemon.sh(session, f"curl -sS {words} {url}/echo/$KEY?q=$KEY")
    (seen,) = web.seen
    assert seen.headers.pop("x-odd") == value
    assert value not in repr(seen)
    assert (seen.headers["accept-encoding"], seen.headers.get("range")) == ("identity", None)

    assert (
        "cannot be searched for secrets" in daemon.sh(session, f"curl -sS {BEARER} {url}/gzip").text
    )
    refused = daemon.sh(session, f"curl -sS {BEARER} {plain.url('a.test')}/echo").text
    assert "is sent only by HTTPS" in refused
    assert plain.connections == 0


def test_a_tool_has_its_own_secrets_and_an_approver_is_told_of_them(daemon, session, web):
    value = set_key(daemon, "--host", web.at("a.test"))
    hosts = [web.at("a.test"), web.at(NEAR)]
    set_policy(
        daemon,
        session,
        f"""network.allow = {json.dumps(hosts)}
        [tools.deploy]
        secrets = ["KEY"]
        network = {{ allow = ["{hosts[1]}"], ask = ["write:{hosts[0]}"] }}""",
    )
    post = f'curl -sS -d x -H "Authorization: ${{KEY-{PLACEHOLDER}}}" {web.url("a.test")}/count'
    assert "is not granted" in daemon.sh(session, f'[ -z "$KEY" ] && {post}').text
    client = daemon.popen("exec", session, "--tool", "deploy", "--", "sh", "-c", post)
    (asked,) = await_requests(daemon)
    others = [each for each in asked["details"] if not each.startswith("header: ")]
    assert others == ["secret: KEY", "body: x", "tool: deploy"]
    daemon.ctl("approve", asked["id"])
    assert client.communicate(timeout=60)[0] == b"1\n"
    assert web.seen[0].headers["authorization"] == value


def test_an_agent_uses_only_the_secrets_in_its_ceiling(daemon, session):
    for name in ("MINE", "THEIRS"):
        daemon.ctl("secret", "set", name, "--host", "a.test", input=b"long enough")
    agent = token(daemon, "agent", "--secret", "MINE")
    create = ("create", "--image", "debian", "--memory", MEMORY)
    for name in ("THEIRS", "UNKNOWN"):
        refused = daemon.ctl(*create, "--secret", name, env=agent, status=1)
        assert f"it would grant the secret {name}".encode() in refused.stderr
    own = daemon.ctl(*create, "--secret", "MINE", env=agent).text
    assert daemon.sh(own, "echo $MINE $THEIRS", env=agent).text == "snapvm-secret-MINE-placeholder"
    assert [each["name"] for each in daemon.ctl_json("secret", "ls", env=agent)["secrets"]] == [
        "MINE"
    ]
    daemon.ctl(
        "secret", "set", "MINE", "--host", "b.test", input=b"long enough", env=agent, status=1
    )
    assert b"no secret 'UNKNOWN'" in daemon.ctl(*create, "--secret", "UNKNOWN", status=1).stderr


def test_bad_secrets_are_refused_without_being_shown(daemon):
    for words, value, cause in (
        (["NEW"], b"hunter2hunter2", "needs a host"),
        (["NEW", "--host", "*"], b"hunter2hunter2", "is not a host for a secret"),
        (["NEW", "--host", "https://a.test"], b"hunter2hunter2", "is not a host for a secret"),
        (["NEW", "--host", "10.0.0.1"], b"hunter2hunter2", "is not a host for a secret"),
        (["NEW=hunter2", "--host", "a.test"], b"hunter2hunter2", "a secret's name"),
        (["NEW", "--host", "a.test"], b"hunter2", "from 8 bytes"),
        (["NEW", "--host", "a.test"], 2000 * b"hunter2", "to 8 KiB"),
        (["NEW", "--host", "a.test"], b"hunter2\r\nHost: b", "one line"),
        (["NEW", "--host", "a.test"], "hunter2hunter2".encode("utf-16"), "UTF-16"),
        (["NEW", "--host", "a.test"], b"\n", "has no value"),
    ):
        message = daemon.ctl("secret", "set", *words, input=value, status=1).stderr.decode()
        assert cause in message
        assert "hunter2" not in message
    assert "NEW" not in daemon.ctl("secret", "ls").text


def test_secrets_and_the_authority_outlive_a_restore_but_not_their_key(
    new_daemon, web_flags, web, tmp_path
):
    daemon = new_daemon(*web_flags, image=QUICK_DEBIAN)
    daemon.ctl(
        "secret", "set", "KEY", "--host", f" A.test:{web.port} ", input=b"\xef\xbb\xbfa b/c+d&e\r\n"
    )
    session = daemon.create("--secret", "KEY")
    allow(daemon, session, web, web.at("a.test"))
    daemon.sh(session, "cp $SSL_CERT_FILE /old.pem")
    restored = new_daemon(*web_flags, image=None, start=False)
    daemon.ctl("backup", restored.home)
    daemon.kill()
    restored.start()
    fetch = f"curl -sS --cacert /old.pem {web.url('a.test')}/echo?key=$KEY"
    assert json.loads(restored.sh(session, fetch).text)["target"] == "/echo?key=" + 17 * "*"
    assert web.lines == ["GET /echo?key=a%20b%2Fc%2Bd%26e"]

    restored.stop()
    (restored.home / "secrets.key").unlink()
    restored.start()
    assert "UNREADABLE" in restored.ctl("secret", "ls").text
    assert "must be set again" in restored.sh(session, fetch).text
    assert len(web.seen) == 1


def test_the_python_sdk_grants_requests_and_secrets(client: Client, web):
    url = web.url("a.test")
    made = client.secrets.set("SDK", "a value of the SDK's\n", hosts=web.at("a.test"))
    assert made in client.secrets.list()
    grants = {
        "allow": [f"read:{url}/echo", web.at(NEAR)],
        "secrets": ["SDK"],
        "record_answers": "1M",
    }
    with Session.create(QUICK_DEBIAN, memory=MEMORY, client=client, **grants) as vm:
        result = vm.commands.run(f'curl -sS -H "X-Token: $SDK" {url}/echo {url}/count')
        assert web.seen[0].headers["x-token"] == "a value of the SDK's"
        assert result.step.network.refusals[0].request.url == f"{url}/count"
        assert vm.policy.get().record_answers_bytes == 1 << 20
    client.secrets.remove("SDK")
    with pytest.raises(NotFoundError):
        client.secrets.remove("SDK")


def test_approver_and_auditor_can_tell_a_placeholder_from_data(daemon, session, web):
    set_key(daemon, "--host", web.at("a.test"))
    url = web.url("a.test")
    allow(daemon, session, web)
    daemon.ctl("policy", "allow", session, "--secret", "KEY")
    daemon.ctl("policy", "ask", session, f"write:{url}")
    # Padding must not push what follows out of sight.
    pad = "p" * 5000
    words = (
        f"-H 'X-Pad: {pad}' -u data1:$KEY -H 'Cookie: data2' -H \"X-Api-Key: $KEY\" "
        f"-d 'pad={pad}&password=data3' \"{url}/count?pad={pad}&key=data4&token=$KEY\""
    )
    client = daemon.popen("exec", session, "--", "sh", "-c", f"curl -sS {words}")
    (asked,) = await_requests(daemon)
    head = (
        f"Authorization: Basic base64(data1:{PLACEHOLDER})",
        "Cookie: data2",
        f"X-Api-Key: {PLACEHOLDER}",
        f"&key=data4&token={PLACEHOLDER}",
    )
    listed = daemon.ctl("approvals").text
    assert [each for each in (*head, "password=data3") if each not in listed] == []
    daemon.ctl("approve", asked["id"])
    assert client.communicate(timeout=60)[0] == b"1\n"

    sent = json.dumps(recorded(daemon, session, "REQUEST_SENT"))
    assert [each for each in head if each not in sent] == []
    assert "password=data3" in daemon.ctl("--json", "log", session, "--kind", "approval").text


def test_a_value_that_a_guest_came_by_is_shown_to_nobody(daemon, session, web):
    value = set_key(daemon, "--host", web.at("a.test"))
    daemon.ctl("secret", "set", "SHORT", "--host", web.at("a.test"), input=b"password1")
    other = web.url("b.test")
    allow(daemon, session, web)
    daemon.ctl("policy", "ask", session, f"write:{other}")
    daemon.ctl("file", "write", session, "/value", input=value.encode())
    # In the body it lies across the end of what goes on record.
    words = f'-u me:$V -H "X-Note: $V" -d {"p" * 1010}$V "{other}/count?q=$V&guess=password1"'
    client = daemon.popen("exec", session, "--", "sh", "-c", f"V=$(cat /value); curl -sS {words}")
    (asked,) = await_requests(daemon)
    # To redact a guess would confirm it.
    assert asked["subject"] == f"POST {other}/count?q=<value of secret KEY>&guess=password1"
    assert json.dumps(asked).count("<value of secret KEY>") == 4
    daemon.ctl("approve", asked["id"])
    client.communicate(timeout=60)
    assert web.seen[0].headers["x-note"] == value
    (ended,) = recorded(daemon, session, "REQUEST_ENDED")
    assert ended["request"]["bodyStart"].endswith("p<value of secret KEY>")
    log = daemon.ctl("--json", "log", session, "--kind", "request,approval").text
    assert "value of secret KEY" in log and value[:12] not in log
    (sent,) = recorded(daemon, session, "REQUEST_SENT")
    assert "X-Note: <value of secret KEY>" in sent["request"]["headers"]
    assert value[:12] not in json.dumps(sent)
    daemon.ctl("secret", "rm", "SHORT")
