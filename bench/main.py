"""Measures snapvm beside stock QEMU, in one run."""

import argparse
import json
import os
import platform
import re
import subprocess
import sys
from pathlib import Path

import report
from harness import BUILD, SNAPVMD
from measures import MEASURES
from rig import IMAGE, Rig, make_rig, say
from workload import MEMORY_MIB

MAX_ROUNDS = 100


def has_kvm() -> bool:
    """By the daemon's own check: that /dev/kvm opens does not show that it works."""
    checked = subprocess.run([SNAPVMD, "--check"], stdout=subprocess.PIPE, check=False)
    results = {check["name"]: check["result"] for check in json.loads(checked.stdout)["checks"]}
    return bool(results["kvm"] == "PASSED")


def describe(rig: Rig, rounds: int) -> dict[str, str]:
    """What a reader needs in order to judge the figures."""
    daemon = rig.api.GetDaemon()
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    file_system = subprocess.check_output(["df", "--output=fstype", rig.scratch], text=True)
    kernel = rig.api.GetImage(name=IMAGE).kernel_release
    return {
        "Accelerator": "KVM" if rig.recipe.kvm else "software emulation (TCG)",
        "Host": f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} "
        f"cores, {memory_gib:.0f} GiB, Linux {platform.release()}, {file_system.split()[-1]}",
        "Programs": f"snapvm {daemon.version}, QEMU {daemon.platform.vmm_version}",
        "Guest": f"Debian, Linux {kernel}, {MEMORY_MIB} MiB, CPU {rig.recipe.cpu_model}",
        "Rounds": str(rounds),
    }


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/run [--no-build]", description=__doc__)
    parser.add_argument("--allow-emulation", action="store_true", help="run where there is no KVM")
    parser.add_argument("--rounds", type=int, default=10, help="samples for each row (default 10)")
    parser.add_argument("--only", choices=MEASURES, action="append", help="skip the other measures")
    parser.add_argument("--json", type=Path, default=BUILD / "bench.json", metavar="FILE")
    arguments = parser.parse_args()
    if not 1 <= arguments.rounds <= MAX_ROUNDS:
        parser.error(f"--rounds must be from 1 to {MAX_ROUNDS}")
    if not os.access(arguments.json.parent, os.W_OK):
        parser.error(f"cannot write in {arguments.json.parent}; give --json another file")
    kvm = has_kvm()
    if not kvm and not arguments.allow_emulation:
        parser.error("KVM is not usable here; give --allow-emulation to measure without it")

    with make_rig("kvm" if kvm else "emulation") as rig:
        setting = describe(rig, arguments.rounds)
        rows = []
        for name, measure in MEASURES.items():
            if name in (arguments.only or MEASURES):
                rows += measure(rig, arguments.rounds)
    print(report.as_table(setting, rows))
    arguments.json.write_text(json.dumps(report.as_json(setting, rows), indent=2) + "\n")
    say(f"the samples are in {arguments.json}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
