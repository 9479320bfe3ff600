"""Rules on requests, with real guests and TLS servers on loopback."""

import ssl

import pytest

from authority import Authority
from harness import QUICK_DEBIAN, wait_until
from outside import NEAR, make_certificate, recorded
from policies import await_requests, events, pending, token
from web import Web, allow, git, make_repository

pytest_plugins = ["web_fixtures"]

REFUSED, SENT, ENDED = "NETWORK_REFUSED", "REQUEST_SENT", "REQUEST_ENDED"
CURL = "curl -sS -w ' %{http_code}\\n'"


@pytest.fixture(scope="module")
def daemon(new_module_daemon, web_flags):
    return new_module_daemon(*web_flags, image=QUICK_DEBIAN)


def statuses(daemon, session, *requests):
    """Makes them all with one curl."""
    each = "-sS -o /dev/null -w '%{http_code} '"
    return daemon.sh(
        session, "curl " + " --next ".join(f"{each} {words}" for words in requests)
    ).text


def test_a_repository_is_cloned_but_not_pushed_to_and_its_neighbour_is_refused(
    daemon, session, web, tmp_path
):
    ours, _ = make_repository(tmp_path, "ours"), make_repository(tmp_path, "ours-2")
    url = web.url("a.test")
    allow(daemon, session, web, f"fetch:{url}/git/ours.git")
    assert daemon.sh(session, f"git clone -q {url}/git/ours.git /c && cat /c/file").text == "ours"

    commit = "git -c user.name=t -c user.email=t@a.test commit -q --allow-empty -m Stolen"
    push = daemon.sh(session, f"cd /c && {commit} && git push", status=128)
    assert b"remote: snapvm: GET " in push.stderr
    assert b"service=git-receive-pack was refused: no rule allows" in push.stderr
    neighbour = daemon.sh(session, f"git clone -q {url}/git/ours-2.git /d", status=128)
    assert b"snapctl: blocked" in neighbour.stderr
    tricks = (
        f"-d x {url}/git/ours.git/git-receive-pack",
        f"--path-as-is '{url}/git/ours.git/../ours-2.git/info/refs?service=git-upload-pack'",
        f"'{url}/git/ours.git/info/refs?service=git-upload-pack&service=git-receive-pack'",
    )
    assert statuses(daemon, session, *tricks) == "403 403 403"
    assert set(web.lines) == {
        "GET /git/ours.git/info/refs?service=git-upload-pack",
        "POST /git/ours.git/git-upload-pack",
    }
    assert "Stolen" not in git(ours, "log")

    daemon.ctl("policy", "allow", session, f"push:{url}/git/ours")
    daemon.sh(session, "cd /c && git push")
    assert "Stolen" in git(ours, "log")


def test_a_post_waits_for_approval_and_reaches_the_server_once(daemon, session, web, resolver):
    url = web.url("b.test")
    allow(daemon, session, web, f"read:{url}")
    daemon.ctl("policy", "ask", session, f"write:{url}")
    resolver.names.clear()
    body = '{"title":"\x1b[2Jhello","password":"hunter2"}'
    post = ("exec", session, "--", "curl", "-sS", "-d", body, f"{url}/count?x=1")
    client = daemon.popen(*post)
    (asked,) = await_requests(daemon)
    assert (asked["kind"], asked["subject"]) == ("REQUEST", f"POST {url}/count?x=1")
    assert asked["details"][-1] == r'body: {"title":"\x1b[2Jhello","password":"hunter2"}'
    assert b"snapctl approve " + asked["id"].encode() in client.stderr.readline()
    assert (web.connections, resolver.names) == (0, set())
    daemon.ctl("approve", asked["id"])
    assert client.communicate(timeout=60)[0] == b"1\n"
    assert [(each.method, each.body) for each in web.seen] == [("POST", body.encode())]

    # One yes was for one request.
    client = daemon.popen(*post)
    daemon.ctl("reject", await_requests(daemon)[0]["id"], "-m", "once is enough")
    assert b"was rejected by local: once is enough" in client.communicate(timeout=60)[0]
    assert statuses(daemon, session, f"{url}/count") == "200"

    client = daemon.popen(*post)
    daemon.ctl("approve", await_requests(daemon)[0]["id"], "--session")
    assert client.communicate(timeout=60)[0] == b"2\n"
    assert daemon.ctl(*post).text == "3"
    assert recorded(daemon, session, ENDED)[0]["approvalId"] == asked["id"]


def test_a_request_that_the_guest_gives_up_is_never_sent(daemon, session, web):
    url = web.url("a.test")
    allow(daemon, session, web)
    daemon.ctl("policy", "ask", session, f"write:{url}")
    # Curl holds so long a body back until it is invited.
    daemon.sh(session, "seq 300000 > /long")
    command = daemon.ctl("exec", session, "-d", "--", "curl", "-T", "/long", f"{url}/digest").text
    (asked,) = await_requests(daemon)
    assert asked["details"][-1].startswith(r"body, the start of 1.9 MiB: 1\n2\n3\n")
    daemon.ctl("approve", asked["id"])
    assert (
        daemon.ctl("attach", session, command).stdout[:32]
        == daemon.sh(session, "md5sum /long").stdout[:32]
    )

    for size in (1, 400_000):
        post = f"head -c {size} /long | curl --data-binary @- {url}/count"
        command = daemon.sh(session, post, "-d").text
        await_requests(daemon)
        daemon.ctl("kill", session, command)
        wait_until(lambda: not pending(daemon), "the request to be withdrawn")
    assert web.lines == ["PUT /digest"]


def test_a_server_with_a_bad_certificate_gets_no_request(
    daemon, session, start, authority, tmp_path
):
    cases = {
        "self-signed": make_certificate(tmp_path, "a.test"),
        "unable to get local issuer": Authority(tmp_path / "stranger").issue("a.test"),
        "hostname mismatch": authority.issue("b.test"),
        " hostname mismatch": authority.issue(common_name="a.test"),
        "has expired": authority.issue("a.test", days=-1),
        "certificate purpose": authority.issue("a.test", purpose="clientAuth"),
        "key too weak": authority.issue("a.test", key="-newkey rsa:1024"),
        "digest algorithm too weak": authority.issue("a.test", digest="sha1"),
        "protocol version": authority.issue("a.test"),
    }
    servers = {cause: start(Web(tmp_path, certificate)) for cause, certificate in cases.items()}
    with pytest.warns(DeprecationWarning):
        old = servers["protocol version"].tls
        old.minimum_version = old.maximum_version = ssl.TLSVersion.TLSv1_1
    for server in servers.values():
        allow(daemon, session, server, f"inspect:{server.at('a.test')}")
    urls = " ".join(f"{server.url('a.test')}/echo" for server in servers.values())
    # It is not the guest that decides.
    answers = daemon.sh(session, f"{CURL} --insecure {urls}").text.split(" 502")
    for (cause, server), answer in zip(servers.items(), answers[:-1], strict=True):
        assert "the server cannot be verified" in answer
        assert cause in answer
        assert (server.connections, server.seen) == (1, [])
    assert len(recorded(daemon, session, REFUSED, refusal="UNTRUSTED_SERVER")) == len(cases)


def test_a_request_that_could_be_read_two_ways_is_refused(daemon, session, web):
    url = web.url("a.test")
    allow(daemon, session, web, f"read:{url}/echo", f"POST {url}/echo/post")
    daemon.ctl("policy", "deny", session, f"inspect:{url}/echo/admin")
    wanted = {
        f"--path-as-is {url}//echo/./a/%2e%2e/b%20c": 200,
        f"--path-as-is {url}/echo/../count": 403,
        f"{url}/echo/ADMIN": 403,
        f"'{url}/echo/admin;x/'": 403,
        f"{url}/echo/%61dmin%2fusers": 403,
        f"-X DELETE {url}/echo": 403,
        f"-H 'Upgrade: websocket' -H 'Connection: Upgrade' {url}/echo": 403,
        f"{url}/echo/..%2fcount": 400,
        f"'{url}/echo/..;/count'": 400,
        f"{url}/echo/%252e%252e/count": 400,
        f"-H 'X-HTTP-Method-Override: DELETE' {url}/echo": 400,
        f"{url}/echo?_method=DELETE": 400,
        f"-X get {url}/echo": 400,
        f"-d x -H 'Transfer-Encoding: chunked' -H 'Content-Length: 1' {url}/echo/post": 400,
        f"-H 'Host: b.test' {url}/echo": 421,
        f"--request-target https://b.test/echo {url}": 421,
    }
    got = map(int, statuses(daemon, session, *wanted).split())
    assert dict(zip(wanted, got, strict=True)) == wanted
    assert web.lines == ["GET /echo/b%20c"]


def test_the_server_cannot_be_reached_by_its_address(daemon, session, start, tmp_path):
    plain = start(Web(tmp_path))
    allow(daemon, session, plain)
    route = "echo 1 > /proc/sys/net/ipv4/conf/eth0/route_localnet"
    # Once lo has no address, what is sent to loopback leaves by eth0. 0x8916 is SIOCSIFADDR.
    request = r"b'lo'.ljust(16, b'\0') + bytes([2]) + bytes(23)"
    forget = f"import fcntl, socket; fcntl.ioctl(socket.socket(), 0x8916, {request})"
    daemon.sh(session, f'{route}; python3 -S -c "{forget}"')
    post = f"{CURL} -d x {plain.url(NEAR)}/count"
    assert daemon.sh(session, post).text == "1\n 200"

    daemon.ctl("policy", "allow", session, f"read:{plain.at('a.test')}")
    assert b"connect to a name" in daemon.sh(session, post, status=7).stderr
    assert statuses(daemon, session, f"{plain.url('a.test')}/echo") == "200"
    assert plain.lines == ["POST /count", "GET /echo"]


def test_other_hosts_pass_through_untouched(daemon, session, web, authority):
    allow(daemon, session, web, f"read:{web.at('a.test')}", web.at("b.test"))
    daemon.ctl("cp", authority.path, f"{session}:/real.pem")
    assert statuses(daemon, session, f"--cacert /real.pem -d x {web.url('b.test')}/echo") == "200"
    assert not recorded(daemon, session, ENDED)

    pinned = daemon.sh(session, f"curl -sS --cacert /real.pem {web.url('a.test')}/echo", status=60)
    assert b"it must trust /run/snapvm/ca-bundle.pem" in pinned.stderr
    assert web.lines == ["POST /echo"]


def test_a_guarded_address_is_refused_and_a_dead_server_explained(daemon, session, web):
    url = web.url("a.test")
    daemon.ctl("policy", "allow", session, f"read:{url}")
    assert "is a loopback address" in daemon.sh(session, f"{CURL} {url}/echo").text
    assert web.connections == 0
    allow(daemon, session, web)
    web.stop()
    assert daemon.sh(session, f"{CURL} {url}/echo").text.endswith("Connection refused\n 502")


def test_a_change_of_policy_cuts_what_is_under_way(daemon, session, web, authority):
    daemon.ctl("cp", authority.path, f"{session}:/real.pem")
    allow(daemon, session, web, f"read:{web.at('a.test')}", web.at("b.test"))
    listen = ("exec", session, "--", "curl", "-sSN")
    inspected = daemon.popen(*listen, f"{web.url('a.test')}/events")
    untouched = daemon.popen(*listen, "--cacert", "/real.pem", f"{web.url('b.test')}/events")
    assert inspected.stdout.readline() == untouched.stdout.readline() == b"data: first\n"

    daemon.ctl("policy", "deny", session, f"write:{web.at('a.test')}")
    assert not recorded(daemon, session, REFUSED)
    daemon.ctl("policy", "deny", session, f"GET {web.at('*.test')}/events")
    web.proceed.set()
    for client in (inspected, untouched):
        assert b"second" not in client.communicate(timeout=60)[0]
        assert client.returncode == 56
    assert len(recorded(daemon, session, REFUSED, refusal="POLICY_CHANGED")) == 2


def test_requests_are_on_record_whatever_their_fields_are_named(daemon, session, web, tmp_path):
    url = web.url("a.test")
    allow(daemon, session, web, f"inspect:{url}/echo")
    words = "-H @/headers -d @/body --url-query api_key@/query"
    files = {"headers": "Authorization: Bearer hunter2\nX-Note: hi", "body": "a=1&password=hunter2"}
    for name, text in {**files, "query": "hunter2"}.items():
        daemon.ctl("file", "write", session, f"/{name}", input=text.encode())
    assert statuses(daemon, session, f"{words} {url}/echo", f"'{url}/<b>'") == "200 403"
    assert web.lines == ["POST /echo?api_key=hunter2"]

    (sent,), (ended,) = recorded(daemon, session, SENT), recorded(daemon, session, ENDED)
    assert sent["request"]["url"] == f"{url}/echo?api_key=hunter2"
    assert {"Authorization: Bearer hunter2", "X-Note: hi"} <= set(sent["request"]["headers"])
    assert (ended["id"], ended["address"], ended["sentBytes"]) == (sent["id"], NEAR, "20")
    assert (ended["request"]["status"], ended["request"]["bodyStart"]) == (
        200,
        "a=1&password=hunter2",
    )
    assert ended["rule"] == f"allow ANY {web.at('a.test')}/echo/*"
    assert events(daemon, session, "STEP_ENDED")[-1]["step"]["network"]["requests"] == "2"

    (line,) = daemon.ctl("log", session, "--kind", "request").text.splitlines()[1:]
    assert line.split()[3:5] == ["request", "200"]
    daemon.ctl("audit", "report", session, "-o", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "a=1\\u0026password=hunter2" in page or "a=1&password=hunter2" in page
    assert "X-Note: hi" in page and "/<b>" not in page

    draft = daemon.ctl("policy", "suggest", session).text
    assert f'"POST {web.at("a.test")}/echo"' in draft
    assert f'"{web.at("a.test")}"' not in draft


def test_an_agent_gets_no_more_requests_than_its_ceiling(daemon, session):
    agent = token(daemon, "reader", "--allow", "read:a.test/v1", "--ask", "write:a.test/v1")
    create = ("create", "--image", "debian", "--memory", "256M")
    for rule, example in {
        "a.test": "a.test:80 without the rule",
        "read:a.test": "allow GET a.test:80/",
        "POST a.test/v1/x": "POST a.test:80/v1/x without asking",
    }.items():
        assert example in daemon.ctl(*create, "--allow", rule, env=agent, status=1).stderr.decode()
    daemon.ctl(*create, "--allow", "GET a.test/v1/x", "--ask", "PUT a.test/v1/*", env=agent)
