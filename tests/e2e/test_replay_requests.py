"""Replay of steps that made inspected requests, from the answers on record."""

import os

import pytest

from buckets import Minio
from harness import QUICK_DEBIAN
from hosts import Hosts, hand_over
from outside import recorded
from policies import await_requests
from replays import replay, verdicts
from web import Web, allow, make_repository

pytest_plugins = ["web_fixtures"]

# Git notes the times and the inodes of its files there.
GIT_NOISE = ("--ignore-path", ".git/index", "--ignore-path", ".git/logs")
RANDOM = "$(od -An -N8 -tx8 /dev/urandom | tr -d ' ')"


@pytest.fixture(scope="module")
def daemon(new_module_daemon, web_flags):
    return new_module_daemon(*web_flags, image=QUICK_DEBIAN)


@pytest.fixture
def url(daemon, session, web):
    allow(daemon, session, web, f"inspect:{web.at('a.test')}", "--record-answers", "2M")
    return web.url("a.test")


def differences(result):
    return [(each["kind"], each["request"].split("?")[0]) for each in result["requests"]]


def test_a_clone_and_a_post_replay_as_the_same_with_the_server_stopped(
    daemon, new_daemon, session, web, resolver, tmp_path
):
    make_repository(tmp_path, "ours")
    (tmp_path / "blob").write_bytes(os.urandom(1_500_000))
    url = web.url("a.test")
    daemon.ctl("secret", "set", "KEY", "--host", web.at("a.test"), input=b"0123456789")
    allow(
        daemon,
        session,
        web,
        f"fetch:{url}/git/ours",
        f"GET {url}/blob",
        "--secret=KEY",
        "--record-answers=2M",
    )
    daemon.ctl("policy", "ask", session, f"POST {url}/count")
    daemon.sh(session, f"git clone -q {url}/git/ours.git /c && cat /c/file")
    post = f'curl -sSi -H "Authorization: $KEY" -d news {url}/count | tee /posted'
    client = daemon.popen("exec", session, "--", "sh", "-c", post)
    daemon.ctl("approve", await_requests(daemon)[0]["id"])
    assert client.communicate(timeout=60)[0].endswith(b"\r\n1\n")
    daemon.sh(
        session,
        f"curl -sS {url}/blob | md5sum; curl -sS -X DELETE {url}/blob; curl -s http://a.test:9 http://c.test",
        status=6,
    )

    # First with the server there, to see that it is left alone.
    before = (web.connections, len(web.seen))
    resolver.names.clear()
    results = replay(daemon, session, "--from", "3", *GIT_NOISE)
    assert verdicts(results) == ["SAME"] * 3
    assert [each["answeredRequests"] for each in results.values()] == ["3", "1", "2"]
    assert ((web.connections, len(web.seen)), resolver.names) == (before, set())

    web.stop()
    daemon.ctl("secret", "rm", "KEY")
    daemon.ctl("gc")
    daemon.ctl("fsck")
    assert verdicts(replay(daemon, session, "--from", "3", "--chain", *GIT_NOISE)) == ["SAME"] * 3

    # An auditor has neither the server, nor the secret, nor the authority.
    auditor = new_daemon(image=None)
    auditor.ctl(
        "audit", "import", "-", input=daemon.ctl("audit", "export", session, "-o", "-").stdout
    )
    auditor.ctl("audit", "verify", session, "--pages")
    assert verdicts(replay(auditor, session, "--from", "4")) == ["SAME"] * 2


def test_a_request_that_is_not_on_record_fails_and_is_a_difference(daemon, session, url, web):
    quiet = "curl -s -o /dev/null"
    daemon.sh(session, f"{quiet} {url}/echo?{RANDOM}")
    daemon.sh(session, f"{quiet} -d {RANDOM} {url}/echo")
    daemon.sh(session, f"curl -sSf -o /dev/null {url}/echo?{RANDOM}")
    results = replay(daemon, session, "--from", "2", status=1)
    assert verdicts(results) == ["DIFFERENT"] * 3
    assert differences(results[2]) == [
        ("NOT_ON_RECORD", f"GET {url}/echo"),
        ("NOT_MADE", f"GET {url}/echo"),
    ]
    assert differences(results[3])[0] == ("OTHER_BODY", f"POST {url}/echo")
    assert results[4]["result"] == {"recorded": "exit 0", "replayed": "exit 22"}
    assert (
        ": on record with another body"
        in daemon.ctl("replay", session, "--from=3", "--to=3", status=1).text
    )
    assert len(web.seen) == 3


def test_equal_requests_get_their_answers_in_order_and_broken_ones_break_again(
    daemon, session, url
):
    assert daemon.sh(session, f"curl -sS {url}/count {url}/count {url}/count").text == "1\n2\n3"
    daemon.sh(session, f"curl -sS {url}/cut", status=18)
    assert daemon.sh(session, f"curl -sN -m 4 {url}/events", status=28).text == "data: first"
    assert verdicts(replay(daemon, session, "--from", "2")) == ["SAME"] * 3


def test_answers_go_on_record_only_where_the_policy_says_and_up_to_its_size(daemon, session, web):
    url = web.url("a.test")
    allow(daemon, session, web, f"inspect:{url}")
    daemon.sh(session, f"curl -sS -d x {url}/count")
    daemon.ctl("policy", "allow", session, "--record-answers", "1000")
    for size in (1000, 1001):
        daemon.sh(session, f"curl -sS {url}/bytes/{size} | wc -c")
    kept = [
        each["request"]["answerRecorded"] for each in recorded(daemon, session, "REQUEST_ENDED")
    ]
    assert kept == [False, True, False]
    results = replay(daemon, session, "--from", "2", status=None)
    assert verdicts(results) == ["NEEDED_NETWORK", "NOTHING_TO_RUN", "SAME", "NEEDED_NETWORK"]
    assert f"the answer to POST {url}/count is not on record" in results[2]["notes"][0]
    assert len(web.seen) == 3


def test_answers_move_with_their_session_and_go_with_its_purge(
    new_daemon, web_flags, start, tmp_path
):
    content = os.urandom(300_000)
    (tmp_path / "blob").write_bytes(content)
    plain = start(Web(tmp_path))
    with Minio() as server, Hosts(new_daemon, server, tmp_path, *web_flags) as hosts:
        session = hosts.a.create("--record-answers", "1M")
        allow(hosts.a, session, plain, f"read:{plain.at('a.test')}")
        hosts.a.sh(session, f"wget -qO- {plain.url('a.test')}/blob | md5sum")
        hand_over(session, hosts.a, hosts.b, "--wait")
    plain.stop()
    hosts.b.ctl("gc")
    (result,) = replay(hosts.b, session, "--from", "2").values()
    assert (result["verdict"], result["answeredRequests"]) == ("SAME", "1")

    hosts.b.ctl("rm", session)
    hosts.b.ctl("purge", session)
    hosts.b.ctl("gc")
    assert hosts.b.ctl_json("stats")["uniqueBytes"] == "0"
