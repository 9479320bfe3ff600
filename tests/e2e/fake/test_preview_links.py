"""What `snapctl preview` prints, and what it refuses."""

import pytest


@pytest.mark.parametrize(
    ("flags", "origin"),
    [
        ([], "http://80-ID.localhost:7480"),
        (["--domain", "Example.NET:443"], "https://80-ID.example.net"),
        (["--domain", "https://localhost:8443/"], "https://80-ID.localhost:8443"),
    ],
)
def test_a_link_names_the_port_and_the_session(daemon, session, flags, origin):
    made = daemon.ctl_json("preview", session, 80, *flags)
    assert made["url"] == origin.replace("ID", daemon.ctl_json("show", session)["id"])
    assert made["link"] == f"{made['url']}/?snapvm_token={made['token']}"
    token = daemon.ctl_json("whoami", env={"SNAPVM_TOKEN": made["token"]})
    assert (token["scope"]["port"], token["expireTime"]) == (80, made["expireTime"])


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["0"], b"PORT"),
        (["49983"], b"the gateway itself answers"),
        (["80", "--expires", "never"], b"1 second to 7 days"),
        (["80", "--expires", "8d"], b"1 second to 7 days"),
        (["80", "--domain", "127.0.0.1:7480"], b"is not a domain"),
        (["80", "--domain", "example.net/path"], b"is not a domain"),
        (["80", "--domain", "http://example.net"], b"needs https"),
    ],
)
def test_a_link_that_could_not_work_is_refused(daemon, words, cause):
    assert cause in daemon.ctl("preview", "work", *words, status=2).stderr
