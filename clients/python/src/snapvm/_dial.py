"""Opens a channel to the daemon.

gRPC reports every failure to connect in much the same words, and has its own list of authorities.
So a plain connection is made first, to name the cause and to ask the system whom it trusts.
"""

import errno
import os
import re
import socket
import ssl
import weakref
from typing import Any

import grpc

from ._endpoint import Endpoint
from ._errors import SnapvmError, invalid, make_error, unavailable

_CONNECT_SECONDS = 15
_MAX_CA_FILE_BYTES = 16 << 20
_MAX_RESPONSE_BYTES = 128 << 20

_OPTIONS = {
    "grpc.max_receive_message_length": _MAX_RESPONSE_BYTES,
    "grpc.enable_http_proxy": 0,
    # The transport decides what is repeated, and when to connect again.
    "grpc.enable_retries": 0,
    "grpc.use_local_subchannel_pool": 1,
}
# A command may be silent for hours, and a network can fail without a word.
_KEEPALIVE = {
    "grpc.keepalive_time_ms": 60_000,
    "grpc.keepalive_timeout_ms": 60_000,
    "grpc.http2.max_pings_without_data": 0,
}
# What fits a socket's address, and has no meaning in the URI that gRPC takes it for.
_PLAIN_PATH = re.compile(r"/[\w.-][\w./-]{0,105}", re.ASCII)
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----([\w+/=\s]+)-----END CERTIFICATE-----")

# OpenSSL's X509_V_ERR codes.
_NOT_YET_VALID, _EXPIRED, _WRONG_HOST, _WRONG_ADDRESS = 9, 10, 62, 64


def dial(endpoint: Endpoint) -> Any:
    """Blocks for at most `_CONNECT_SECONDS` on each address, and on the handshake."""
    return _dial_socket(endpoint) if endpoint.path else _dial_port(endpoint)


def _dial_socket(endpoint: Endpoint) -> Any:
    path, handle = endpoint.path, None
    try:
        if not _PLAIN_PATH.fullmatch(path):
            handle = os.open(path, os.O_PATH)
            path = f"/proc/self/fd/{handle}"
        with socket.socket(socket.AF_UNIX) as probe:
            probe.settimeout(_CONNECT_SECONDS)
            probe.connect(path)
    except OSError as error:
        if handle is not None:
            os.close(handle)
        raise _socket_error(endpoint, error) from None
    options = _OPTIONS | {"grpc.default_authority": "localhost"}
    channel = grpc.insecure_channel(f"unix:{path}", list(options.items()))
    if handle is not None:
        weakref.finalize(channel, os.close, handle)
    return channel


def _socket_error(endpoint: Endpoint, error: OSError) -> SnapvmError:
    if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ECONNREFUSED):
        directory, name = os.path.split(endpoint.path)
        home = repr(directory) if name == "snapvmd.sock" else "DIR"
        return unavailable(
            f"no daemon is listening at {endpoint.address}; start one with: snapvmd --home {home}"
        )
    if error.errno == errno.EACCES:
        return make_error(
            "PERMISSION_DENIED",
            f"this user may not open {endpoint.address}; run as the user who runs snapvmd, or join "
            "its --socket-group",
        )
    return unavailable(f"cannot reach the daemon at {endpoint.address}: {error.strerror or error}")


def _dial_port(endpoint: Endpoint) -> Any:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_alpn_protocols(["h2"])
    authorities = _load_authorities(context, endpoint.ca_file)
    try:
        probe = socket.create_connection((endpoint.host, endpoint.port), _CONNECT_SECONDS)
    except (OSError, UnicodeError) as error:
        raise unavailable(
            f"no daemon answers at {endpoint.address} ({error}); check the address, and that "
            "snapvmd runs there with --listen"
        ) from None
    try:
        with probe, context.wrap_socket(probe, server_hostname=endpoint.host) as tls:
            peer = tls.getpeername()[0]
    except ssl.SSLCertVerificationError as error:
        raise _verification_error(endpoint, error) from None
    except OSError as error:
        message = (
            f"{endpoint.address} did not answer in TLS, and calls are never sent in clear; give "
            "the address that snapvmd has as --listen"
        )
        # A daemon that is stopping may hang up too.
        if isinstance(error, ssl.SSLError) and not isinstance(error, ssl.SSLEOFError):
            raise make_error("FAILED_PRECONDITION", message) from None
        raise unavailable(message) from None

    # Those in a directory of the system's are loaded only once a handshake has needed them.
    authorities = authorities or "".join(map(ssl.DER_cert_to_PEM_cert, context.get_ca_certs(True)))
    target = f"ipv6:[{peer}]" if ":" in peer else f"ipv4:{peer}"
    options = _OPTIONS | _KEEPALIVE | {"grpc.ssl_target_name_override": endpoint.address}
    credentials = grpc.ssl_channel_credentials(authorities.encode())
    return grpc.secure_channel(f"{target}:{endpoint.port}", credentials, list(options.items()))


def _load_authorities(context: ssl.SSLContext, ca_file: str) -> str:
    """Returns the file's certificates, without what an editor has put around them."""
    if not ca_file:
        context.set_default_verify_paths()
        return ""
    try:
        with open(ca_file, "rb") as file:
            data = file.read(_MAX_CA_FILE_BYTES + 1)
        if len(data) > _MAX_CA_FILE_BYTES:
            raise invalid(f"the CA file {ca_file!r} is larger than 16 MiB")
        authorities = "".join(
            "\n".join([ssl.PEM_HEADER, *body.decode().split(), ssl.PEM_FOOTER, ""])
            for body in _CERTIFICATE.findall(data)
        )
        if authorities:
            context.load_verify_locations(cadata=authorities)
            return authorities
    except ssl.SSLError:
        raise invalid(f"the CA file {ca_file!r} has a damaged certificate") from None
    except OSError as error:
        raise invalid(f"cannot read the CA file {ca_file!r}: {error.strerror}") from None
    raise invalid(f"the CA file {ca_file!r} holds no certificate; give one in the PEM format")


def _verification_error(endpoint: Endpoint, error: ssl.SSLCertVerificationError) -> SnapvmError:
    if error.verify_code in (_WRONG_HOST, _WRONG_ADDRESS):
        why = f"is not for the name {endpoint.host!r}; use a name that it lists"
    elif error.verify_code == _EXPIRED:
        why = "has expired; give snapvmd a new one"
    elif error.verify_code == _NOT_YET_VALID:
        why = "is not valid yet; check both hosts' clocks"
    else:
        trusted = repr(endpoint.ca_file) if endpoint.ca_file else "this system's authorities"
        why = (
            f"is not vouched for by {trusted} ({error.verify_message}); set SNAPVM_CA_FILE to the "
            "certificate of its authority"
        )
    return make_error("FAILED_PRECONDITION", f"the certificate of {endpoint.address} {why}")
