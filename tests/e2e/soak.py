"""For tests that are short by default, and that scripts/soak makes long."""

import os
import random
import time
from collections import Counter
from collections.abc import Mapping

from harness import ACCEL

# For reading the whole store at the end of a long run.
CHECK_SECONDS = 1800


class Soak:
    """One run's seed and length. pytest shows what this prints if the test fails."""

    def __init__(self, short_count: int) -> None:
        self.seed = int(os.environ.get("SNAPVM_SOAK_SEED", 1))
        self.count = int(os.environ.get("SNAPVM_SOAK_COUNT", short_count))
        self._start = time.monotonic()
        self.report(f"seed {self.seed}, count {self.count}, under {ACCEL}")

    def random(self, user: str) -> random.Random:
        """A generator for one thread, whose choices do not depend on the others' pace."""
        return random.Random(f"{self.seed} {user}")

    def report(self, what: str, figures: Mapping[str, int] | None = None) -> None:
        listed = ", ".join(f"{name} {number}" for name, number in sorted((figures or {}).items()))
        print(
            f"[{time.monotonic() - self._start:5.0f} s] {what}{listed and ': '}{listed}", flush=True
        )


def sized(short: int, long: int) -> int:
    """A size or a number of rounds: `long` under `scripts/soak sizes`, which lists the tests."""
    return long if "SNAPVM_SOAK_COUNT" in os.environ else short


def total(counters: list[Counter[str]]) -> Counter[str]:
    return sum(counters, Counter[str]())
