"""Forks, and the variables that they are given."""

import os
import traceback
from collections.abc import Callable, Mapping


def fork(main: Callable[[], None]) -> int:
    """Runs `main` in a child that leads a session of its own. The caller must have one thread."""
    if pid := os.fork():
        return pid
    try:
        os.setsid()
        main()
        os._exit(0)
    except SystemExit:
        os._exit(0)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def changes(old: Mapping[str, str], new: Mapping[str, str]) -> dict[str, str | None]:
    """What turns `old` into `new`, with None to unset. A variable that a cell set is in neither."""
    return {name: new.get(name) for name in {*old, *new} if old.get(name) != new.get(name)}
