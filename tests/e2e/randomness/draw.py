"""Runs in a guest. Warms its generators, and prints what they give once /go exists."""

import ctypes
import json
import os
import random
import secrets
import ssl
import time
import uuid

crypto = ctypes.CDLL("libcrypto.so.3")
crypto.EVP_PKEY_Q_keygen.restype = ctypes.c_void_p
context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def hello() -> str:
    sent = ssl.MemoryBIO()
    try:
        context.wrap_bio(ssl.MemoryBIO(), sent, server_hostname="a.test").do_handshake()
    except ssl.SSLWantReadError:
        return sent.read().hex()
    raise AssertionError("nobody could have answered")


def ed25519() -> str:
    key = ctypes.c_void_p(crypto.EVP_PKEY_Q_keygen(None, None, b"ED25519"))
    raw, size = ctypes.create_string_buffer(32), ctypes.c_size_t(32)
    assert crypto.EVP_PKEY_get_raw_private_key(key, raw, ctypes.byref(size)) == 1
    return raw.raw.hex()


def draw() -> dict[str, object]:
    return {
        "hello": hello(),
        "ed25519": ed25519(),
        "secrets": secrets.token_hex(),
        "uuid4": str(uuid.uuid4()),
        "random": random.random(),
    }


draw()
print("ready", flush=True)
while not os.path.exists("/go"):
    time.sleep(0.3)
print(json.dumps(draw()))
