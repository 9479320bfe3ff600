# Written by scripts/generate-python from _async/audit.py. Do not edit.
"""Verifying, keeping and handing over records."""

import os
from collections.abc import Iterator, Sequence

from .. import v1
from .._arguments import trust_of
from .._errors import ProtocolError, about_file, required
from .._runtime_sync import read_pieces
from .._text import StrPath
from .reading import save
from .transport import Transport


class SessionAudit:
    """A session's `audit`. These work on removed and imported sessions too, and wake nothing."""

    def __init__(self, transport: Transport, session: str) -> None:
        self._transport = transport
        self._session = session

    def verify(
        self, *, keys: Sequence[str] = (), head: str | None = None, pages: bool = False
    ) -> v1.Verification:
        """Checks the record and its ancestors'. What it finds is no error: look at `intact`.

        Args:
            keys: The public keys that may have signed. By default, the daemon's own.
            head: A `record_head` kept from an earlier step, which the record must have reached.
            pages: Also checks every page of the snapshots, output and input.
        """
        trust = trust_of(keys, head)
        request = v1.VerifyRecordRequest(session=self._session, trust=trust, pages=pages)
        return self._transport.call(v1.AuditService.VerifyRecord, request)

    def path_changes(
        self, path: StrPath, *, filter: v1.PathFilter | None = None
    ) -> Iterator[v1.PathChange]:
        """When a file, or anything under a directory, changed on the disk. Oldest first."""
        request = v1.ListPathChangesRequest(
            session=self._session, path=os.fspath(path), filter=filter
        )
        with about_file(request.path):
            for response in self._transport.stream(v1.DiskService.ListPathChanges, request):
                if response.change:
                    yield response.change

    def export(
        self, destination: StrPath, *, forks: bool = True, image: bool = True
    ) -> v1.Bundle:
        """Writes a bundle to a local file, whole or not at all, with the session's ancestors.

        Args:
            forks: Includes the sessions that descend from it.
            image: Includes the pages of the booted image that it began from. Without them, only a
                daemon that has that snapshot, as from an earlier bundle, can import it.
        """
        request = v1.ExportBundleRequest(
            session=self._session, without_forks=not forks, without_image=not image
        )
        bundle = None

        def pieces() -> Iterator[bytes]:
            nonlocal bundle
            size = 0
            for response in self._transport.stream(v1.AuditService.ExportBundle, request):
                bundle = response.bundle or bundle
                size += len(response.data or b"")
                yield response.data or b""
            if bundle is None or bundle.size_bytes != size:
                raise ProtocolError("the bundle ended early")

        save(pieces(), destination)
        return required(bundle, "the bundle")

    def hold(self, reason: str) -> v1.Hold:
        """Keeps the record and its snapshots from expiry, removal and purging."""
        request = v1.PlaceHoldRequest(session=self._session, reason=reason)
        return self._transport.call(v1.HoldService.PlaceHold, request)

    def release(self, *, holder: str | None = None) -> bool:
        """Ends the caller's hold or, for an admin, another's. False if there was none."""
        request = v1.ReleaseHoldRequest(session=self._session, holder=holder or "")
        return (self._transport.call(v1.HoldService.ReleaseHold, request)).released

    def purge(self, reason: str) -> None:
        """Erases a removed or imported session's record and snapshots for good."""
        request = v1.PurgeSessionRequest(session=self._session, reason=reason)
        self._transport.call(v1.SessionService.PurgeSession, request)


class DaemonAudit:
    """A client's `audit`: what concerns no single session."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def signing_key(self) -> str:
        """The public key with which this daemon signs, in hexadecimal."""
        request = v1.GetSigningKeyRequest()
        return (self._transport.query(v1.AuditService.GetSigningKey, request)).key

    def verify(self, *, keys: Sequence[str] = (), head: str | None = None) -> v1.Verification:
        """Checks the daemon's own record."""
        request = v1.VerifyRecordRequest(daemon=True, trust=trust_of(keys, head))
        return self._transport.call(v1.AuditService.VerifyRecord, request)

    def events(self) -> Iterator[v1.Event]:
        """The daemon's own record, oldest first: tokens, purges, imports, holds and backups."""
        request = v1.ListDaemonEventsRequest()
        for page in self._transport.pages(v1.AuditService.ListDaemonEvents, request):
            for event in page.events:
                yield event

    def holds(self) -> Iterator[v1.Hold]:
        for page in self._transport.pages(v1.HoldService.ListHolds, v1.ListHoldsRequest()):
            for hold in page.holds:
                yield hold

    def import_bundle(
        self, source: StrPath, *, keys: Sequence[str] = (), head: str | None = None
    ) -> v1.BundleImport:
        """Verifies a local bundle and adds its sessions, all or none. It is safe to repeat."""
        start = v1.ImportBundleRequest.Start(
            trust=trust_of(keys, head), size_bytes=os.stat(source).st_size
        )
        with open(source, "rb") as file:
            with self._transport.open(v1.AuditService.ImportBundle) as stream:
                stream.send(v1.ImportBundleRequest(start=start))
                for piece in read_pieces(file):
                    if not stream.send(v1.ImportBundleRequest(data=piece)):
                        break
                stream.send(v1.ImportBundleRequest(finish=True))
                stream.close_send()
                while response := stream.receive():
                    if response.result:
                        return response.result
        raise ProtocolError("the import ended with no result")
