"""The live process in both guests: it holds a table of JSON records in memory.

Each page is unlike every other and unlike anything on the disk, and compresses as logs and tables
do. The process goes into the background once it is full, and wakes every second. A line written to
the FIFO `ask` makes it write its pid and a checksum of all its records to the FIFO `answer`.
"""

import os
import random
import select
import zlib

FOLDER = "/var/tmp"
# With the interpreter, about 200 MiB.
BLOCKS = 192
BLOCK_BYTES = 1 << 20
RECORD_BYTES = 128
STATES = ["queued", "running", "passed", "failed", "skipped", "retried"]
PARTS = ["api", "auth", "cache", "cli", "db", "index", "jobs", "mail", "net", "parser", "ui", "web"]


def make_blocks() -> list[bytearray]:
    """Fills the random fields a column at a time, since a loop over records is slow to emulate."""
    generator = random.Random(1)
    fields = f'{{"id":"{"#" * 16}","time":17{"%" * 8},"ms":1{"%" * 3},'
    records = []
    for _ in range(BLOCK_BYTES // RECORD_BYTES):
        state, path = generator.choice(STATES), "/".join(generator.choices(PARTS, k=3))
        record = f'{fields}"state":"{state}","path":"src/{path}_test.py"}}'
        records.append(record.ljust(RECORD_BYTES - 1) + "\n")
    template = "".join(records).encode()
    alphabets = {"#": b"0123456789abcdef" * 16, "%": (b"0123456789" * 26)[:256]}
    blocks = [bytearray(template) for _ in range(BLOCKS)]
    for block in blocks:
        for column, mark in enumerate(fields):
            if mark in alphabets:
                noise = generator.randbytes(len(records))
                block[column::RECORD_BYTES] = noise.translate(alphabets[mark])
    return blocks


def main() -> None:
    blocks = make_blocks()
    for name in ("ask", "answer"):
        os.mkfifo(f"{FOLDER}/{name}")
    ask = os.open(f"{FOLDER}/ask", os.O_RDWR)
    if os.fork() != 0:
        os._exit(0)
    while True:
        if select.select([ask], [], [], 1)[0] and os.read(ask, 64):
            checksum = 0
            for block in blocks:
                checksum = zlib.crc32(block, checksum)
            with open(f"{FOLDER}/answer", "w") as answer:
                print(os.getpid(), checksum, file=answer)


if __name__ == "__main__":
    main()
