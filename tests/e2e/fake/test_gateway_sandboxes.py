"""E2B's calls on sandboxes: lists, retries, keys, and what bad requests get."""

from urllib.parse import quote, urlencode

import pytest

from gateway.rig import Gateway, new_key


@pytest.fixture(scope="module")
def served(daemon):
    with Gateway(daemon, "") as started:
        yield started


@pytest.fixture
def gateway(served, request):
    """With the key of a new agent."""
    name = f"t{abs(hash(request.node.name))}"
    served.key = new_key(served.daemon, name, "--allow=*.a.test", "--deny=no.a.test")
    yield served
    if sessions := served.daemon.sessions():
        served.daemon.ctl("rm", *sessions)


@pytest.fixture(scope="module")
def admin(daemon):
    return new_key(daemon, "boss", "--role", "admin")


def create(gateway, status=201, key=None, headers=None, **body):
    reply = gateway.request(
        "POST", "/v2/sandboxes", {"templateID": "busybox", **body}, headers, key
    )
    assert reply.status == status, reply.body
    return reply.json()["sandboxID" if status == 201 else "message"]


def listed(gateway, query="", key=None):
    reply = gateway.request("GET", f"/v2/sandboxes?{query}", key=key)
    assert reply.status == 200, reply.body
    return [each["sandboxID"] for each in reply.json()], reply.headers["X-Next-Token"]


def rules(gateway, sandbox):
    policy = gateway.daemon.ctl_json("policy", "show", sandbox)["policy"]
    return {f"{rule['action'][7:].lower()} {rule['host']}" for rule in policy.get("network", [])}


def test_lists_are_filtered_ordered_and_paged(gateway):
    made = [create(gateway, metadata={"n": str(n), "k&=": f"%{n % 2} +"}) for n in range(5)]
    assert gateway.request("POST", f"/sandboxes/{made[1]}/pause").status == 204
    assert listed(gateway) == (made[::-1], None)
    assert listed(gateway, "state=paused")[0] == [made[1]]
    assert (
        len(listed(gateway, "state=running")[0])
        == len(gateway.request("GET", "/sandboxes").json())
        == 4
    )
    for both in ("state=running,paused", "state=running&state=paused"):
        assert len(listed(gateway, both)[0]) == 5
    metadata = urlencode({"metadata": urlencode({quote("k&="): quote("%1 +")})})
    assert listed(gateway, metadata)[0] == [made[3], made[1]]
    started = gateway.request("GET", f"/sandboxes/{made[3]}").json()["startedAt"]
    assert listed(gateway, f"startedAfter={started}&order=asc")[0] == made[3:]
    for edge, count in (("0001-01-01T00:00:00%2B23:59", 5), ("9999-12-31T23:59:59-23:59", 0)):
        assert len(listed(gateway, f"startedAfter={edge}")[0]) == count
    assert [len(listed(gateway, f"template={name}")[0]) for name in ("busybox", "other")] == [5, 0]

    page, token = listed(gateway, "limit=2")
    assert page == [made[4], made[3]]
    # A token outlives the entry that it names.
    assert gateway.request("DELETE", f"/sandboxes/{made[3]}").status == 204
    page, token = listed(gateway, f"limit=2&nextToken={token}")
    assert page == [made[2], made[1]]
    assert listed(gateway, f"limit=2&nextToken={token}") == ([made[0]], None)
    for query in ("limit=0", "nextToken=x", "state=gone", "order=up", "startedAfter=noon"):
        assert gateway.request("GET", f"/v2/sandboxes?{query}").status == 400, query


def test_a_key_reaches_only_its_own_sandboxes(gateway):
    sandbox = create(gateway)
    other = new_key(gateway.daemon, "other")
    assert listed(gateway, key=other)[0] == []
    for call in (
        "GET ",
        "DELETE ",
        "POST /connect",
        "POST /pause",
        "POST /fork",
        "POST /snapshots",
    ):
        method, path = call.split(" ")
        assert gateway.request(method, f"/sandboxes/{sandbox}{path}", key=other).status == 404
    assert listed(gateway, key=gateway.key.replace("snapvm_", "e2b_"))[0] == [sandbox]


def test_an_admin_has_no_network_and_endangers_no_other_session(gateway, admin):
    theirs, plain = create(gateway), gateway.daemon.create()
    own = create(gateway, key=admin)
    assert rules(gateway, own) == set()
    assert rules(gateway, create(gateway, key=admin, network={"allowOut": ["b.test"]})) == {
        "allow b.test"
    }
    assert len(listed(gateway, key=admin)[0]) == 2
    assert theirs not in listed(gateway, key=admin)[0]

    assert (
        gateway.request("POST", f"/sandboxes/{plain}/connect", {"timeout": 1}, key=admin).status
        == 200
    )
    assert "expireTime" not in gateway.daemon.ctl_json("show", plain)
    refused = gateway.request("POST", f"/sandboxes/{own}/snapshots", {"name": "busybox"}, key=admin)
    assert refused.status == 409
    gateway.request(
        "POST", f"/sandboxes/{own}/snapshots", {"name": "secret", "memory": False}, key=admin
    )
    assert create(gateway, key=admin, templateID="secret")
    create(gateway, 403, templateID="secret")


def test_a_snapshot_replaces_no_image_that_was_made_in_another_way(gateway):
    sandbox = create(gateway)
    commit = {"ref": sandbox, "name": "mine", "withMemory": True}
    assert gateway.request("POST", "/snapvm.v1.ImageService/CommitImage", commit).status == 200
    for name, status in (("mine", 409), ("new", 201), ("new", 201), ("busybox", 201)):
        reply = gateway.request("POST", f"/sandboxes/{sandbox}/snapshots", {"name": name})
        assert reply.status == status, reply.body


def test_a_call_on_contexts_finds_its_sandbox_by_its_token(gateway):
    sandbox = gateway.request("POST", "/sandboxes", {"templateID": "busybox"}).json()
    assert b"names no sandbox" in gateway.request("GET", "/contexts").body
    gateway.daemon.ctl("pause", sandbox["sandboxID"])
    reply = gateway.request("GET", "/contexts", key=sandbox["trafficAccessToken"])
    assert (reply.status, b"was paused" in reply.body) == (502, True)


def test_an_open_network_is_the_ceiling(gateway):
    everything, denial = "0.0.0.0/0", "deny no.a.test"
    for body, expected in [
        ({}, {"allow *.a.test", denial}),
        ({"allow_internet_access": False}, {denial}),
        (
            {"network": {"denyOut": [everything], "allowOut": ["B.a.test"]}},
            {"allow b.a.test", denial},
        ),
        (
            {"network": {"denyOut": ["192.0.2.0/24"]}},
            {"allow *.a.test", denial, "deny 192.0.2.0/24"},
        ),
    ]:
        assert rules(gateway, create(gateway, **body)) == expected
    for host in ("b.test", "*.test", "no.a.test", "192.0.2.1"):
        assert f"'{host}', which is beyond the ceiling" in create(
            gateway, 403, network={"allowOut": [host]}
        )


def test_a_key_can_be_checked_without_counting_its_usage(gateway):
    create(gateway)
    path = "/snapvm.v1.TokenService/GetCaller"
    assert gateway.request("POST", path, {}).json()["usage"]["sessions"] == "1"
    quick = gateway.request("POST", path, {"withoutUsage": True}).json()
    assert quick["ceiling"] and "usage" not in quick


def test_a_retry_with_an_idempotency_key_makes_one_sandbox(gateway):
    key = {"Idempotency-Key": "k" * 255}
    body = {"metadata": {name: name for name in "abcdefgh"}}
    assert create(gateway, headers=key, **body) == create(gateway, headers=key, **body)
    assert "used before" in create(gateway, 409, headers=key, timeout=7)
    assert len(gateway.daemon.sessions()) == 1


def test_a_pause_without_memory_boots_afresh_once(gateway):
    sandbox = create(gateway, autoPause=True, autoResume={"enabled": True})
    path = f"/sandboxes/{sandbox}"

    def boots(pause, connect):
        before = gateway.daemon.ctl("--json", "log", sandbox).text.count("COLD_BOOT")
        assert gateway.request("POST", f"{path}/pause", pause).status == 204
        assert gateway.request("POST", f"{path}/resume", connect).status == 201
        return gateway.daemon.ctl("--json", "log", sandbox).text.count("COLD_BOOT") > before

    files = {"memory": False}
    assert [boots(files, {}), boots({}, {}), boots({}, files)] == [True, False, True]
    assert gateway.request("GET", path).json()["lifecycle"]["autoResume"] is True
    assert gateway.request("POST", f"{path}/resume").status == 409


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ({"templateID": "none"}, 404, "template 'none' not found"),
        ({"templateID": None}, 400, "templateID is missing"),
        ({"timeout": "5"}, 400, "timeout must be a whole number"),
        ({"timeout": 2**63}, 400, "timeout must be a whole number"),
        ({"metadata": {"n": 1}}, 400, "metadata must be an object of strings"),
        ({"metadata": {"e2b.public": "yes"}}, 400, "are the gateway's"),
        ({"metadata": {str(n): "" for n in range(57)}}, 400, "limit of 56 keys"),
        ({"envVars": {"A=B": "c"}}, 400, "'A=B' is no variable's name"),
        ({"network": []}, 400, "network"),
        ({"network": {"denyOut": ["1.2.3.4/99"]}}, 400, "denyOut"),
        ({"network": {"futureRule": ["x"]}}, 501, "does not implement network.futureRule"),
        ({"mcp": {"server": {}}}, 501, "does not implement a sandbox's mcp"),
    ],
)
def test_a_bad_request_names_its_cause_and_makes_nothing(gateway, body, status, cause):
    assert cause in create(gateway, status, **body)
    assert gateway.daemon.sessions() == []
