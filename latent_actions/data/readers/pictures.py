"""From the frames of a video or an image folder to episodes."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from latent_actions.data import cuts
from latent_actions.data.capture import Capture, same_proportions
from latent_actions.data.episode import Episode
from latent_actions.data.readers.context import ReadContext
from latent_actions.data.readers.frame_names import GAP
from latent_actions.data.readers.wide_pixels import WidePixels

RATE_TOLERANCE = 0.03
STRETCHED = (
    "{count} frames were stretched, as their proportions differ from the others' ({examples}); convert each shape "
    "by itself, with `pattern` and `crop`."
)
RATES = (
    "{count} videos have another frame rate than the first ({examples}), so their transitions span another time; if "
    "a frame is not one step in each, choose one rate with `pattern`, or encode them again at one."
)
CUT = "{count} cuts or resets each end an episode ({examples}); `cut_threshold` changes how they are found."
REPEATS = "{count} frames repeat the one before ({examples}); they are kept, as steps in which nothing happened."
HELD = "Each picture is held for several frames ({examples}); if that is one step, give it as `frames_per_step`."
GAPS = "{count} gaps in time ({examples}); each is kept as one transition, though it may span several steps."
MOVIEPY = (
    "{count} frames ({examples}) were replaced by the one before when MoviePy wrote them, which it does under "
    "NumPy 2; if you can, record again with RecordVideo(..., fps=32) or another power of two."
)


def episodes_from_pictures(
    pictures: Iterable[tuple[np.ndarray, float | None]],
    name: str,
    context: ReadContext,
    starts: Sequence[int] = (),
    *,
    filmed: bool = False,
) -> Iterator[Episode]:
    """Takes each (H, W, C) frame with its time or number, and any frames that are known to begin an episode.

    Args:
        filmed: Whether the times are a video's, in seconds.
    """
    times: list[float] = []

    def timed() -> Iterator[np.ndarray]:
        for frame, time in pictures:
            times.append(np.nan if time is None else time)
            yield frame

    frames = fitted_pictures(timed(), name, context, Capture("frames"))
    if len(frames) < 2:
        return
    if filmed:
        _note_rate(np.diff(np.sort(times)), name, context)
    change, skip = cuts.changes(frames), context.step.frame_skip
    found = np.setdiff1d(cuts.find_cuts(frames, change, context.options.cut_threshold, skip), starts)
    edges = sorted({0, *starts, *found.tolist(), len(frames)})
    episodes = [Episode(frames[a:b], source=name, first_frame=a) for a, b in pairwise(edges) if b - a > 1]

    def note(message: str, at: np.ndarray) -> None:
        context.note(message, len(at), f"{name} at frame {at[0]}" if len(at) else "")

    note(CUT, found)
    # An AVI file stamps its frames in the order in which they are decoded.
    note(GAPS, np.setdiff1d(_gaps(np.array(times) if starts else np.sort(times)), edges))
    note(MOVIEPY, _replaced_by_moviepy(np.array(times), change))
    for start, stop in pairwise(edges):
        spans = change[start : start + (stop - 1 - start) // skip * skip].reshape(-1, skip)
        note(REPEATS, start + skip * (np.flatnonzero(~spans.any(1)) + 1))
    if (held := cuts.frames_per_change(change)) > skip:
        context.note(HELD, 1, f"{held} in {name}")
    yield from episodes


def fitted_pictures(pictures: Iterable[np.ndarray], name: str, context: ReadContext, origin: Capture) -> np.ndarray:
    """(H, W, C) frames in 8 bits, opaque, cropped, resized and joined."""
    sizes: Counter[tuple[int, ...]] = Counter()
    wide = WidePixels(context.value_range)

    def opaque() -> Iterator[np.ndarray]:
        for frame in pictures:
            sizes[frame.shape[:2]] += 1
            yield _on_black(wide.as_levels(frame))[None]

    frames = context.fitted(opaque(), origin)
    if len(frames) > 1:
        wide.check(name, context)
        _note_proportions(sizes, name, context)
    return frames


def _note_proportions(sizes: Counter[tuple[int, ...]], name: str, context: ReadContext) -> None:
    like, usual = context.like, context.step.source_shape
    if like and like.image_size:
        usual = like.capture.source_shape or like.observation_shape
    if usual and not context.step.crop and not (like and like.capture.crop):  # A crop refuses what it does not fit.
        for (height, width), count in sizes.items():
            example = f"{height}×{width} in {name}, against {usual[0]}×{usual[1]}"
            context.note(STRETCHED, count * (not same_proportions((height, width), usual)), example)


def _note_rate(steps: np.ndarray, name: str, context: ReadContext) -> None:
    if len(steps := steps[steps > 0]):
        rate = 1 / steps[steps <= GAP * np.median(steps)].mean()
        usual = context.frame_rate = context.frame_rate or rate
        example = f"{rate:.3g} a second in {name}, against {usual:.3g}"
        context.note(RATES, int(abs(rate / usual - 1) > RATE_TOLERANCE), example)


def _on_black(frame: np.ndarray) -> np.ndarray:
    """What lies under a transparent pixel is arbitrary, so it must not show."""
    if frame.shape[2] not in (2, 4):
        return frame
    if frame[..., -1].min() == 255:
        return frame[..., :-1]
    return ((frame[..., :-1] * frame[..., -1:].astype(np.uint16) + 127) // 255).astype(np.uint8)


def _replaced_by_moviepy(times: np.ndarray, change: np.ndarray) -> np.ndarray:
    """MoviePy 2.2 keeps each frame's start as a float32, and writes the frame before wherever that rounds up."""
    if not times[-1] > times[0]:
        return np.empty(0, int)
    exact = np.arange(len(times)) / max(0.01, round((len(times) - 1) / (times[-1] - times[0]), 2))
    late = exact.astype(np.float32) - np.finfo(np.float32).eps > exact
    doubled = late[1:] & ~late[:-1]
    shown = doubled.sum() >= 3 and np.mean(change[doubled] == 0) > 0.9 and np.mean(change[~doubled] == 0) < 0.4
    return np.flatnonzero(late) if shown else np.empty(0, int)


def _gaps(times: np.ndarray) -> np.ndarray:
    steps = np.diff(times)
    return np.flatnonzero(steps > GAP * np.median(steps[steps > 0])) + 1 if (steps > 0).any() else np.empty(0, int)
