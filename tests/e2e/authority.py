"""A certificate authority for the servers of tests, and the bad certificates that one can meet."""

import subprocess
from pathlib import Path

_NEW_KEY = "-newkey ec -pkeyopt ec_paramgen_curve:P-256"


def _openssl(words: str, *more: str | Path, input: bytes = b"") -> bytes:
    argv = ["openssl", *words.split(), *more]
    return subprocess.run(argv, input=input, check=True, capture_output=True).stdout


class Authority:
    def __init__(self, directory: Path) -> None:
        directory.mkdir(exist_ok=True)
        self.path = directory / "authority.pem"
        self._key = directory / "authority.key"
        self._issued = 0
        _openssl(
            f"req -x509 {_NEW_KEY} -nodes -subj /CN=tests -out", self.path, "-keyout", self._key
        )

    def issue(
        self,
        *names: str,
        common_name: str = "server",
        days: int = 2,
        purpose: str = "serverAuth",
        key: str = _NEW_KEY,
        digest: str = "sha256",
    ) -> Path:
        """Returns the certificate's path. Its key is beside it."""
        self._issued += 1
        path = self.path.with_name(f"{self._issued}.pem")
        extensions = path.with_suffix(".cnf")
        alternatives = ",".join(f"DNS:{name}" for name in names)
        extensions.write_text(
            f"extendedKeyUsage={purpose}\n" + (f"subjectAltName={alternatives}\n" if names else "")
        )
        request = _openssl(
            f"req {key} -nodes -subj /CN={common_name} -keyout", path.with_suffix(".key")
        )
        files: list[str | Path] = [
            "-CA",
            self.path,
            "-CAkey",
            self._key,
            "-extfile",
            extensions,
            "-out",
            path,
        ]
        _openssl(
            f"x509 -req -{digest} -days {days} -set_serial {self._issued}", *files, input=request
        )
        return path
