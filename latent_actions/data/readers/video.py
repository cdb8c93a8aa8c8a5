"""Video files, through PyAV."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from latent_actions.data.episode import Episode
from latent_actions.data.extras import optional
from latent_actions.data.limits import MOST_PIXELS, require_expansion, require_frame_size
from latent_actions.data.readers.context import ReadContext, naming
from latent_actions.data.readers.pictures import episodes_from_pictures
from latent_actions.errors import InputError

SUFFIXES = (".mp4", ".m4v", ".mov", ".webm", ".mkv", ".avi", ".gif")
# FFmpeg goes by content, and would follow a playlist that is named like a video to other files.
CONTAINERS = "mov,matroska,avi,gif"
GIF_END = b";"
MISSING_FRAMES = 3
"""A container's stated length may be this far beyond its last frame."""


def read(path: Path, context: ReadContext) -> Iterator[Episode]:
    return episodes_from_pictures(_frames(path, context), context.name(path), context)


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


def _frames(path: Path, context: ReadContext) -> Iterator[tuple[np.ndarray, float | None]]:
    with _opened(path) as (container, stream):
        if container.format.name == "gif" and not _tail(path).endswith(GIF_END):
            raise _damaged("its end is missing")
        count, first, end, longest = 0, None, 0.0, 0.0
        for packet in container.demux(stream):
            if packet.is_corrupt:
                raise _damaged(f"it breaks off after frame {count}")
            for frame in packet.decode():
                if frame.is_corrupt:
                    raise _damaged(f"frame {count} cannot be decoded")
                yield _upright(frame), frame.time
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


def _upright(frame: Any) -> np.ndarray:
    """PyAV reports the rotation that a phone stores, and leaves applying it to us."""
    alpha = frame.format.has_palette or any(component.is_alpha for component in frame.format.components)
    return np.rot90(frame.to_ndarray(format="rgba" if alpha else "rgb24"), round(frame.rotation / 90))


def _length(container: Any, stream: Any) -> float:
    """The video stream's stated length in seconds, or 0. A sound track may run on after it."""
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
