"""Video files, through PyAV."""

import math
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from latent_actions.data.episode import Episode
from latent_actions.data.extras import optional
from latent_actions.data.limits import MOST_PIXELS, require_expansion, require_frame_size
from latent_actions.data.readers.context import ReadContext, naming
from latent_actions.data.readers.pictures import episodes_from_pictures
from latent_actions.errors import InputError

RARE = (".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".flv", ".wmv", ".ogv", ".3gp")
SUFFIXES = (".mp4", ".m4v", ".mov", ".webm", ".mkv", ".avi", ".gif", *RARE)
# FFmpeg goes by content, and would follow a playlist that is named like a video to other files.
CONTAINERS = "mov,matroska,avi,gif,mpeg,mpegvideo,mpegts,flv,asf,ogg"
UNSTATED = ("mpeg", "mpegvideo", "mpegts", "asf", "ogg")
"""For these, FFmpeg's length is an estimate or that of the longest track."""
SQUARE_TOLERANCE = 0.01
GIF_END = b";"
MISSING_FRAMES = 3
"""A container's stated length may be this far beyond its last frame."""


def read(path: Path, context: ReadContext) -> Iterator[Episode]:
    return episodes_from_pictures(
        frames(path, context), context.name(path), context, filmed=True, paused=path.suffix.lower() == ".gif"
    )


def is_grey(path: Path) -> bool:
    with naming(path), _opened(path) as (_, stream):
        return stream.format is not None and stream.format.name.startswith(("gray", "ya", "mono"))


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
    av = optional("av", "video")
    limit = {"max_pixels": str(2 * MOST_PIXELS)}
    try:
        with av.open(
            str(path.absolute()),
            options=limit,
            container_options={"format_whitelist": CONTAINERS},
            metadata_errors="ignore",
        ) as container:
            stream = container.streams.best("video")
            if stream is None or stream.codec_context is None:
                raise InputError("It holds no video that FFmpeg can decode; give a video.")
            require_frame_size((stream.height, stream.width))
            stream.codec_context.options = limit
            yield container, stream
    except av.FFmpegError as error:
        if isinstance(error, OSError) and error.errno in (2, 13):
            raise InputError(f"It cannot be opened ({error.strerror}); check the path and its permissions.") from error
        raise _damaged(error.strerror) from error


def frames(path: Path, context: ReadContext) -> Generator[tuple[np.ndarray, float | None]]:
    """Each frame, and its time in seconds."""
    with _opened(path) as (container, stream):
        if container.format.name == "gif" and not _tail(path).endswith(GIF_END):
            raise _damaged("its end is missing")
        count, first, end, longest = 0, None, 0.0, 0.0
        shown_as = None
        for packet in container.demux(stream):
            if packet.is_corrupt:
                raise _damaged(f"it breaks off after frame {count}")
            for frame in packet.decode():
                if frame.is_corrupt:
                    raise _damaged(f"frame {count} cannot be decoded")
                shown_as = shown_as or _Display.of(stream, frame)
                yield shown_as.applied(_pixels(frame, context)), frame.time
                if count == 0 and (size := context.step.size):
                    rate = float(stream.average_rate or 0)
                    require_expansion((stream.frames or _length(container, stream) * rate) * math.prod(size) * 3)
                if frame.time is not None:
                    shown = float(frame.duration * frame.time_base)
                    first = frame.time if first is None else first
                    longest, end = max(longest, shown, frame.time - end if count else 0), frame.time + shown
                count += 1
        stated = _length(container, stream)
        if not count or (first is not None and stated - end > MISSING_FRAMES * longest > 0):
            raise _damaged(f"it ends after {end:.2f} s of a stated {stated:.2f} s")


def _pixels(frame: Any, context: ReadContext) -> np.ndarray:
    bits = frame.format.components[0].bits if frame.format.name.startswith("gray") else 8
    if bits == 16 or (8 < bits < 16 and context.value_range):
        return frame.to_ndarray(format="gray16le")[..., None] >> (16 - bits)
    alpha = frame.format.has_palette or any(component.is_alpha for component in frame.format.components)
    return frame.to_ndarray(format="rgba" if alpha else "rgb24")


@dataclass(frozen=True)
class _Display:
    """How a player shows the stored pixels. PyAV reports this, and leaves applying it to us.

    Attributes:
        aspect: A pixel's width over its height.
        turned: Whether rows become columns.
        down, across: 1, or -1 where the rows or the columns are then reversed.
    """

    aspect: float
    turned: bool
    down: int
    across: int

    @classmethod
    def of(cls, stream: Any, frame: Any) -> "_Display":
        matrix = frame.side_data.get("DISPLAYMATRIX")
        # The pixel at (x, y) is shown at (ax + cy, bx + dy).
        a, b, _, c, d = (1, 0, 0, 0, 1) if matrix is None else np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        turned = abs(b) > abs(a)
        down, across = (-1 if value < 0 else 1 for value in ((b, c) if turned else (d, a)))
        return cls(float(stream.sample_aspect_ratio or 1), turned, down, across)

    def applied(self, pixels: np.ndarray) -> np.ndarray:
        if abs(self.aspect - 1) > SQUARE_TOLERANCE:  # One side is stretched, so that no pixel is lost.
            height, width = pixels.shape[:2]
            size = round(height / min(self.aspect, 1)), round(width * max(self.aspect, 1))
            require_frame_size(size)
            for axis, (old, new) in enumerate(zip((height, width), size, strict=True)):
                pixels = pixels.take((2 * np.arange(new, dtype=np.int64) + 1) * old // (2 * new), axis)
        return (pixels.swapaxes(0, 1) if self.turned else pixels)[:: self.down, :: self.across]


def _length(container: Any, stream: Any) -> float:
    """The video stream's stated length in seconds, or 0. A sound track may run on after it."""
    if container.format.name in UNSTATED:
        return 0
    if container.format.name == "avi":  # FFmpeg scales an AVI's duration to the bytes that are there.
        return float(stream.frames * stream.time_base)
    if stream.duration:
        return float(stream.duration * stream.time_base)
    if (tag := stream.metadata.get("DURATION", "")).count(":") == 2:
        return sum(float(part) * unit for part, unit in zip(tag.split(":"), (3600, 60, 1), strict=True))
    return (container.duration or 0) / 1e6 if len(container.streams) == 1 else 0


def _tail(path: Path) -> bytes:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 1024))
        return file.read().rstrip(b"\0\r\n")


def _damaged(cause: str) -> InputError:
    return InputError(f"It is not a whole video ({cause}); restore it, encode it again with ffmpeg, or remove it.")
