# ruff: noqa
from seamline.destinations.segment.sender import (
    BATCH_BYTES as _SEGMENT_BATCH_BYTES,
    BATCH_CALLS as _SEGMENT_BATCH_CALLS,
    CALL_BYTES as _SEGMENT_CALL_BYTES,
)  # FORWARD
