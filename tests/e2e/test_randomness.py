"""What running programs draw in each fork. randomness/ has those programs."""

import json
from pathlib import Path

import pytest

from packages import lend_node

PROGRAMS = Path(__file__).parent / "randomness"
PYTHON = "/usr/bin/python3 -S /draw/draw.py"
CONFIG = "/etc/ssl/openssl.cnf"
GENERATOR = "openssl list -random-instances | grep -m1 @"

# As an image might have it, with nothing of the preset's.
OWN_CONFIG = b"""
openssl_conf = ours
config_diagnostics = 1
[ours]
providers = our_providers
[our_providers]
default = active
legacy = active
[active]
activate = 1
"""


@pytest.fixture(scope="module")
def daemon(new_module_daemon):
    return new_module_daemon(image="debian")


def parts_of(hello):
    """A TLS ClientHello's random, and its X25519 key share."""
    return {"random of hello": hello[22:86], "key share": hello.split("001d0020")[1][:64]}


def repeated(daemon, session, programs):
    """Starts the programs, and forks. For each, the names of what came out the same in a fork."""
    daemon.ctl("cp", PROGRAMS, f"{session}:/draw")
    start = "".join(f"{line} > /tmp/{name} 2>&1 &\n" for name, line in programs.items())
    outputs = " ".join(f"/tmp/{name}" for name in programs)
    wait = "for f in {}; do until [ $(wc -l < $f) -ge {} ]; do sleep 0.5; done; done"
    daemon.sh(session, f"touch {outputs}\n{start}{wait.format(outputs, 1)}", timeout=300)
    copies = [session, *daemon.ctl("fork", session, "-n", "2").text.split()]
    finish = f"touch /go; {wait.format(outputs, 2)}; tail -qn1 {outputs}"
    lines = [daemon.sh(copy, finish).text.splitlines() for copy in copies]
    result = {}
    for name, *texts in zip(programs, *lines, strict=True):
        draws = [json.loads(text) for text in texts]
        draws = [{**parts_of(draw.pop("hello")), **draw} for draw in draws]
        result[name] = {what for what in draws[0] if len({draw[what] for draw in draws}) < 3}
    return result


def test_forks_of_the_preset_make_different_keys_whatever_their_variables(
    daemon, session, tmp_path
):
    node = lend_node(daemon, session, tmp_path)
    programs = {
        "login": f"su - user -c '{PYTHON}'",
        "node": f"env -i {node} --jitless --no-expose-wasm /draw/draw.js",
        "unprotected": f"OPENSSL_CONF=/dev/null {PYTHON}",
    }
    assert repeated(daemon, session, programs) == {
        "login": {"random"},
        "node": {"Math.random", "randomUUID", "randomInt"},
        "unprotected": {"random", "random of hello", "key share", "ed25519"},
    }


def test_an_images_own_configuration_holds_and_its_forks_make_different_keys(daemon, session):
    daemon.ctl("file", "write", session, CONFIG, input=OWN_CONFIG)
    assert "31d6cfe0" in daemon.sh(session, "openssl dgst -md4 /dev/null").text
    changes = daemon.ctl("diff", f"{session}@0", session, "--name-status").text
    assert changes == f"M\t{CONFIG}"
    assert repeated(daemon, session, {"python": PYTHON}) == {"python": {"random"}}


def test_a_program_that_cannot_load_the_generator_keeps_its_own(daemon, session):
    script = f"{GENERATOR}; rm /run/snapvm/openssl/random.so; {GENERATOR}; openssl rand -hex 4"
    *generators, drawn = daemon.sh(session, script).text.split("\n")
    assert [each.split()[-1] for each in generators] == ["snapvm", "default"]
    assert len(drawn) == 8


@pytest.mark.parametrize(
    "change",
    [
        f"echo 'note = fips' >> {CONFIG}",
        "mkdir /usr/local/ssl; echo 'a = b' > /usr/local/ssl/openssl.cnf",
        "cd /usr/lib/x86_64-linux-gnu; mv libcrypto.so.3 libcrypto.so.1.1",
    ],
    ids=["a policy", "a private OpenSSL", "an older OpenSSL"],
)
def test_the_variable_is_left_unset_where_it_could_do_harm(daemon, session, change):
    show = "echo ${OPENSSL_CONF-unset}"
    assert daemon.sh(session, f"{show}; {change}").text == "/run/snapvm/openssl/openssl.cnf"
    assert daemon.sh(session, show).text == "unset"
