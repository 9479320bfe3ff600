"""The live process in both guests: it holds a table of JSON records in memory.

Each page is unlike every other and unlike anything on the disk, and compresses as logs and tables
do. The process goes into the background once it is full, and wakes every second. It reads a request
from the FIFO `ask`, and then writes its pid and a checksum of its records to the FIFO `answer`:

    EVERY        the checksum is of one page in EVERY
    EVERY MIB    first writes new records over MIB, and grows if it has less
"""

import os
import random
import select
import zlib

DIRECTORY = "/var/tmp"
# With the interpreter, about 200 MiB.
BLOCKS = 192
BLOCK_BYTES = 1 << 20
PAGE_BYTES = 4096
RECORD_BYTES = 128
STATES = ["queued", "running", "passed", "failed", "skipped", "retried"]
PARTS = ["api", "auth", "cache", "cli", "db", "index", "jobs", "mail", "net", "parser", "ui", "web"]
FIELDS = f'{{"id":"{"#" * 16}","time":17{"%" * 8},"ms":1{"%" * 3},'
ALPHABETS = {"#": b"0123456789abcdef" * 16, "%": (b"0123456789" * 26)[:256]}


def make_template(generator: random.Random) -> bytes:
    records = []
    for _ in range(BLOCK_BYTES // RECORD_BYTES):
        state, path = generator.choice(STATES), "/".join(generator.choices(PARTS, k=3))
        record = f'{FIELDS}"state":"{state}","path":"src/{path}_test.py"}}'
        records.append(record.ljust(RECORD_BYTES - 1) + "\n")
    return "".join(records).encode()


def fill(blocks: list[bytearray], count: int, template: bytes, generator: random.Random) -> None:
    """Fills the random fields a column at a time, since a loop over records is slow to emulate."""
    blocks += [bytearray(template) for _ in range(count - len(blocks))]
    for block in blocks[:count]:
        for column, mark in enumerate(FIELDS):
            if mark in ALPHABETS:
                noise = generator.randbytes(BLOCK_BYTES // RECORD_BYTES)
                block[column::RECORD_BYTES] = noise.translate(ALPHABETS[mark])


def main() -> None:
    generator = random.Random(1)
    template = make_template(generator)
    blocks: list[bytearray] = []
    fill(blocks, BLOCKS, template, generator)
    for name in ("ask", "answer"):
        os.mkfifo(f"{DIRECTORY}/{name}")
    ask = os.open(f"{DIRECTORY}/ask", os.O_RDWR)
    if os.fork() != 0:
        os._exit(0)
    while True:
        if select.select([ask], [], [], 1)[0]:
            every, *fresh = map(int, os.read(ask, 64).split())
            if fresh:
                fill(blocks, fresh[0], template, generator)
            checksum = 0
            for block in map(memoryview, blocks):
                for start in range(0, BLOCK_BYTES, every * PAGE_BYTES):
                    checksum = zlib.crc32(block[start : start + PAGE_BYTES], checksum)
            with open(f"{DIRECTORY}/answer", "w") as answer:
                print(os.getpid(), checksum, file=answer)


if __name__ == "__main__":
    main()
