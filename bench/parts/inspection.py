"""What inspection costs a guest's HTTPS, beside the same traffic passed through untouched."""

import os
import statistics
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from authority import Authority
from host import settle
from outside import NEAR, serving
from results import Row, Samples
from rig import Rig
from scale import Scale
from web import Web
from workload import Guest, expect, put

# A secret's host is searched in every session, so that side has a name of its own.
NAME, SECRET_NAME = "plain.test", "secret.test"
BASELINE = "untouched"
SMALL_REQUESTS = 50


def _sides(port: int) -> dict[str, tuple[str, dict[str, Any]]]:
    """Each side's host, and its policy."""

    def rules(host: str, **more: str) -> list[dict[str, Any]]:
        rule = {"action": "ACTION_ALLOW", "ports": [{"first": port}]}
        return [{**rule, "host": host, **more}, {**rule, "host": NEAR}]

    return {
        BASELINE: (NAME, {"network": rules(NAME)}),
        "inspected": (NAME, {"network": rules(NAME, path="/*")}),
        "with a secret": (SECRET_NAME, {"network": rules(SECRET_NAME), "secrets": ["KEY"]}),
        "on record": (NAME, {"network": rules(NAME, path="/*"), "record_answers_bytes": 1 << 30}),
    }


def _timed(guest: Guest, curl: str, size_bytes: int) -> list[float]:
    """The seconds of each of its requests, by curl's clock."""
    settle()
    lines = guest.sh(f"{curl} -o /dev/null -w '%{{size_download}} %{{time_total}}\\n'").splitlines()
    expect("the answers' sizes", {int(line.split()[0]) for line in lines}, {size_bytes})
    return [float(line.split()[1]) for line in lines]


def requests(rig: Rig, scale: Scale) -> Iterator[Row]:
    mib, rates, times = scale.transfer_mib, Samples(), Samples()
    with rig.scratch_directory() as name, serving() as start:
        directory = Path(name)
        authority = Authority(directory)
        web = start(Web(directory, authority.issue(NAME, SECRET_NAME)))
        (directory / "small").write_bytes(bytes(100))
        hosts = [f"--host={host}={NEAR}" for host in (NAME, SECRET_NAME)]
        with rig.service(*hosts, f"--trust-ca={authority.path}") as service:
            value = os.urandom(20).hex().encode()
            service.api.SetSecret(name="KEY", value=value, hosts=[web.at(SECRET_NAME)])
            sides = {
                side: (rig.session(service, policy=policy), web.url(host))
                for side, (host, policy) in _sides(web.port).items()
            }
            put(sides[BASELINE][0], authority.path, "/var/tmp")
            for number in range(scale.bulk_rounds + 1):
                # New each time, or the store would have it already.
                (directory / "large").write_bytes(os.urandom(mib << 20))
                for side, (guest, url) in sides.items():
                    # One certificate on each side, since reading a bundle is slow to emulate.
                    trusted = (
                        f"/var/tmp/{authority.path.name}"
                        if side == BASELINE
                        else "$NODE_EXTRA_CA_CERTS"
                    )
                    curl = f"curl -fsS --cacert {trusted} {url}"
                    if number == 0:
                        checksum = subprocess.check_output(
                            ["cksum", directory / "large"], text=True
                        )
                        expect(
                            "the download",
                            guest.sh(f"{curl}/large | cksum").split(),
                            checksum.split()[:2],
                        )
                        continue
                    rates[side].append(mib / _timed(guest, f"{curl}/large", mib << 20)[0])
                    small = _timed(guest, f"{curl}/small?[0-{SMALL_REQUESTS}]", 100)
                    times[side].append(1000 * statistics.median(small[1:]))
    for side in list(sides)[1:]:
        yield Row(f"HTTPS, {mib} MiB, {side}", "MiB/s", rates[side], BASELINE, rates[BASELINE])
        yield Row(f"HTTPS, a small request, {side}", "ms", times[side], BASELINE, times[BASELINE])
