"""What runs in a Python kernel's own process."""

import contextlib
import datetime
import functools
import io
import math
import os
import random
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

DATA_TYPE = "e2b/data"
# A larger value is shown only as text, which is cut short.
MAX_JSON_VALUES = 1_000_000
SESSION_FILE = Path("/run/snapvm/session")


def preload() -> None:
    """Does once, for all kernels, what takes each of them seconds."""
    _import_kernel()
    import matplotlib.pyplot
    import pandas

    # A first drawing and a first table import much more.
    figure = matplotlib.figure.Figure()
    figure.subplots().plot([0, 1])
    figure.savefig(io.BytesIO(), format="png")
    pandas.DataFrame({"a": [0]})._repr_html_()


def run_kernel(connection_file: str, directory: str) -> None:
    application_class = _import_kernel()
    from traitlets.config import Config

    config = Config()
    config.HistoryManager.enabled = False
    config.InteractiveShell.colors = "NoColor"
    config.PlainTextFormatter.max_seq_length = 0
    sys.argv = ["ipykernel"]
    # It echoes there what subprocesses print.
    with open(os.devnull, "wb") as null:
        os.dup2(null.fileno(), 2)
    application = application_class.instance(
        config=config, connection_file=connection_file, parent_handle=os.getppid()
    )
    application.initialize([])
    generators = [Generator(random, "setstate")]
    with contextlib.suppress(ImportError):
        import numpy.random

        generators.append(Generator(numpy.random, "set_state"))
    with contextlib.suppress(ImportError):
        _show_saved_images()
    _add_formatters(application.shell.display_formatter)

    def before_cell() -> None:
        for generator in generators:
            generator.reseed_after_restore()

    application.shell.events.register("pre_execute", before_cell)
    _take_variables(application.kernel)
    os.chdir(directory)
    application.start()


def _import_kernel() -> Any:
    # Without this, ipykernel takes long to import a debugger that no client can reach.
    sys.modules["debugpy"] = None  # type: ignore[assignment]
    try:
        from ipykernel.kernelapp import IPKernelApp
        import ipykernel.debugger  # noqa: F401  # isort: skip
    finally:
        del sys.modules["debugpy"]
    # matplotlib reads this once, when it is imported.
    os.environ.setdefault("MPLBACKEND", "module://matplotlib_inline.backend_inline")
    return IPKernelApp


def _take_variables(kernel: Any) -> None:
    """Applies the variables that come with each request, even with an empty cell."""
    execute = kernel.shell_handlers["execute_request"]

    def handle(stream: Any, identity: Any, request: dict[str, Any]) -> Any:
        for name, value in request["metadata"].get("variables", {}).items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
            if name == "TZ":
                time.tzset()
        return execute(stream, identity, request)

    kernel.shell_handlers["execute_request"] = handle


class Generator:
    """A module's global random generator, which a snapshot would repeat in every fork.

    One that the user's code has seeded is meant to repeat, and is left alone.
    """

    def __init__(self, module: Any, set_state: str) -> None:
        self._seed = module.seed
        self._chosen = False
        self._restore: object = None
        for name in ("seed", set_state):
            setattr(module, name, self._watch(getattr(module, name)))

    def reseed_after_restore(self) -> None:
        try:
            restore: object = SESSION_FILE.read_bytes(), SESSION_FILE.stat().st_mtime_ns
        except OSError:
            restore = object()
        if restore != self._restore and not self._chosen:
            self._seed()
        self._restore = restore

    def _watch(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def watched(*arguments: Any, **options: Any) -> Any:
            self._chosen = any(value is not None for value in (*arguments, *options.values()))
            return function(*arguments, **options)

        # So that pickle finds it where it now is.
        watched.__qualname__ = function.__name__
        watched.__module__ = "random" if function.__module__ == "random" else "numpy.random"
        return watched


def _show_saved_images() -> None:
    """As in E2B, an image that is saved under a name is also a result."""
    from IPython.display import display
    from PIL.Image import Image

    save = Image.save
    kernel_pid = os.getpid()

    @functools.wraps(save)
    def save_and_show(image: Any, fp: Any, *arguments: Any, **options: Any) -> None:
        save(image, fp, *arguments, **options)
        if isinstance(fp, str) and os.getpid() == kernel_pid:
            display(image)

    Image.save = save_and_show


def _add_formatters(display_formatter: Any) -> None:
    from IPython.core.formatters import BaseFormatter

    data = BaseFormatter(parent=display_formatter, print_method="_repr_e2b_data_")
    data._return_type = dict
    data.for_type(object, _columns)
    display_formatter.formatters[DATA_TYPE] = data
    for kind in (dict, list):
        display_formatter.formatters["application/json"].for_type(kind, _as_json)


def _columns(value: Any) -> Any:
    pandas: Any = sys.modules.get("pandas")
    if not isinstance(value, getattr(pandas, "DataFrame", ())) or value.size > MAX_JSON_VALUES:
        return None
    columns = {str(name): column.tolist() for name, column in value.items()}
    missing = (pandas.NaT, pandas.NA)
    return _as_json(columns, lambda cell: None if any(cell is m for m in missing) else _text(cell))


def _text(value: Any) -> str:
    return value.isoformat() if isinstance(value, datetime.date | datetime.time) else str(value)


def _refuse(value: Any) -> str:
    if isinstance(value, datetime.date | datetime.time):
        return _text(value)
    raise ValueError("it has no form in JSON")


def _as_json(whole: Any, other: Callable[[Any], str | None] = _refuse) -> Any:
    """`whole` in JSON's types, or None if it has no such form or is too large."""
    room = MAX_JSON_VALUES

    def convert(value: Any) -> Any:
        nonlocal room
        if isinstance(value, float):
            return float(value) if math.isfinite(value) else None
        if value is None or isinstance(value, str | int):
            return value
        if type(value).__module__ == "numpy" and getattr(value, "size", math.inf) <= room:
            return convert(value.tolist())
        if not isinstance(value, dict | list | tuple):
            return other(value)
        room -= len(value)
        if room < 0:
            raise ValueError("it is too large")
        if isinstance(value, dict):
            return {_text(key): convert(item) for key, item in value.items()}
        return [convert(item) for item in value]

    try:
        return convert(whole)
    except (ValueError, RecursionError):
        return None


if __name__ == "__main__":
    sys.path.remove("/")
    run_kernel(*sys.argv[1:])
