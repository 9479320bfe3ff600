"""usage: noise.py SEED MIB FILE. Writes pages that neither compress nor occur twice."""

import random
import sys

PAGE_BYTES = 4096
STAMP_BYTES = 8


def main() -> None:
    generator = random.Random(int(sys.argv[1]))
    # A stamp on each page costs the emulator far less than a wholly new page would.
    block = bytearray(generator.randbytes(1 << 20))
    with open(sys.argv[3], "wb") as file:
        for _ in range(int(sys.argv[2])):
            for column in range(STAMP_BYTES):
                block[column::PAGE_BYTES] = generator.randbytes(len(block) // PAGE_BYTES)
            file.write(block)


if __name__ == "__main__":
    main()
