# Written by scripts/generate-python from _async/transcripts.py. Do not edit.
"""What an agent and its model said, a whole step at a time."""

from collections.abc import Iterator

from .. import v1
from .._errors import too_large
from .transport import Transport

_MAX_STEP_BYTES = 256 << 20
_ITEM_BYTES = 1 << 10  # Beside its text.


def read_transcript(
    transport: Transport, request: v1.ReadTranscriptRequest
) -> Iterator[v1.TranscriptStep]:
    whole = None
    size = 0
    for response in transport.stream(v1.TranscriptService.ReadTranscript, request):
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
