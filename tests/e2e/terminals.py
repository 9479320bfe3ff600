"""Drives a command on a guest's terminal."""

from typing import Any

from api import Api


class Terminal:
    """A command on a terminal of 24 by 80."""

    def __init__(self, api: Api, session: str, *argv: str, **spec: Any) -> None:
        self._api = api
        self._unread = b""
        spec |= {"argv": [word.encode() for word in argv], "terminal": {"rows": 24, "columns": 80}}
        self._updates = api.Exec(session=session, spec=spec)
        self.target = {"session": session, "command_id": next(self._updates).started.command.id}

    def type(self, keys: bytes, **options: Any) -> None:
        self._api.WriteInput(**self.target, data=keys, **options)

    def expect(self, text: bytes) -> None:
        while text not in self._unread:
            update = next(self._updates)
            assert not update.HasField("ended"), f"no {text!r} in {self._unread!r}"
            self._unread += update.output.data
        self._unread = self._unread.split(text, 1)[1]

    def finish(self) -> tuple[bytes, int]:
        """The rest of the output, and the status."""
        updates = list(self._updates)
        rest = b"".join(update.output.data for update in updates)
        return self._unread + rest, updates[-1].ended.command.exit.status
