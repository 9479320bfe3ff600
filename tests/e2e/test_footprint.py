"""What keeps a fork small and quick to start, and that a guest loses nothing by it."""

import re
import shutil
from array import array
from pathlib import Path

import pytest

from guests import vm_pids
from harness import BUILD, SNAPVMD, Daemon

PAGE = 4096
NAMES = "cat /etc/hostname /run/snapvm/session; stat -c '%a %u %F' /run/snapvm/session"


@pytest.fixture(scope="module")
def daemon(new_module_daemon):
    return new_module_daemon("--spares", 0)


def vm_of(daemon):
    (vm,) = vm_pids(daemon)
    return vm


def mappings(vm):
    """Each one's addresses, and its text in smaps."""
    for text in re.split(r"\n(?=[0-9a-f]+-)", Path(f"/proc/{vm}/smaps").read_text()):
        start, end = (int(word, 16) for word in text.split()[0].split("-"))
        yield start, end, text


def private_zero_bytes(vm):
    """In QEMU's own memory. Huge pages that the host gives unasked are left out."""
    total = 0
    with open(f"/proc/{vm}/mem", "rb", 0) as memory, open(f"/proc/{vm}/pagemap", "rb", 0) as pages:
        for start, end, text in mappings(vm):
            flags = text.split("VmFlags:")[1].split()
            unasked = "hg" not in flags and not re.search(r"AnonHugePages: +0 ", text)
            if "wr" not in flags or {"dd", "ex"} & set(flags) or unasked:
                continue
            pages.seek(start // PAGE * 8)
            for index, entry in enumerate(array("Q", pages.read((end - start) // PAGE * 8))):
                if entry >> 56 & 1 and not entry >> 61 & 1:  # Its alone, and not a file's.
                    memory.seek(start + index * PAGE)
                    total += PAGE * (memory.read(PAGE) == bytes(PAGE))
    return total


def test_a_vm_holds_few_zeros_and_no_library_that_has_a_stub(daemon, session):
    vm = vm_of(daemon)
    assert private_zero_bytes(vm) < 1 << 20
    assert not re.search("libcapstone|libpmem", Path(f"/proc/{vm}/maps").read_text())


def test_a_qemu_that_needs_more_than_a_stub_has_gets_the_real_library(tmp_path):
    shutil.copytree(BUILD / "libexec", tmp_path / "libexec")
    for stub in tmp_path.glob("libexec/snapvm/snapvm-qemu-no-capstone*"):
        stub.write_bytes(stub.read_bytes().replace(b"cs_open", b"cs_none"))
    (tmp_path / "bin").mkdir()

    class Copied(Daemon):
        program = Path(shutil.copy(SNAPVMD, tmp_path / "bin"))

    with Copied("--spares", 0) as daemon:
        assert daemon.sh(daemon.create(), "echo hello").text == "hello"
        assert "libcapstone" in Path(f"/proc/{vm_of(daemon)}/maps").read_text()


def test_each_restore_renames_new_names_in_whatever_was_done_to_the_files(daemon, session):
    parent = session
    for name, damage in [
        ("a-rather-long-name", "true"),
        ("b", "true"),
        ("c", "echo other > x; mv x .hostname; chmod 600 .session"),
        ("d", "rm .hostname session"),
        ("e", "rm hostname .session; ln -s /nowhere hostname; mkdir .session"),
        ("f", "true"),
    ]:
        inode = "stat -c %i /run/snapvm/session || true"
        before = daemon.sh(parent, f"cd /run/snapvm; {damage}; {inode}").text
        daemon.ctl("fork", parent, "--name", name)
        expected = [name, daemon.ctl_json("show", name)["id"], "644 0 regular file"]
        assert daemon.sh(name, NAMES).text.splitlines() == expected
        assert daemon.sh(name, inode).text != before
        if parent != session:
            daemon.ctl("rm", parent)
        parent = name
    daemon.ctl("rm", parent)
