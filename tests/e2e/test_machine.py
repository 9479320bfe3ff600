"""What a program can count on under `docker run`, or in a cloud VM, on an image with no tools."""

import io
import tarfile

import pytest

from images import BUSYBOX


def test_dockers_mounts_and_devices_are_there(daemon, session):
    mounts = {
        line.split()[1]: line.split()[2]
        for line in daemon.sh(session, "cat /etc/mtab").text.splitlines()
    }
    expected = {
        "/proc": "proc",
        "/sys": "sysfs",
        "/dev/pts": "devpts",
        "/dev/shm": "tmpfs",
        "/dev/mqueue": "mqueue",
        "/sys/fs/cgroup": "cgroup2",
    }
    assert expected.items() <= mounts.items()
    devices = "null zero full random urandom tty ptmx net/tun fuse"
    daemon.sh(
        session,
        f"cd /dev; for d in {devices}; do test -c $d -a -w $d || exit 1; done",
        "--user",
        "user",
    )
    daemon.sh(
        session,
        "cd /dev; for link in fd stdin stdout stderr core; do test -L $link || exit 1; done",
    )
    daemon.sh(session, "touch /dev/shm/a /tmp/a /var/tmp/a", "--user", "user")


def test_dockers_limits_and_settings_hold(daemon, session):
    script = "ulimit -n; umask; echo $HOSTNAME; cat /etc/hostname; hostname -i"
    assert daemon.sh(session, script, "--user", "user").text.split() == [
        "1048576",
        "0022",
        session,
        session,
        "127.0.1.1",
    ]
    daemon.ctl(
        "exec", session, "-d", "--user", "user", "--", "httpd", "-f", "-p", "80", "-h", "/etc"
    )
    assert (
        "localhost"
        in daemon.sh(
            session, "until wget -qO- localhost/hosts; do :; done", "--timeout", "30s"
        ).text
    )
    assert daemon.sh(session, "cat /proc/sys/net/ipv4/ping_group_range").text.split() == [
        "0",
        "2147483647",
    ]


def test_a_fork_has_its_own_name_and_resolves_it_with_no_network(daemon, session):
    child = daemon.ctl("fork", session).text
    assert daemon.sh(child, "cat /etc/hostname; hostname -i").text.split() == [child, "127.0.1.1"]
    assert daemon.ctl("diff", f"{session}@0", child).text == ""


def test_modules_load_on_demand(daemon, session):
    script = """set -e
    cd /tmp; mkdir lower upper work merged disk; echo below > lower/a
    mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work none merged; cat merged/a
    brctl addbr br0; ip link add type veth; : < /dev/net/tun
    : < /dev/fuse; : < /dev/loop-control
    truncate -s 4M image; mke2fs -F image >/dev/null; mount -o loop image disk
    modprobe nf_tables"""
    assert daemon.sh(session, script).text == "below"
    loaded = {line.split()[0] for line in daemon.sh(session, "cat /proc/modules").text.splitlines()}
    assert {"overlay", "bridge", "veth", "tun", "fuse", "loop", "nf_tables"} <= loaded


@pytest.mark.parametrize("name", ["hosts", "resolv.conf"])
def test_a_file_in_etc_can_be_replaced_and_that_lasts_and_shows(daemon, session, name):
    daemon.sh(
        session,
        f"cd /etc; sed -i '$a # by sed' {name}; sed '$a # by cp' {name} > /tmp/a; cp /tmp/a {name}",
    )
    edited = daemon.ctl("file", "read", session, f"/etc/{name}").stdout + b"# by write\n"
    daemon.ctl("file", "write", session, f"/etc/{name}", input=edited)
    child = daemon.ctl("fork", session).text
    daemon.ctl("resume", child, "--cold")
    assert daemon.sh(child, f"cat /etc/{name}").stdout == edited
    assert "+# by sed\n+# by cp\n+# by write" in daemon.ctl("diff", f"{session}@0", child).text


def test_an_images_directories_in_run_are_there_with_their_owners(daemon, session):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        tar.add(BUSYBOX.resolve(), "bin/sh")
        directory = tarfile.TarInfo("run/dbd")
        directory.type, directory.uid, directory.gid, directory.mode = (
            tarfile.DIRTYPE,
            70,
            71,
            0o750,
        )
        tar.addfile(directory)
    daemon.ctl("image", "import", "db", "-", input=archive.getvalue())
    made = daemon.create(image="db")
    script = "echo 1 > /run/dbd/pid && stat -c '%u:%g %a' /run/dbd && : < /dev/fuse"
    assert daemon.sh(made, script, "--user", "70:71").text == "70:71 750"
    # A stale pid file would keep a server from starting.
    daemon.ctl("resume", made, "--cold")
    assert daemon.sh(made, "ls /run/dbd").text == ""
