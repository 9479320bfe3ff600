"""Throughput in the guest: its disk beside a raw file, its network beside QEMU's user network."""

import os
import socket
import subprocess
from collections.abc import Callable, Iterator

import bounds
from host import settle
from outside import NEAR, Server, serving
from results import Row, Samples, Stopwatch, Target
from rig import Rig
from scale import Scale
from workload import GUEST_FILES, Guest, expect, forget_files, put

NEARLY_AS_FAST = Target("gain", 0.8)
SOURCE, FILE = "/dev/shm/noise", "/var/tmp/noise"
NAME = "download.test"
CURL_FACTS = r"%{size_download} %{time_total}\n"
# Where QEMU's user network has the host's loopback.
USER_NETWORK_HOST = "10.0.2.2"


def disk(rig: Rig, scale: Scale) -> Iterator[Row]:
    mib, ours, theirs = scale.transfer_mib, Samples(), Samples()
    with rig.service() as service, rig.machine(raw=True) as machine:
        session = rig.session(service)

        def flush_raw_file() -> None:
            with machine.disk.open("rb") as file:
                os.fdatasync(file.fileno())

        sides: list[tuple[Guest, Callable[[], object], Samples]] = [
            (session, session.snapshot, ours),
            (machine, flush_raw_file, theirs),
        ]
        for guest, _, _ in sides:
            put(guest, GUEST_FILES / "noise.py", "/var/tmp")
        for number in range(scale.bulk_rounds + 1):
            for guest, make_durable, got in sides:
                guest.sh(
                    f"rm -f {FILE} && python3 /var/tmp/noise.py {number} {mib} {SOURCE} && sync"
                )
                wanted = guest.sh(f"cksum <{SOURCE}")
                write = _seconds(guest, f"dd if={SOURCE} of={FILE} bs=1M conv=fsync status=none")
                got["write"].append(mib / write)
                # snapvm may be storing the file during the removal, so that counts on its side.
                watch = Stopwatch()
                if guest is session:
                    guest.sh(f"rm {SOURCE}")
                # As after any step, the file is then in the store and no longer in the overlay.
                make_durable()
                got["write, until durable"].append(mib / (write + watch.ms / 1000))
                guest.sh(f"rm -f {SOURCE}")
                forget_files(guest)
                guest.sh("dd count=0 status=none")  # Or the program's own pages would be timed.
                read = _seconds(guest, f"dd if={FILE} of=/dev/null bs=1M status=none")
                got["read"].append(mib / read)
                expect("the file", guest.sh(f"cksum <{FILE}"), wanted)
                if number == 0:
                    got.clear()

    for name in ("write", "read", "write, until durable"):
        target = NEARLY_AS_FAST if name == "write" else Target("gain", 0.7)
        yield Row(
            f"Disk, {mib} MiB: {name}",
            "MiB/s",
            ours[name],
            "raw file",
            theirs[name],
            target,
            bounds.GUEST_BOUND,
        )


def download(rig: Rig, scale: Scale) -> Iterator[Row]:
    mib, got = scale.transfer_mib, Samples()
    body = os.urandom(mib << 20)
    checksum = subprocess.check_output(["cksum"], input=body).decode().strip()

    def serve(client: socket.socket) -> None:
        with client.makefile("rb") as request:
            while request.readline().strip():
                pass
        client.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % len(body))
        client.sendall(body)

    with (
        serving() as start,
        rig.service(f"--host={NAME}={NEAR}") as service,
        rig.machine() as stock,
    ):
        port = start(Server(serve)).port
        rules = [
            {"action": "ACTION_ALLOW", "host": allowed, "ports": [{"first": port}]}
            for allowed in (NAME, NEAR)
        ]
        sides: dict[str, Guest] = {
            NAME: rig.session(service, policy={"network": rules}),
            USER_NETWORK_HOST: stock,
        }
        for number in range(scale.bulk_rounds + 1):
            for name, guest in sides.items():
                curl = f"curl -fsS --noproxy '*' http://{name}:{port}/"
                if number == 0:
                    expect("the download", guest.sh(f"{curl} | cksum"), checksum)
                    continue
                settle()
                # By curl's clock, since its own start is slow to emulate and the same for both.
                size, took = guest.sh(f"{curl} -o /dev/null -w '{CURL_FACTS}'").split()
                expect("the download's size", int(size), len(body))
                got[name].append(mib / float(took))
    ours, theirs = got[NAME], got[USER_NETWORK_HOST]
    yield Row(
        f"Download, {mib} MiB",
        "MiB/s",
        ours,
        "user network",
        theirs,
        NEARLY_AS_FAST,
        bounds.GUEST_BOUND,
    )


def _seconds(guest: Guest, script: str) -> float:
    settle()
    watch = Stopwatch()
    guest.sh(script)
    return watch.ms / 1000
