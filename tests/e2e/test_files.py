"""Files and ports, on real guests. snapctl does the copies; the other calls go through the API."""

import contextlib
import hashlib
import itertools
import os
import random
import stat
import subprocess
import threading

import grpc
import pytest

from api import Api, reason_of
from harness import wait_until
from soak import sized

MIB = 1 << 20
USER = "1000:1000"
ODD_NAME = b"caf\xe9 \n\x1b[2J-*"


class Files:
    """The file calls of one session."""

    def __init__(self, api, session):
        self.api = api
        self.session = session

    def call(self, method, field, path, user="", **fields):
        fields[field] = {"path": os.fsencode(path), "user": user}
        return getattr(self.api, method)(session=self.session, **fields)

    def stat(self, path, **options):
        return self.call("StatFile", "file", path, **options)

    def read(self, path, **options):
        return b"".join(reply.data for reply in self.call("ReadFile", "file", path, **options))

    def start_of_write(self, path, user="", **fields):
        file = {"path": os.fsencode(path), "user": user}
        return {"start": {"session": self.session, "file": file, **fields}}

    def write(self, path, data, **options):
        pieces = [{"data": data[at : at + MIB]} for at in range(0, len(data), MIB)]
        return self.api.WriteFile([self.start_of_write(path, **options), *pieces, {"finish": True}])

    def pages(self, path, **options):
        token = ""
        while True:
            page = self.call("ListFiles", "directory", path, page_token=token, **options)
            yield [file.name for file in page.files]
            if not (token := page.next_page_token):
                return

    def list(self, path, **options):
        return list(itertools.chain(*self.pages(path, **options)))

    def mkdir(self, path, **options):
        return self.call("MakeDirectory", "directory", path, **options)

    def move(self, source, destination, **options):
        destination = os.fsencode(destination)
        return self.call("MoveFile", "source", source, destination=destination, **options)

    def remove(self, path, **options):
        return self.call("RemoveFile", "file", path, **options)


@pytest.fixture
def api(daemon):
    with Api(daemon) as connection:
        yield connection


@pytest.fixture
def files(api, session):
    return Files(api, session)


@contextlib.contextmanager
def refused(reason, naming=""):
    with pytest.raises(grpc.RpcError) as caught:
        yield
    assert reason_of(caught.value) == reason, caught.value.details()
    assert naming in caught.value.details()


def survey(root):
    """All that a copy should keep, by name."""
    found = {}
    for path in [root, *root.rglob("*")]:
        status = path.lstat()
        content = path.read_bytes() if stat.S_ISREG(status.st_mode) else None
        links = 0 if stat.S_ISDIR(status.st_mode) else status.st_nlink
        target = os.readlink(path) if path.is_symlink() else None
        found[path.relative_to(root)] = (status.st_mode, status.st_mtime_ns, links, content, target)
    return found


def md5(path):
    with path.open("rb") as file:
        return hashlib.file_digest(file, "md5").hexdigest()


def test_a_write_makes_parents_and_is_a_step(daemon, session, files):
    content = random.randbytes(2 * MIB + 1)
    step = files.write("/a/b/file", content).step
    assert files.read("/a/b/file") == content
    assert files.read("/a/b/file", offset=MIB, limit_bytes=3) == content[MIB : MIB + 3]
    assert files.read("/a/b/file", offset=2**64 - 1) == b""
    info = files.stat("/a/b/file")
    assert (info.name, info.type, info.mode) == (b"file", info.REGULAR, 0o644)
    assert info.size_bytes == len(content)

    files.write("/a/b/file", b"")
    assert files.read("/a/b/file") == b""
    earlier = daemon.ctl("fork", f"{session}@{step.number}").text
    assert Files(files.api, earlier).read("/a/b/file") == content


def test_a_write_keeps_mode_and_owner_and_follows_links(daemon, session, files):
    daemon.sh(session, "cd /; echo old >f; chown 7:8 f; chmod 4750 f; ln -s f l; ln -s d/new gone")
    files.write("/l", b"new")
    files.write("/gone", b"made", mode=0o600)
    info = files.stat("/l", follow_link=True)
    assert (info.mode, info.uid, info.gid) == (0o4750, 7, 8)
    assert files.stat("/l").link_target == b"f"
    assert (files.read("/f"), files.read("/d/new")) == (b"new", b"made")
    assert files.stat("/d/new").mode == 0o600


def test_directories_are_made_moved_and_removed(daemon, session, files):
    files.mkdir("/w/a/b", mode=0o1777)
    files.mkdir("/w/a/b")
    assert files.stat("/w/a/b").mode == 0o1777
    daemon.sh(session, "mkdir /kept; cd /w/a; touch /kept/f b/f; ln -s /kept b/l; ln -s /kept /w/l")
    files.move("/w/a", "/w/new/name")
    assert files.list("/w/new/name/b") == [b"f", b"l"]
    files.remove("/w/l/", recursive=True)
    files.remove("/w/new", recursive=True)
    files.remove("/w")
    assert b"w" not in files.list("/")
    assert files.list("/kept") == [b"f"]


def test_a_listing_comes_in_pages_in_byte_order(daemon, session, files):
    daemon.sh(session, "mkdir /many; cd /many; seq 2500 | xargs touch")
    files.write(b"/many/" + ODD_NAME, b"odd")
    pages = list(files.pages("/many", page_size=5000))
    assert [len(page) for page in pages] == [1000, 1000, 501]
    assert sum(pages, []) == sorted([ODD_NAME, *(b"%d" % n for n in range(1, 2501))])
    assert files.read(b"/many/" + ODD_NAME) == b"odd"


def test_errors_are_typed_and_name_the_path(daemon, session, files):
    daemon.sh(session, "cd /; mkdir -p d/e; touch f; ln -s loop loop")
    for reason, path, call in [
        ("FILE_NOT_FOUND", "/missing", files.stat),
        ("FILE_NOT_FOUND", "/missing", files.read),
        ("FILE_NOT_FOUND", "/missing", files.list),
        ("FILE_NOT_FOUND", "/missing", files.remove),
        ("FILE_NOT_FOUND", "/missing", lambda path: files.move(path, "/litter/f")),
        ("FILE_IS_DIRECTORY", "/d", files.read),
        ("FILE_IS_DIRECTORY", "/d", lambda path: files.write(path, b"x")),
        ("FILE_IS_DIRECTORY", "/d", lambda path: files.move("/f", path)),
        ("FILE_NOT_DIRECTORY", "/f", files.list),
        ("FILE_NOT_DIRECTORY", "/f/g", lambda path: files.write(path, b"x")),
        ("FILE_EXISTS", "/f", files.mkdir),
        ("FILE_NOT_EMPTY", "/d", files.remove),
        ("INVALID_REQUEST", "/loop", files.read),
        ("INVALID_REQUEST", "/", lambda path: files.remove(path, recursive=True)),
        ("INVALID_REQUEST", "/d", lambda path: files.move(path, "/d/litter/d")),
        ("INVALID_REQUEST", "", files.stat),
        ("USER_NOT_FOUND", "nemo", lambda user: files.stat("/", user=user)),
    ]:
        with refused(reason, naming=path):
            call(path)
    with refused("LIMIT_EXCEEDED"):
        files.stat("/" + "n" * 256)
    assert b"litter" not in files.list("/") + files.list("/d")


def test_special_files_never_hang_a_call_nor_are_replaced(daemon, session, files):
    daemon.sh(session, "mkfifo /pipe")
    for path in ("/pipe", "/dev/zero"):
        with refused("INVALID_REQUEST", naming=path):
            files.read(path)
        with refused("INVALID_REQUEST", naming=path):
            files.write(path, b"x")
    listed = daemon.sh(session, "cat /proc/filesystems").stdout
    assert b"ext4" in listed and files.read("/proc/filesystems") == listed
    files.write("/proc/sys/vm/swappiness", b"17\n")
    assert files.read("/proc/sys/vm/swappiness") == b"17\n"


def test_a_user_can_do_only_what_the_guest_allows_it(daemon, session, files, tmp_path):
    daemon.sh(
        session,
        "mkdir -p /home/ann /team; echo ann:x:1000:1000::/home/ann:/bin/sh >>/etc/passwd;"
        "echo team:x:2000:ann >>/etc/group; chown 1000 /home/ann; chgrp 2000 /team;"
        "chmod 770 /team; echo secret >/secret; chmod 600 /secret",
    )
    files.write("notes/mine", b"fixed", user="ann", mode=0o444)
    info = files.stat("/home/ann/notes/mine")
    assert (info.uid, info.gid) == (1000, 1000)
    files.write("/team/shared", b"x", user="ann")
    for call in [
        lambda: files.write("notes/mine", b"changed", user="ann"),
        lambda: files.write("/team/other", b"x", user=USER),
        lambda: files.read("/secret", user="ann"),
        lambda: files.remove("/secret", user="ann"),
        lambda: files.move("/secret", "mine", user="ann"),
        lambda: files.mkdir("/new", user="ann"),
    ]:
        with refused("FILE_PERMISSION_DENIED"):
            call()
    assert files.read("/home/ann/notes/mine") == b"fixed"

    (tmp_path / "given").write_text("x")
    daemon.ctl("cp", "--user", "ann", tmp_path / "given", f"{session}:")
    assert files.stat("/home/ann/given").uid == 1000
    denied = daemon.ctl("cp", "--user", "ann", f"{session}:/secret", tmp_path, status=1)
    assert b"'/secret': Permission denied" in denied.stderr
    # The agent is still root after all that.
    assert files.read("/secret") == b"secret\n"


def test_a_full_disk_fails_the_write_and_keeps_the_old_content(daemon, session, files):
    daemon.sh(session, "mkdir /small; mount -t tmpfs -o size=1m none /small; echo old >/small/f")
    with refused("FILE_NO_SPACE", naming="/small/f"):
        files.write("/small/f", b"x" * 8 * MIB)
    assert (files.list("/small"), files.read("/small/f")) == ([b"f"], b"old\n")
    files.write("/small/f", b"x" * (MIB // 2))


def test_an_unfinished_write_leaves_the_old_content_and_no_litter(files):
    files.write("/d/file", b"old")
    for path in ("/d/file", "/d/new/file"):
        with pytest.raises(grpc.RpcError):
            files.api.WriteFile([files.start_of_write(path), {"data": b"x" * MIB}])
    assert (files.list("/d"), files.read("/d/file")) == ([b"file"], b"old")


def test_a_killed_upload_leaves_the_old_content_and_gives_its_space_back(
    daemon, session, files, tmp_path
):
    def used_mib():
        return int(daemon.sh(session, "df -m / | tail -n 1").stdout.split()[2])

    files.write("/d/file", b"old")
    with (tmp_path / "file").open("wb") as file:
        file.truncate(2048 * MIB)
    before = used_mib()
    upload = daemon.popen("cp", tmp_path / "file", f"{session}:/d/file")
    wait_until(lambda: used_mib() > before + 4, "the upload to get under way")
    upload.kill()
    wait_until(lambda: used_mib() <= before + 1, "the space to come back")
    assert (files.list("/d"), files.read("/d/file")) == ([b"file"], b"old")


# The largest outgrows both the guest's memory and what the daemon keeps of a disk in its own.
@pytest.mark.parametrize("size", [0, 4 * MIB + 1, sized(320, 1024) * MIB])
def test_a_file_of_any_size_goes_in_and_out_whole(daemon, session, tmp_path, size):
    # Each mebibyte is unlike the others, so that none can be lost or moved unnoticed. Most pages
    # repeat, which keeps the store small.
    block = random.randbytes(MIB)
    with (tmp_path / "in").open("wb") as file:
        for at in range(0, size, MIB):
            file.write((b"%16d" % at + block[16:])[: size - at])
    digest = md5(tmp_path / "in")
    daemon.ctl("cp", tmp_path / "in", f"{session}:/file", timeout=600)
    (tmp_path / "in").unlink()
    daemon.ctl("cp", f"{session}:/file", tmp_path / "out", timeout=600)
    assert md5(tmp_path / "out") == digest
    (tmp_path / "out").unlink()
    assert daemon.sh(session, "stat -c %s /file").text == str(size)


def test_a_git_checkout_goes_in_and_out_unchanged(daemon, session, tmp_path):
    def git(directory, *args):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.test"]
        environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
        return subprocess.check_output(["git", "-C", directory, *identity, *args], env=environment)

    repo = tmp_path / "repo"
    (repo / "empty").mkdir(parents=True)
    (repo / "run").write_text("#!/bin/sh\necho ran\n")
    (repo / "run").chmod(0o755)
    (repo / "twin").hardlink_to(repo / "run")
    (repo / "dangling").symlink_to("nowhere")
    (repo / os.fsdecode(ODD_NAME)).write_bytes(bytes(range(256)))
    git(repo, "init", "-q")
    git(repo, "add", ".")
    git(repo, "commit", "-qm", "Start")

    daemon.ctl("cp", repo, f"{session}:/src/repo")
    assert daemon.sh(session, "/src/repo/run").text == "ran"
    daemon.ctl("cp", f"{session}:/src/repo", tmp_path / "back")
    assert survey(tmp_path / "back") == survey(repo)
    assert git(tmp_path / "back", "status", "--porcelain") == b""
    git(tmp_path / "back", "fsck", "--strict")


def test_a_copy_out_stays_inside_its_destination(daemon, session, tmp_path):
    outside, out = tmp_path / "outside", tmp_path / "out"
    outside.mkdir()
    daemon.sh(
        session,
        f"mkdir /t; cd /t; ln -s {outside} sub; touch tool; chmod 4755 tool; mknod null c 1 3",
    )
    assert b"null" in daemon.ctl("cp", f"{session}:/t", out).stderr
    assert sorted(os.listdir(out)) == ["sub", "tool"]
    assert stat.S_IMODE((out / "tool").stat().st_mode) == 0o755

    daemon.sh(session, "cd /t; rm sub; mkdir sub; touch sub/file")
    assert b"sub" in daemon.ctl("cp", f"{session}:/t/.", out, status=1).stderr
    daemon.ctl("cp", f"{session}:/t/sub", out / "sub", status=1)
    assert os.listdir(outside) == []


def serve(daemon, session, port, command):
    """Runs `command` in the guest, and waits until it listens."""
    daemon.sh(session, f"({command}) >/dev/null 2>&1 &")
    wait_until(lambda: f":{port} " in daemon.sh(session, "netstat -ltn").text, "the server")


@pytest.mark.parametrize("address", ["127.0.0.1", "[::1]"])
def test_a_connection_reaches_either_loopback_address(daemon, session, api, address):
    daemon.sh(session, "mkdir /www; echo hello >/www/page")
    serve(daemon, session, 8000, f"httpd -f -p {address}:8000 -h /www")
    start = {"start": {"session": session, "port": 8000}}
    replies = list(api.Connect([start, {"data": b"GET /page HTTP/1.0\r\n\r\n"}]))
    assert replies[0].connected and replies[-1].end
    assert b"".join(reply.data for reply in replies).endswith(b"\r\n\r\nhello\n")


def test_a_server_can_answer_after_the_client_has_finished(daemon, session, api):
    serve(daemon, session, 9000, "nc -l -p 9000 -e md5sum")
    data = random.randbytes(MIB)
    replies = api.Connect([{"start": {"session": session, "port": 9000}}, *[{"data": data}] * 5])
    answer = b"".join(reply.data for reply in replies)
    assert answer.split()[0].decode() == hashlib.md5(data * 5).hexdigest()


def test_a_closed_port_is_refused_by_number(session, api):
    with refused("PORT_CLOSED", naming="4444"):
        list(api.Connect([{"start": {"session": session, "port": 4444}}]))


@pytest.mark.parametrize("mebibytes", [0, 64])
def test_a_dropped_connection_is_closed_though_the_server_is_stuck(daemon, session, api, mebibytes):
    def connections():
        return daemon.sh(session, "netstat -tn").text.count("ESTABLISHED")

    serve(daemon, session, 9000, "nc -l -p 9000 -e sleep 1000")
    dropped = threading.Event()

    def requests():
        yield {"start": {"session": session, "port": 9000}}
        yield from [{"data": b"x" * MIB}] * mebibytes
        dropped.wait(60)

    call = api.Connect(requests())
    assert next(call).connected
    assert connections() == 2
    call.cancel()
    dropped.set()
    wait_until(lambda: connections() == 0, "the guest to close the connection", timeout=30)
