"""An edit-build-test run on a small C program, with a snapshot after each step."""

from collections.abc import Iterator

from host import kib_on_disk, settle
from results import Row, Stopwatch
from rig import Rig
from scale import Scale
from sessions import EVERY_STEP, Session
from workload import GUEST_FILES, Guest, expect, forget_files, put

DIRECTORY = "/var/tmp/project"
COMMIT = "git -c user.name=bench -c user.email=bench@example.com commit -q"
STEPS = {
    "git init": f"git init -q -b main && git add . && {COMMIT} -m Start",
    "build": "make",
    "test, failing": "make test 2>&1 | grep 'FAILED (failures=1)'",
    "edit": "sed -i 's/(char)c;/(char)tolower(c);/' words.c",
    "build again": "make",
    "test, passing": "make test 2>&1",
    "git commit": f"{COMMIT} -am Mend",
}
CHECK = f"cd {DIRECTORY} && git rev-list --count HEAD && echo The the | ./words"


def edit_build_test(rig: Rig, _: Scale) -> Iterator[Row]:
    """Once only: in a second run the store would have most pages already."""
    times, sizes = [], []
    with rig.service() as service, rig.machine() as machine:
        session = rig.session(service, settings=EVERY_STEP)
        guests: list[Guest] = [session, machine]
        for guest in guests:
            for name in ("Makefile", "check.py", "words.c"):
                put(guest, GUEST_FILES / "project" / name, DIRECTORY)
        machine.savevm("s0")
        for number, (name, script) in enumerate(STEPS.items(), 1):
            settle()
            watch = Stopwatch()
            session.sh(f"cd {DIRECTORY} && {script}")
            our_ms = watch.ms
            snapshot = session.latest_snapshot()

            settle()
            before = kib_on_disk(machine.disk)
            watch = Stopwatch()
            machine.sh(f"cd {DIRECTORY} && {script}")
            machine.savevm(f"s{number}")
            their_ms = watch.ms
            ours, theirs = snapshot.cost.added_bytes / 1024, kib_on_disk(machine.disk) - before
            machine.delvm(f"s{number - 1}")
            step = f"Project, step {number} ({name})"
            times.append(Row(f"{step}: time", "ms", [our_ms], "with `savevm`", [their_ms]))
            sizes.append(Row(f"{step}: bytes", "KiB", [ours], "`savevm`", [theirs]))

        guests = [Session.fork(service.api, snapshot.id), machine.loadvm(f"s{len(STEPS)}")]
        for state, copy in zip((rig.ours, rig.theirs), guests, strict=True):
            forget_files(copy)
            expect("the project", copy.sh(CHECK), "2\n2 the")
            state.check(copy)
    yield from times + sizes
