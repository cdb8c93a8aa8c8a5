"""Reading scalars back from TensorBoard's files."""

import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event

HEADER, CHECKSUM = struct.Struct("<QI"), 4


def scalars(folder: Path) -> dict[str, np.ndarray]:
    """(N, 2) steps and values for each tag, in the order of training. A step that was taken again counts once."""
    found: dict[str, dict[int, float]] = {}
    events = (event for file in folder.glob("events.out.tfevents.*") for event in _events(file))
    for event in sorted(events, key=lambda event: event.wall_time):
        for value in event.summary.value:
            if value.HasField("simple_value"):
                found.setdefault(value.tag, {})[event.step] = value.simple_value
    return {name: np.array(sorted(values.items())) for name, values in found.items()}


def _events(file: Path) -> Iterator[Event]:
    """TensorBoard's own reader computes checksums in Python, which takes seconds. A kill can cut the last record."""
    content, start = file.read_bytes(), HEADER.size
    while start <= len(content):
        length = HEADER.unpack_from(content, start - HEADER.size)[0]
        if start + length > len(content):
            return
        yield Event.FromString(content[start : start + length])
        start += length + CHECKSUM + HEADER.size
