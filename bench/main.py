"""Measures snapvm beside its baselines, in one run. bench/README.md has the method."""

import argparse
import dataclasses
import json
import os
import platform
import re
import signal
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

import host
import plot
import report
from builds import Build
from harness import BUILD
from parts import PARTS
from results import Json, Stopwatch
from rig import Rig
from scale import Scale
from sessions import passes_check
from workload import MEMORY_MIB

NEEDS_MIB = 8192


def describe(rig: Rig) -> dict[str, str]:
    """What a reader needs in order to judge the figures."""
    facts = rig.current.facts
    waived = ", ".join(facts.waived)
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory_gib = host.proc_mib("meminfo", "MemTotal") / 1024
    file_system = subprocess.check_output(["df", "--output=fstype", rig.scratch], text=True)
    return {
        "Accelerator": "KVM" if rig.accel == "kvm" else "software emulation (TCG)",
        "Host": f"{model[1] if model else platform.machine()}, {host.CORES} cores, "
        f"{memory_gib:.0f} GiB, Linux {platform.release()}, {file_system.split()[-1]}",
        "Programs": f"snapvm {facts.version}, QEMU {facts.vmm_version}",
        "Guest": f"Debian, Linux {facts.kernel_release}, {MEMORY_MIB} MiB, "
        f"CPU {facts.cpu_model}" + ", perhaps prepared by an older build" * rig.current.keep_guest,
        "Jail": f"without {waived}" if waived else "whole",
    }


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="bench/run", allow_abbrev=False, description=__doc__)
    add = parser.add_argument
    add("--allow-emulation", action="store_true", help="run where there is no KVM")
    add("--no-build", action="store_true", help="use the programs as they are")
    add("--alone", action="store_true", help="leave out the released build and baselines of bytes")
    add("--keep-guest", action="store_true", help="use the guest that an older build prepared")
    add("--smallest", action="store_true", help="try the parts at their least scales")
    add("--only", action="append", metavar="PART,...", help=f"in order, of: {', '.join(PARTS)}")
    add("--json", type=Path, default=BUILD / "bench.json", metavar="FILE", help="for the results")
    add("--plot", type=Path, metavar="FILE", help="for the plot (default: .svg beside the JSON)")
    add("--update", action="store_true", help="keep the other parts' results in the JSON")
    add("--show", action="store_true", help="measure nothing; print and plot the JSON")
    for field in dataclasses.fields(Scale):
        meaning = f"{field.metadata['meaning']} (default {field.default})"
        add(_flag(field.name), type=int, metavar="N", help=meaning)
    return parser


def parse() -> tuple[argparse.Namespace, Scale, Json]:
    """The arguments, the scale in them, and the results to begin with."""
    parser = make_parser()
    arguments = parser.parse_args()
    for field in dataclasses.fields(Scale):
        least, most = field.metadata["least"], field.metadata["most"]
        if getattr(arguments, field.name) is None:
            setattr(arguments, field.name, least if arguments.smallest else field.default)
        if not least <= getattr(arguments, field.name) <= most:
            parser.error(f"{_flag(field.name)} must be from {least} to {most}")
    arguments.only = [name.strip() for name in ",".join(arguments.only or PARTS).split(",")]
    for name in arguments.only:
        if name not in PARTS:
            parser.error(f"there is no part {name!r}; --only takes {', '.join(PARTS)}")
    arguments.plot = arguments.plot or arguments.json.with_suffix(".svg")
    for file in [arguments.plot] + ([] if arguments.show else [arguments.json]):
        if file.is_dir() or not os.access(file.parent, os.W_OK):
            parser.error(f"cannot write {file}; name another file with --json or --plot")
    results: Json = {"setting": {}, "parts": {}}
    if arguments.show or arguments.update:
        try:
            results = json.loads(arguments.json.read_bytes())
            report.as_markdown(results)
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            parser.error(f"{arguments.json} holds no results of this benchmark: {error!r}")
    if not arguments.show:
        # That /dev/kvm opens does not show that it works.
        arguments.accel = "kvm" if passes_check("kvm") else "emulation"
        if arguments.accel != "kvm" and not arguments.allow_emulation:
            parser.error("KVM is not usable here; give --allow-emulation to measure without it")
    scale = Scale(*(getattr(arguments, field.name) for field in dataclasses.fields(Scale)))
    return arguments, scale, results


def run_part(name: str, rig: Rig, scale: Scale, results: Json, file: Path) -> None:
    """Saves each row as it comes. A failure is put on record, and costs no other part."""
    measure, reads = PARTS[name]
    part: Json = {
        "scale": scale.values(reads + ["check_every"] * (scale.check_every > 1)),
        "reduced": scale.reduced(reads),
        "seconds": 0,
        "error": "interrupted",
        "rows": [],
    }
    results["parts"][name] = part
    host.say(f"measuring {name}")
    watch = Stopwatch()
    try:
        for row in measure(rig, scale):
            part["rows"].append(row.as_json())
            _save(results, file)
        part["error"] = None
    except Exception as error:
        traceback.print_exc()
        part["error"] = f"{type(error).__name__}: {error}"
    finally:
        part["seconds"] = watch.ms / 1000
        results["parts"] = {
            each: results["parts"][each] for each in PARTS if each in results["parts"]
        }
        _save(results, file)
    host.say(f"{name} {'FAILED after' if part['error'] else 'took'} {part['seconds']:.0f} s")


def main() -> int:
    arguments, scale, results = parse()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if not arguments.show:
            host.need_disk(NEEDS_MIB, "set TMPDIR to a larger disk")
            # Beside the daemons' homes, so that all sides write to one file system.
            with tempfile.TemporaryDirectory(prefix="snapvm-bench-") as scratch:
                current = Build(BUILD, arguments.accel, scale.check_every, arguments.keep_guest)
                rig = Rig(current, Path(scratch), arguments.alone, not arguments.no_build)
                setting = describe(rig)
                if results["setting"] not in ({}, setting):
                    sys.exit(f"bench: {arguments.json} is from another setting; leave out --update")
                results["setting"] = setting
                for name in arguments.only:
                    run_part(name, rig, scale, results, arguments.json)
    except KeyboardInterrupt:
        host.say("interrupted")
        if not results["parts"]:
            return 1
    print(report.as_markdown(results))
    arguments.plot.write_text(plot.as_svg(results))
    host.say(f"the samples are in {arguments.json}, and the plot in {arguments.plot}")
    return int(any(part["error"] for part in results["parts"].values()))


def _flag(field: str) -> str:
    return "--" + field.replace("_", "-")


def _save(results: Json, file: Path) -> None:
    unfinished = file.with_name(file.name + ".new")
    unfinished.write_text(json.dumps(results, indent=2) + "\n")
    unfinished.replace(file)


if __name__ == "__main__":
    sys.exit(main())
