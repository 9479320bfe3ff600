"""Scoped tokens and signatures, as their holders make and use them."""

import base64
import hashlib
from typing import Any

from api import _schema
from callers import Answer, Caller


def parsed(answer: Answer, message: str) -> Any:
    """The response of a call that must have succeeded."""
    assert answer.code == "OK", answer
    return _schema()[0][f"snapvm.v1.{message}"].FromString(answer.data)


def scoped(
    maker: Caller, session: str, seconds: int | None = None, published: bool = False, **scope: Any
) -> str:
    """The secret of a new scoped token."""
    answer = maker.call(
        "CreateScopedToken",
        scope={"session": session, **scope},
        lifetime=None if seconds is None else {"seconds": seconds},
        published=published,
    )
    return str(parsed(answer, "IssuedToken").secret)


def signed(
    signer: str,
    path: bytes,
    write: bool = False,
    user: str = "",
    expiry: int | None = None,
    **altered: Any,
) -> str:
    """A signature in the place of a secret. `altered` are fields that differ from those signed."""
    text = f":{'write' if write else 'read'}:{user}:{signer}"
    text += "" if expiry is None else f":{expiry}"
    fields = {"path": path, "user": user, "write": write, "expiry": expiry}
    fields |= {name.removeprefix("as_"): value for name, value in altered.items()}
    digest = hashlib.sha256(path + text.encode()).digest()
    message = _schema()[0]["snapvm.v1.FileSignature"](digest=digest, **fields)
    encoded = base64.urlsafe_b64encode(message.SerializeToString()).decode()
    return f"snapvm_signed_{encoded.rstrip('=')}"
