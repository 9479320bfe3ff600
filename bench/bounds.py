"""Each row's floor. The part `floors` measures the terms, but for those of a project's bytes."""

from host import CORES
from results import Floor

SAMPLE_MIB = 10
APPEND_KIB = 32  # About what a small step adds to the store.

CALL = "Floor: a call that does nothing"
COMMIT = f"Floor: syncing {APPEND_KIB} KiB of a log, and then its mark"
STOP = "Floor: QEMU's `stop` and `cont`"
START = "Floor: QEMU's start"
WAITING_MEMORY = "Floor: the private memory of a spare VMM"
LOAD = "Floor: loading the devices alone"
FIRST_COMMAND = "Floor: a shell's first command, with all its memory loaded"
HASH = f"Floor: hashing {SAMPLE_MIB} MiB of pages"
COMPRESS = f"Floor: compressing {SAMPLE_MIB} MiB, in runs of 16 pages"
SMALL_STEP = "Floor: what a small step changes in pages that stay in use"

STOPPED = Floor("QEMU's `stop` and `cont`", {STOP: 1})
DURABLE = Floor("`stop`, `cont`, and syncing the log and its mark", {STOP: 1, COMMIT: 1})
ANSWERS = Floor("a call, loading the devices, and a commit", {CALL: 1, LOAD: 1, COMMIT: 1})
FIRST_COMMAND_DONE = Floor(
    "loading the devices, and the command with all memory loaded", {LOAD: 1, FIRST_COMMAND: 1}
)
IDLE_MEMORY = Floor("a spare VMM's, before it has a guest", {WAITING_MEMORY: 1})
RELAYED = Floor("one more exchange on loopback")
CONSTANT = Floor("1×: no work needs to grow")
GUEST_BOUND = Floor("about 1×, where the guest's own CPU is the limit")


def changed_bytes(measure: str = SMALL_STEP) -> Floor:
    return Floor("the bytes that change in pages that stay in use", {measure: 1})


def fresh(mib: int) -> Floor:
    share = mib / SAMPLE_MIB / CORES
    return Floor(f"hashing and compressing on {CORES} cores", {HASH: share, COMPRESS: share})


def fan_out(count: int, spares: int) -> Floor:
    terms = {START: max(count - spares, 0) / CORES, LOAD: count / CORES}
    return Floor(f"starting each QEMU and loading its devices, on {CORES} cores", terms)
