"""The images that a daemon has, and the ways to make one."""

import builtins
import codecs
import os
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import IO, Unpack

from .. import v1
from .._arguments import ImageOptions, environment_of, image_options, machine_of
from .._build_context import IgnoreRules, read_build_file, read_context
from .._errors import invalid, required
from .._method import ClientStreamMethod, Request, Response
from .._policy import PolicyLike, with_grants
from .._runtime_async import OutputCallback, blocking, deliver, read_pieces
from .._text import StrPath, printable
from .._units import Size
from .transport import AsyncTransport


class AsyncImages:
    """A client's `images`. An admin's are shared, and an agent's are private to its token.

    Each call that makes one takes the keywords of `ImageOptions`.
    """

    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport

    async def get(self, name: str) -> v1.Image:
        return await self._transport.query(v1.ImageService.GetImage, v1.GetImageRequest(name=name))

    async def list(self) -> builtins.list[v1.Image]:
        pages = self._transport.pages(v1.ImageService.ListImages, v1.ListImagesRequest())
        return [image async for page in pages for image in page.images]

    async def rename(self, name: str, new_name: str, *, replace: bool = False) -> v1.Image:
        """With `replace`, the image that has the new name is removed in the same step."""
        request = v1.RenameImageRequest(name=name, new_name=new_name, replace=replace)
        return await self._transport.call(v1.ImageService.RenameImage, request)

    async def remove(self, name: str) -> None:
        """Sessions and snapshots that came from it are unharmed."""
        await self._transport.call(v1.ImageService.DeleteImage, v1.DeleteImageRequest(name=name))

    async def commit(
        self,
        ref: str,
        name: str,
        *,
        with_memory: bool = False,
        tokens: Sequence[str] = (),
        allow_unsynced: bool = False,
        **options: Unpack[ImageOptions],
    ) -> v1.Image:
        """Makes an image of the live files of a session or a snapshot.

        Args:
            ref: SESSION, SESSION@STEP, or a snapshot's name or id.
            name: The image's name.
            with_memory: Keeps the whole snapshot, deleted files and old variables included.
            tokens: With `with_memory`, the names of those that may start it beside admins.
            allow_unsynced: Takes files that may lack the guest's latest writes.
            **options: See `ImageOptions`.
        """
        if isinstance(tokens, str):
            raise TypeError("tokens is a list of names, not one string")
        request = v1.CommitImageRequest(
            ref=ref,
            name=name,
            with_memory=with_memory,
            tokens=[*tokens],
            allow_unsynced=allow_unsynced,
            options=image_options(options),
        )
        return await self._transport.call(v1.ImageService.CommitImage, request)

    async def import_archive(
        self, name: str, archive: IO[bytes], *, reference: str = "", **options: Unpack[ImageOptions]
    ) -> v1.Image:
        """Makes an image of an open tar file: an OCI layout, `docker save`, or a root file system.

        It gets the kernel of the newest shared image. `reference` chooses among several images.
        """
        start = v1.ImportImageRequest.Start(
            name=name, source="import", reference=reference, options=image_options(options)
        )

        async def requests() -> AsyncIterator[v1.ImportImageRequest]:
            yield v1.ImportImageRequest(start=start)
            async for piece in read_pieces(archive):
                yield v1.ImportImageRequest(archive_data=piece)
            yield v1.ImportImageRequest(finish=True)

        image = None
        async for response in self._exchange(v1.ImageService.ImportImage, requests()):
            image = response.image
        return required(image, "the image")

    async def build(
        self,
        name: str,
        context: StrPath,
        *,
        dockerfile: StrPath | None = None,
        build_args: Mapping[str, str] | None = None,
        target: str = "",
        allow: Sequence[str] = (),
        policy: PolicyLike | None = None,
        memory: Size | None = None,
        disk: Size | None = None,
        cpus: int | None = None,
        no_cache: bool = False,
        insecure: bool = False,
        on_output: OutputCallback | None = None,
        **options: Unpack[ImageOptions],
    ) -> v1.Image:
        """Builds a Dockerfile inside a VM. A failure leaves no image.

        Args:
            name: The image's name.
            context: The local directory to send, but for what its .dockerignore names.
            dockerfile: Its path. By default CONTEXT/Dockerfile.
            build_args: Values for ARG. They are on record.
            target: The stage to build. By default the last.
            allow: What the build may reach, such as "@docker" for Docker Hub. By default nothing.
            policy: What that adds to.
            memory: Of the VM that builds. By default 2 GiB.
            disk: The same. By default 32 GiB.
            cpus: The same. By default 1.
            no_cache: Reuses no layer of an earlier build of this directory.
            insecure: Allows registries with plain HTTP, and any certificate.
            on_output: Gets what the build prints, as it comes.
            **options: See `ImageOptions`.
        """
        if not await blocking(lambda: os.path.isdir(context)):
            raise invalid(f"the build's context {os.fspath(context)!r} is not a directory")
        path = os.fspath(dockerfile or os.path.join(context, "Dockerfile"))
        rules = await blocking(lambda: IgnoreRules(path, context))
        start = v1.BuildImageRequest.Start(
            name=name,
            source=printable(f"build {path}")[:200],
            dockerfile=await blocking(lambda: read_build_file(path)),
            arguments=environment_of(build_args),
            target=target,
            policy=with_grants(policy, (), None, allow=allow),
            machine=machine_of(memory, disk, cpus),
            cache_key=os.path.realpath(context),
            no_cache=no_cache,
            insecure=insecure,
            options=image_options(options),
        )

        async def requests() -> AsyncIterator[v1.BuildImageRequest]:
            yield v1.BuildImageRequest(start=start)
            chunks = read_context(context, rules)
            while chunk := await blocking(lambda: next(chunks, None)):
                yield v1.BuildImageRequest(chunk=chunk)
            yield v1.BuildImageRequest(finish=True)

        image = None
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        async for response in self._exchange(v1.ImageService.BuildImage, requests()):
            image = response.image
            if on_output and response.output:
                await deliver(on_output, decoder.decode(response.output))
        return required(image, "the image")

    async def _exchange(
        self, method: ClientStreamMethod[Request, Response], requests: AsyncIterator[Request]
    ) -> AsyncIterator[Response]:
        async with await self._transport.open(method) as stream:
            async for request in requests:
                if not await stream.send(request):
                    break
            stream.close_send()
            while response := await stream.receive():
                yield response
