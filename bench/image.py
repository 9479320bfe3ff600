"""The files that every guest of the benchmark has: the `debian` preset, and Python's tools."""

import subprocess
from pathlib import Path

import host
from harness import CACHE, ROOT
from prepared import digest, prepared
from sessions import TIMEOUT_SECONDS, Service, Session

IMAGE = "debian"
PACKAGES = "python3-build,python3-pytest,python3-setuptools,python3-wheel"
# Where `snapctl image build` and `image import` keep their default kernel.
KERNEL = CACHE / "debian-cloud-kernel.tar"


def archive(accel: str) -> Path:
    """A tar archive of the root file system."""

    def make(directory: Path) -> None:
        host.say("building the Debian image (minutes)")
        with Service(accel) as service, (directory / "root.tar").open("wb") as file:
            preset = ("--preset", "debian", "--include", PACKAGES)
            service.ctl("image", "build", IMAGE, *preset, timeout=TIMEOUT_SECONDS)
            donor = Session.create(service.api, IMAGE)
            tar = ("tar", "--create", "--one-file-system", "--numeric-owner", "-C", "/", ".")
            client = service.popen(
                "exec", donor.name, "--", *tar, stdin=subprocess.DEVNULL, stdout=file, stderr=None
            )
            if status := client.wait(TIMEOUT_SECONDS):
                raise RuntimeError(f"copying the image's files ended with status {status}")

    inputs = digest(PACKAGES, ROOT / "clients/cli/image/presets.cc")
    return prepared(CACHE / "bench-image", inputs, make) / "root.tar"


def version(accel: str) -> str:
    """Changes when the files or the kernel do."""
    files = [archive(accel), KERNEL]
    return " ".join(str(file.stat().st_mtime_ns) for file in files if file.exists())
