"""What an agent and its model said, a whole step at a time."""

from collections.abc import AsyncIterator

from .. import v1
from .._errors import too_large
from .transport import AsyncTransport

_MAX_STEP_BYTES = 256 << 20
_ITEM_BYTES = 1 << 10  # Beside its text.


async def read_transcript(
    transport: AsyncTransport, request: v1.ReadTranscriptRequest
) -> AsyncIterator[v1.TranscriptStep]:
    whole = None
    size = 0
    async for response in transport.stream(v1.TranscriptService.ReadTranscript, request):
        if (piece := response.step) is None:
            continue
        if piece.step is not None or whole is None:
            if whole is not None:
                yield whole
            whole, size = piece, 0
        else:
            whole.items.extend(piece.items)
            whole.calls.extend(piece.calls)
        size += sum(len(item.text) + _ITEM_BYTES for item in piece.items)
        if size > _MAX_STEP_BYTES:
            raise too_large("a step of the transcript is over 256 MiB; give max_text_bytes")
    if whole is not None:
        yield whole
