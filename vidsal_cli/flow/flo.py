"""Middlebury's .flo format."""

import struct

from vidsal_cli.core.arrays import Flow


def encode_flo(flow: Flow) -> bytes:
    height, width, _ = flow.shape
    return struct.pack("<4sii", b"PIEH", width, height) + flow.astype("<f4", copy=False).tobytes()
