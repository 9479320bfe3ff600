"""Container images for tests, made with umoci and skopeo, and a registry on loopback."""

import contextlib
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from harness import die_with_parent, wait_until

BUSYBOX = Path(shutil.which("busybox") or "/bin/busybox")


def run(*argv: str | Path) -> bytes:
    done = subprocess.run(argv, capture_output=True, timeout=120, check=False)
    assert done.returncode == 0, f"{argv}: {done.stderr.decode(errors='replace')}"
    return done.stdout


def write(root: Path, files: dict[str, str]) -> None:
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content)


def add_busybox(root: Path) -> None:
    """Debian's build runs its applets from its shell without links to them."""
    (root / "bin").mkdir(parents=True)
    shutil.copy(BUSYBOX, root / "bin/busybox")
    (root / "bin/sh").symlink_to("busybox")


def new_image(layout: Path, tag: str) -> str:
    """Adds an empty image to an OCI layout, and returns umoci's name for it."""
    if not layout.exists():
        run("umoci", "init", "--layout", layout)
    run("umoci", "new", "--image", f"{layout}:{tag}")
    return f"{layout}:{tag}"


@contextlib.contextmanager
def new_layer(image: str, scratch: Path) -> Iterator[Path]:
    """Yields the image's root. What is changed there becomes a layer."""
    bundle = scratch / "bundle"
    run("umoci", "unpack", "--rootless", "--image", image, bundle)
    yield bundle / "rootfs"
    run("umoci", "repack", "--image", image, bundle)
    shutil.rmtree(bundle)


@contextlib.contextmanager
def registry(scratch: Path) -> Iterator[str]:
    """Runs Debian's docker-registry, with plain HTTP on loopback, and yields its HOST:PORT."""
    config, log = scratch / "registry.yml", scratch / "registry.log"
    config.write_text(
        "version: 0.1\n"
        f"storage: {{filesystem: {{rootdirectory: '{scratch}/registry'}}}}\n"
        "http: {addr: '127.0.0.1:0'}\n"
    )
    with log.open("wb") as output:
        server = subprocess.Popen(
            ["docker-registry", "serve", config],
            stdout=output,
            stderr=output,
            preexec_fn=die_with_parent,
        )
    try:
        listening = re.compile(r"listening on (127\.0\.0\.1:\d+)")
        found = wait_until(lambda: listening.search(log.read_text()), "the registry to listen")
        assert found is not None
        yield found[1]
    finally:
        server.kill()
        server.wait()
