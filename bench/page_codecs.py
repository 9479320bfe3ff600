"""The daemon's hash and compression, from the libraries that it links."""

import ctypes
import ctypes.util
from ctypes import c_size_t, c_void_p


class Hasher:
    def __init__(self) -> None:
        self._sodium = ctypes.CDLL(ctypes.util.find_library("sodium"))
        self._sodium.sodium_init()
        self._output = ctypes.create_string_buffer(32)

    def hash(self, data: bytes) -> None:
        output, size = self._output, c_size_t(len(self._output))
        self._sodium.crypto_generichash_blake2b(output, size, data, c_size_t(len(data)), None, None)


class Compressor:
    """zstd at level 1."""

    def __init__(self) -> None:
        self._zstd = ctypes.CDLL(ctypes.util.find_library("zstd"))
        self._zstd.ZSTD_createCCtx.restype = c_void_p
        self._zstd.ZSTD_compressCCtx.restype = c_size_t
        self._context = c_void_p(self._zstd.ZSTD_createCCtx())
        self._output = ctypes.create_string_buffer(0)

    def __enter__(self) -> "Compressor":
        return self

    def __exit__(self, *_: object) -> None:
        self._zstd.ZSTD_freeCCtx(self._context)

    def size(self, data: bytes) -> int:
        """Of `data`, compressed."""
        if len(self._output) < (room := 2 * len(data) + 1024):
            self._output = ctypes.create_string_buffer(room)
        arguments = self._output, c_size_t(room), data, c_size_t(len(data)), 1
        return int(self._zstd.ZSTD_compressCCtx(self._context, *arguments))
