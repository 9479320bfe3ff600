"""Real services in a guest: a database that is up from the start, containers, and systemd."""

import io
import tarfile

import pytest

from harness import SERVICES
from images import BUSYBOX
from outside import NEAR, Site, grant, recorded

pytest_plugins = ["web_fixtures"]

# As docs/images.md has it.
SYSTEMD = (
    "unshare --pid --fork --mount-proc --cgroup "
    "sh -c 'umount /sys/fs/cgroup; exec env container=snapvm /lib/systemd/systemd'"
)
SYSTEMCTL = "nsenter --all --target $(pgrep -ox systemd) systemctl"


@pytest.fixture(scope="module")
def daemon(new_module_daemon, resolver):
    return new_module_daemon("--resolver", f"{NEAR}:{resolver.port}", image=SERVICES)


def test_a_session_begins_with_postgresql_ready_and_its_fork_has_the_row(daemon, session):
    daemon.ctl(
        "image",
        "commit",
        session,
        "db",
        "--start",
        "pg_ctlcluster 15 main start",
        "--ready",
        "pg_isready",
    )
    first = daemon.create(image="db")

    def sql(where, statement):
        return daemon.ctl(
            "exec",
            where,
            "--user",
            "postgres",
            "--",
            "/usr/lib/postgresql/15/bin/psql",
            "-Atqc",
            statement,
        ).text

    sql(first, "create table notes (note text); insert into notes values ('before')")
    child = daemon.ctl("fork", first).text
    sql(child, "insert into notes values ('in the fork')")
    assert sql(first, "select * from notes") == "before"
    assert sql(child, "select * from notes") == "before\nin the fork"


def load_busybox(daemon, session, engine):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        tar.add(BUSYBOX.resolve(), "bin/sh")
    daemon.ctl("exec", session, "-i", "--", engine, "import", "-", "tiny", input=archive.getvalue())


def test_containers_talk_to_each_other_through_a_fork_a_rewind_and_a_pause(daemon, start, tmp_path):
    session = daemon.create(memory="768M")
    daemon.ctl("exec", session, "-d", "--", "dockerd")
    daemon.sh(session, "until docker info; do sleep 1; done", "--timeout", "100s")
    load_busybox(daemon, session, "docker")
    # The server counts requests in its memory, and the client asks whenever /shared/ask appears.
    server = "n=0; while :; do n=$((n + 1)); echo $n | nc -l -p 7; done"
    client = "while :; do read -r _ < /shared/ask; nc server 7 < /dev/null > /shared/answer; done"
    daemon.sh(
        session,
        f"""set -e; mkdir /shared; mkfifo /shared/ask /shared/answer; docker network create pair
        docker run -d --network pair --name server tiny sh -c '{server}'
        docker run -d --network pair --name client -v /shared:/shared tiny sh -c '{client}'""",
    )

    def ask(where):
        return daemon.sh(where, "echo > /shared/ask; cat /shared/answer", "--timeout", "60s").text

    assert ask(session) == "1"
    child = daemon.ctl("fork", session).text
    assert [ask(child), ask(child), ask(session)] == ["2", "3", "2"]
    daemon.ctl("rewind", child, f"{child}@0")
    assert ask(child) == "2"
    daemon.ctl("rm", child)
    daemon.ctl("pause", session)
    daemon.ctl("resume", session)
    assert ask(session) == "3"

    (tmp_path / "page").write_text("outside")
    site = start(Site(tmp_path))
    grant(daemon, session, "a.test", site)
    fetch = f"wget -qO- a.test:{site.port}/page; ! wget -qO- b.test:{site.port}/page"
    assert (
        daemon.ctl("exec", session, "--", "docker", "exec", "client", "sh", "-c", fetch).text
        == "outside"
    )
    assert site.requests == [("a.test", "/page")]
    assert recorded(daemon, session, "NETWORK_REFUSED", host="b.test")
    daemon.ctl("rm", session)


def test_a_podman_container_goes_on_in_a_fork(daemon, session):
    load_busybox(daemon, session, "podman")
    serve = "echo inside > /index.html; httpd -f"
    daemon.sh(session, f"podman run -d --memory 32m -p 8080:80 tiny sh -c '{serve}'")
    child = daemon.ctl("fork", session).text
    assert daemon.sh(child, "curl -s --retry 9 --retry-all-errors 127.0.0.1:8080").text == "inside"


def test_systemd_runs_its_services(daemon, session):
    daemon.sh(
        session,
        "systemctl mask ssh getty.target docker docker.socket containerd "
        "podman podman-restart podman-auto-update",
    )
    ready = f"{SYSTEMCTL} is-system-running"
    daemon.ctl(
        "image", "commit", session, "init", "--with-memory", "--start", SYSTEMD, "--ready", ready
    )
    child = daemon.ctl("fork", daemon.create(image="init", memory="384M")).text
    assert (
        daemon.sh(child, f"{SYSTEMCTL} restart postgresql@15-main && pg_isready -q && {ready}").text
        == "running"
    )
