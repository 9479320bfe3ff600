"""Images from archives, directories and registries, as umoci, skopeo and tar make them."""

import gzip
import io
import os
import shutil
import signal
import socket
import struct
import tarfile

import pytest

from harness import wait_until
from images import BUSYBOX, add_busybox, new_image, new_layer, registry, run, write


@pytest.fixture(scope="module")
def daemon(new_module_daemon):
    return new_module_daemon(image=None)


@pytest.fixture(scope="module")
def layout(tmp_path_factory):
    """Holds "app", whose upper layer deletes and replaces files, and "bare", a lone program."""
    scratch = tmp_path_factory.mktemp("umoci")
    app = new_image(scratch / "layout", "app")
    with new_layer(app, scratch) as root:
        add_busybox(root)
        write(root, {"etc/passwd": "root:x:0:0::/:/bin/sh\napp:x:1234:99::/srv:/bin/sh\n"})
        names = ["deleted", "changed", "linked", "to-directory", "gone/deep/file", "to-file/inside"]
        write(root / "data", dict.fromkeys(names, "lower\n"))
        os.link(root / "data/linked", root / "data/link")
    with new_layer(app, scratch) as root:
        for name in ("deleted", "to-directory", "linked"):
            (root / "data" / name).unlink()
        for name in ("gone", "to-file"):
            shutil.rmtree(root / "data" / name)
        write(root / "data", dict.fromkeys(["changed", "to-directory/new", "to-file"], "upper\n"))
    settings = ["--config.env=GREETING=hi there", "--config.workingdir=/srv/work"]
    run("umoci", "config", "--image", app, *settings, "--config.user=app")

    bare = new_image(scratch / "layout", "bare")
    run("umoci", "insert", "--rootless", "--image", bare, BUSYBOX, "/busybox")
    return scratch / "layout"


def import_app(daemon, name, layout):
    return daemon.ctl_json("image", "import", name, layout, "--reference", "app")


def contents(image):
    return {key: image[key] for key in ("config", "diskBytes", "dataBytes")}


def image_names(daemon):
    return [image["name"] for image in daemon.ctl_json("image", "ls").get("images", [])]


def assert_runs_as_app(daemon, session):
    script = 'id -u; id -g; pwd; echo "$GREETING"; cd /data; find . -type f | sort | xargs grep .'
    assert daemon.sh(session, script + "; ls").text.splitlines() == [
        *("1234", "99", "/srv/work", "hi there"),
        *("./changed:upper", "./link:lower", "./to-directory/new:upper", "./to-file:upper"),
        *("changed", "link", "to-directory", "to-file"),
    ]


def test_only_the_final_tree_shows_and_the_settings_apply_also_after_a_fork(daemon, layout):
    import_app(daemon, "layers", layout)
    session = daemon.create(image="layers")
    assert_runs_as_app(daemon, session)
    child = daemon.ctl("fork", session).text
    assert_runs_as_app(daemon, child)
    daemon.ctl("rm", session, child)


@pytest.mark.parametrize(
    "transport, flags",
    [
        ("oci-archive", []),
        ("oci-archive", ["--dest-compress-format", "zstd"]),
        ("docker-archive", []),
    ],
    ids=["gzip", "zstd", "docker-save"],
)
def test_every_format_of_skopeo_gives_the_same_image(daemon, layout, tmp_path, transport, flags):
    # skopeo recompresses only what it is given uncompressed.
    plain, archive = f"docker-archive:{tmp_path}/plain.tar", tmp_path / "image.tar"
    run("skopeo", "copy", f"oci:{layout}:app", plain)
    run("skopeo", "copy", *flags, plain, f"{transport}:{archive}:app:v1")
    assert (b"tar+zstd" in archive.read_bytes()) == ("zstd" in flags)

    expected = contents(import_app(daemon, "expected", layout))
    assert contents(daemon.ctl_json("image", "import", "file", archive)) == expected
    piped = gzip.compress(archive.read_bytes(), compresslevel=1)
    assert contents(daemon.ctl_json("image", "import", "pipe", "-", input=piped)) == expected
    session = daemon.create(image="file")
    assert_runs_as_app(daemon, session)
    daemon.ctl("rm", session)
    daemon.ctl("image", "rm", "expected", "file", "pipe")


def test_ssh_config_asks_for_a_name_if_the_images_user_is_a_number(daemon, layout, tmp_path):
    copy = shutil.copytree(layout, tmp_path / "layout")
    run("umoci", "config", "--image", f"{copy}:app", "--config.user=1234:99")
    import_app(daemon, "numbered", copy)
    session = daemon.create(image="numbered")
    keys = {"XDG_CONFIG_HOME": str(tmp_path)}
    assert b"give --user" in daemon.ctl("ssh-config", session, env=keys, status=2).stderr
    assert "User app\n" in daemon.ctl("ssh-config", session, "--user", "app", env=keys).text
    daemon.ctl("rm", session)


def test_one_static_program_is_enough_for_commands_copies_and_snapshots(daemon, layout, tmp_path):
    daemon.ctl("image", "import", "bare", layout, "--reference", "bare")
    session = daemon.create(image="bare")
    daemon.ctl("exec", session, "--", "sh", "-c", "true", status=127)
    (tmp_path / "in").write_text("copied\n")
    daemon.ctl("cp", tmp_path / "in", f"{session}:/data/in")
    daemon.ctl("exec", session, "--", "/busybox", "mv", "/data/in", "/data/moved")
    child = daemon.ctl("fork", daemon.ctl("snapshot", session).text).text
    daemon.ctl("cp", f"{child}:/data/moved", tmp_path / "out")
    assert (tmp_path / "out").read_text() == "copied\n"
    daemon.ctl("rm", session, child)


def test_a_root_directory_keeps_owners_links_holes_and_names(daemon, tmp_path):
    root = tmp_path / "root"
    add_busybox(root)
    write(root, {"file": "one\n", os.fsdecode(b"caf\xe9 \n"): "two\n"})
    os.link(root / "file", root / "same")
    os.chmod(root / "file", 0o4751)
    os.utime(root / "file", (0, 1_000_000_000))
    os.mkfifo(root / "fifo")
    with (root / "sparse").open("wb") as sparse:
        sparse.seek(5 << 30)
        sparse.write(b"end\n")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(root / "sock"))
    assert b"left out the socket" in daemon.ctl("image", "import", "directory", root).stderr

    session = daemon.create(image="directory")
    script = (
        "stat -c '%u:%g %a %h %Y' /same; cat /caf*; stat -c %F /fifo; stat -c %s /sparse;"
        "dd if=/sparse bs=1M skip=5120"
    )
    assert daemon.sh(session, script).text.splitlines() == [
        f"{os.getuid()}:{os.getgid()} 4751 2 1000000000",
        *("two", "fifo", str((5 << 30) + 4), "end"),
    ]
    daemon.ctl("rm", session)


def test_the_guest_honours_a_tarballs_attributes_and_grows_its_disk_to_1_tib(daemon, tmp_path):
    def add(name, data=b"", **fields):
        info = tarfile.TarInfo(name)
        info.size = len(data)
        for field, value in fields.items():
            setattr(info, field, value)
        tar.addfile(info, io.BytesIO(data))

    cap_net_raw = struct.pack("<5I", 0x02000001, 1 << 13, 0, 0, 0).decode()
    acl = "user::rw-,user:7:r--,group::---,mask::r--,other::---"
    with tarfile.open(tmp_path / "root.tgz", "w:gz", compresslevel=1) as tar:
        add("bin/sh", BUSYBOX.read_bytes(), mode=0o755)
        capable = {"SCHILY.xattr.security.capability": cap_net_raw}
        add("capable/grep", BUSYBOX.read_bytes(), mode=0o755, pax_headers=capable)
        add("shared", b"by acl\n", mode=0o640, pax_headers={"SCHILY.acl.access": acl})
        add("zero", type=tarfile.CHRTYPE, devmajor=1, devminor=5, uid=3_000_000_000)
        for number in range(5000):
            add(f"many/é{number}")
    daemon.ctl("image", "import", "tarball", tmp_path / "root.tgz")

    session = daemon.create("--disk", "1T", image="tarball")
    script = (
        "/capable/grep CapEff /proc/self/status; cat /shared; stat -c '%t:%T %u' /zero;"
        "ls /many/é0 /many/é2500 /many/é4999 | wc -l; df -m / | awk 'END {print $2}'"
    )
    *facts, disk_mib = daemon.sh(session, script, "--user", "7:7").text.splitlines()
    assert facts == ["CapEff:\t0000000000002000", "by acl", "1:5 3000000000", "3"]
    assert int(disk_mib) > 1_000_000
    sectors_written = int(daemon.sh(session, "cat /sys/block/vda/stat").text.split()[6])
    assert sectors_written * 512 < 16 << 20
    assert b"denied" in daemon.sh(session, "cat /shared", "--user", "8:8", status=1).stderr
    daemon.ctl("rm", session)


def test_pull_takes_an_image_from_a_registry(daemon, layout, tmp_path):
    scratch = {"TMPDIR": str(tmp_path / "scratch")}
    os.mkdir(scratch["TMPDIR"])
    with registry(tmp_path) as address:
        reference = f"{address}/team/app:v1"
        push = ["skopeo", "copy", "--format", "v2s2", "--dest-tls-verify=false"]
        run(*push, f"oci:{layout}:app", f"docker://{reference}")

        def pull(*args, **options):
            return daemon.ctl("image", "pull", *args, env=scratch, **options)

        assert b"--insecure" in pull(reference, status=1).stderr
        assert b"manifest unknown" in pull(f"{reference}0", "--insecure", status=1).stderr
        assert pull(reference, "--insecure").text == "app-v1"
    assert os.listdir(scratch["TMPDIR"]) == []
    session = daemon.create(image="app-v1")
    assert_runs_as_app(daemon, session)
    daemon.ctl("rm", session)


def test_ctrl_c_during_a_pull_ends_skopeo_and_leaves_nothing(daemon, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(60)
        reference = f"127.0.0.1:{silent.getsockname()[1]}/stalled"
        client = daemon.popen(
            *("image", "pull", reference),
            env=daemon.env | {"TMPDIR": str(tmp_path)},
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        connection, _ = silent.accept()
        with connection:
            assert os.listdir(tmp_path) != []
            client.send_signal(signal.SIGINT)
            assert client.wait(30) == -signal.SIGINT
            connection.settimeout(5)
            wait_until(lambda: connection.recv(65536) == b"", "skopeo to hang up")
    assert os.listdir(tmp_path) == []
    assert "stalled" not in image_names(daemon)


def unnamed_files(daemon):
    """The scratch files that the daemon holds open in its home."""
    links = run("find", f"/proc/{daemon.pid}/fd", "-ignore_readdir_race", "-printf", "%l\n")
    return {
        link
        for link in links.decode().splitlines()
        if link.startswith(str(daemon.home)) and "/#" in link
    }


def test_a_broken_archive_leaves_no_image_and_no_scratch_file(daemon, layout, tmp_path):
    whole = run("tar", "-C", layout, "-c", ".")
    flipped = bytearray(whole)
    for blob in (layout / "blobs/sha256").iterdir():
        if blob.stat().st_size > 100_000:
            flipped[whole.index(blob.read_bytes()) + 1000] ^= 1
    with tarfile.open(tmp_path / "escape.tar", "w") as tar:
        tar.addfile(tarfile.TarInfo("../escaped"))

    images, files = image_names(daemon), unnamed_files(daemon)
    for archive, flags, cause in [
        (whole[: len(whole) // 1024 * 512], [], b"cut short"),
        (bytes(flipped), ["--reference", "app"], b"does not match the digest"),
        (whole, [], b"--reference: 'app', 'bare'"),
        ((tmp_path / "escape.tar").read_bytes(), [], b"leads out of the image"),
        (b"FROM debian\n", [], b"not a tar archive"),
        (b"", [], b"empty"),
    ]:
        error = daemon.ctl("image", "import", "broken", "-", *flags, input=archive, status=1).stderr
        assert cause in error and error.count(b"\n") == 1

    client = daemon.popen("image", "import", "broken", "-")
    client.stdin.write(whole)
    client.stdin.flush()
    wait_until(lambda: unnamed_files(daemon) - files, "the upload to begin")
    client.kill()
    wait_until(lambda: not unnamed_files(daemon) - files, "the scratch files to go")
    assert image_names(daemon) == images
