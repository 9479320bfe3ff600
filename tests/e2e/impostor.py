"""For guests that run tests/impostor, which takes the agent's place."""

import contextlib

import grpc

from api import Api
from harness import wait_until


def await_impostor(api: Api, session: str, trick: str = "/") -> None:
    """Waits until the impostor answers in place of the agent, and has been told the trick."""

    def answers() -> bool:
        # The real agent may be stopped with this call in its hands.
        with contextlib.suppress(grpc.RpcError):
            stat = api.within(1).StatFile(session=session, file={"path": trick.encode()})
            return bool(stat.name == b"impostor")
        return False

    wait_until(answers, "the impostor")
