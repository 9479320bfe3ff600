"""Packages for a guest to install from a server of a test's, and programs to do that with."""

import hashlib
import re
import shutil
import subprocess
import zipfile
from pathlib import Path

from harness import Daemon


def make_apt_repository(directory: Path) -> None:
    """It has the package "greeting", which installs /greeting."""
    control = (
        "Package: greeting\nVersion: 1\nArchitecture: all\n"
        "Maintainer: test <t@a.test>\nDescription: a file\n"
    )
    (directory / "tree/DEBIAN").mkdir(parents=True)
    (directory / "tree/DEBIAN").chmod(0o755)
    (directory / "tree/DEBIAN/control").write_text(control)
    (directory / "tree/greeting").write_text("installed\n")
    build = ["dpkg-deb", "--root-owner-group", "--build", "tree", "greeting.deb"]
    subprocess.run(build, cwd=directory, check=True, capture_output=True)
    package = (directory / "greeting.deb").read_bytes()
    (directory / "Packages").write_text(
        f"{control}Filename: greeting.deb\nSize: {len(package)}\n"
        f"SHA256: {hashlib.sha256(package).hexdigest()}\n"
    )


def apt_script(url: str) -> str:
    """Installs that package from there, and prints its file."""
    return f"""
        rm /etc/apt/sources.list.d/*
        echo 'deb [trusted=yes] {url}/ ./' > /etc/apt/sources.list
        apt-get update -q && apt-get install -qy greeting && cat /greeting"""


def make_wheel(directory: Path) -> str:
    """Of the module `greeting`. Returns the file's name."""
    name = "greeting-1-py3-none-any.whl"
    with zipfile.ZipFile(directory / name, "w") as wheel:
        wheel.writestr("greeting.py", "print('installed')\n")
        wheel.writestr(
            "greeting-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: greeting\nVersion: 1\n"
        )
        wheel.writestr("greeting-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("greeting-1.dist-info/RECORD", "")
    return name


def lend_node(daemon: Daemon, session: str, scratch: Path) -> str:
    """Copies the host's Node.js into a Debian guest, and returns the words that run it there."""
    node = shutil.which("node")
    assert node is not None, "node is needed on PATH; scripts/setup test installs it"
    directory = scratch / "node"
    directory.mkdir()
    linked = subprocess.run(["ldd", node], check=True, capture_output=True, text=True).stdout
    for path in (node, *re.findall(r"(/\S+) \(", linked)):
        shutil.copy(path, directory)
    daemon.ctl("cp", directory, f"{session}:/node")
    # Debian's build reads these as it starts.
    for name in ("acorn", "acorn-walk", "cjs-module-lexer", "undici"):
        if (module := Path("/usr/share/nodejs", name)).is_dir():
            daemon.sh(session, "mkdir -p /usr/share/nodejs")
            daemon.ctl("cp", module.resolve(), f"{session}:{module}")
    return "/node/ld-linux-x86-64.so.2 --library-path /node /node/node"
