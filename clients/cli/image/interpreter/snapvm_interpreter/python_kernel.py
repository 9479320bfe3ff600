"""An ipykernel, driven by Jupyter's protocol.

https://jupyter-client.readthedocs.io/en/stable/messaging.html
"""

import json
import os
import site
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import zmq

from . import ipython
from .call import STDERR, STDOUT, Call
from .processes import fork

DELIMITER = b"<IDS|MSG>"
PORTS = {"shell_port": 1, "iopub_port": 2, "stdin_port": 3, "control_port": 4, "hb_port": 5}

# The field of E2B's result for each media type. Other types go into "extra".
FIELDS = {
    "text/plain": "text",
    "text/html": "html",
    "text/markdown": "markdown",
    "text/latex": "latex",
    "image/svg+xml": "svg",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "application/pdf": "pdf",
    "application/json": "json",
    "application/javascript": "javascript",
    ipython.DATA_TYPE: "data",
}


def _package_times() -> dict[str, int]:
    directories = [*site.getsitepackages(), site.getusersitepackages()]
    return {path: os.stat(path).st_mtime_ns for path in directories if os.path.isdir(path)}


_PRELOADED_PACKAGE_TIMES = _package_times()


class PythonKernel:
    def __init__(self, scratch: str, directory: str, in_child: Callable[[], None]) -> None:
        # Messages need no signature, since only this user can enter `scratch`.
        address: dict[str, object] = {"transport": "ipc", "ip": f"{scratch}/socket", "key": ""}
        connection_file = Path(scratch, "connection.json")
        connection_file.write_text(json.dumps({**address, **PORTS}))

        def main() -> None:
            in_child()
            arguments = [str(connection_file), directory]
            # After pip or apt has run, the modules that the server imported may be outdated.
            if _package_times() != _PRELOADED_PACKAGE_TIMES:
                os.execv(sys.executable, [sys.executable, "-m", ipython.__name__, *arguments])
            ipython.run_kernel(*arguments)

        self.pid = fork(main)
        self._zmq = zmq.Context()
        self._shell = self._zmq.socket(zmq.DEALER)
        self._iopub = self._zmq.socket(zmq.SUB)
        # At a limit, the kernel would drop output.
        self._iopub.rcvhwm = 0
        self._iopub.subscribe(b"")
        self._shell.connect(f"ipc://{address['ip']}-{PORTS['shell_port']}")
        self._iopub.connect(f"ipc://{address['ip']}-{PORTS['iopub_port']}")
        self.sources: list[Any] = [self._shell, self._iopub]
        self.running = False
        self._subscribed = False
        self._held: tuple[str, dict[str, str | None]] | None = None
        self._sent = 0
        self._cell_id = ""
        self._send("kernel_info_request", {}, {})

    def begin(self, code: str, variables: dict[str, str | None]) -> None:
        if not self._subscribed:
            self._held = code, variables
            return
        self._held = None
        content = {"code": code, "silent": False, "allow_stdin": False, "stop_on_error": False}
        self._cell_id = self._send("execute_request", content, {"variables": variables})

    def pump(self, call: Call | None) -> bool:
        # What is published before the subscription arrives is lost, so ask until something comes.
        if _receive(self._shell) and not self._subscribed:
            self._send("kernel_info_request", {}, {})
        # Not without end, so that a cell that floods can still be interrupted.
        for _ in range(64):
            frames = _receive(self._iopub)
            if not frames:
                break
            self._subscribed = True
            if self._held is not None:
                self.begin(*self._held)
            header, parent, _metadata, content = frames[frames.index(DELIMITER) + 2 :][:4]
            if call is None or _parse(parent).get("msg_id") != self._cell_id:
                continue
            if self._report(call, _parse(header)["msg_type"], _parse(content)):
                self.running = False
                return True
        return False

    def close(self) -> None:
        # This also ends ZeroMQ's threads, before the next kernel is forked.
        self._zmq.destroy(linger=0)

    def _report(self, call: Call, kind: str, content: dict[str, Any]) -> bool:
        match kind:
            case "execute_input":
                self.running = True
                count = content["execution_count"]
                call.record({"type": "number_of_executions", "execution_count": count})
            case "stream":
                call.print(STDOUT if content["name"] == "stdout" else STDERR, content["text"])
            case "execute_result" | "display_data":
                call.record(_result(content["data"], is_main=kind == "execute_result"))
            case "error":
                call.error(content["ename"], content["evalue"], "\n".join(content["traceback"]))
            case "status":
                return bool(content["execution_state"] == "idle")
        return False

    def _send(self, kind: str, content: dict[str, Any], metadata: dict[str, Any]) -> str:
        self._sent += 1
        name = str(self._sent)
        header = {"msg_id": name, "msg_type": kind, "session": "snapvm", "version": "5.3"}
        parts = (json.dumps(part).encode() for part in (header, {}, metadata, content))
        self._shell.send_multipart([DELIMITER, b"", *parts])
        return name


def _receive(source: Any) -> list[bytes]:
    return list(source.recv_multipart()) if source.get(zmq.EVENTS) & zmq.POLLIN else []


def _parse(frame: bytes) -> Any:
    # JavaScript's JSON has no NaN.
    return json.loads(frame.decode(errors="replace"), parse_constant=lambda _: None)


def _result(bundle: dict[str, Any], is_main: bool) -> dict[str, Any]:
    result: dict[str, Any] = {"type": "result", "is_main_result": is_main}
    for media_type, value in bundle.items():
        if media_type in FIELDS:
            result[FIELDS[media_type]] = value
        else:
            result.setdefault("extra", {})[media_type] = value
    # IPython ends base64 with a newline, which strict decoders refuse.
    for field in ("png", "jpeg", "pdf"):
        if isinstance(result.get(field), str):
            result[field] = result[field].rstrip()
    # E2B gives a string without the quotes of its repr.
    text = result.get("text")
    if isinstance(text, str) and len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        result["text"] = text[1:-1]
    return result
