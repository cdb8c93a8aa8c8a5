"""From the frames of a video or an image folder to episodes."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from latent_actions.data import cuts
from latent_actions.data.capture import Capture, same_proportions
from latent_actions.data.episode import Episode
from latent_actions.data.readers.context import ReadContext
from latent_actions.data.readers.frame_names import GAP, GAPS, gaps
from latent_actions.data.readers.wide_pixels import WidePixels
from latent_actions.data.spool import spooled
from latent_actions.errors import InputError

RATE_TOLERANCE = 0.03
CUT = "{count} cuts or resets each end an episode ({examples}); `cut_threshold` changes how they are found."
REPEATS = "{count} frames repeat the one before, and are steps in which nothing happened."
MOVIEPY = (
    "{count} frames were lost when MoviePy wrote them ({examples}), so each ends an episode; to lose none, record with "
    "RecordVideo(..., fps=32) or another power of two."
)


def episodes_from_pictures(
    pictures: Iterable[tuple[np.ndarray, float | None]],
    name: str,
    context: ReadContext,
    starts: Sequence[int] = (),
    *,
    filmed: bool = False,
    paused: bool = False,
) -> Iterator[Episode]:
    """Takes each (H, W, C) frame with its time or number, and any frames that are known to begin an episode.

    Args:
        filmed: Whether the times are a video's, in seconds.
        paused: Whether a frame that is shown for longer stands for its repeats, as in a GIF, and leaves no gap.
    """
    times: list[float] = []

    def timed() -> Iterator[np.ndarray]:
        for frame, time in pictures:
            times.append(np.nan if time is None else time)
            yield frame

    frames = fitted_pictures(timed(), context, Capture("frames"))
    if len(frames) < 2:
        return
    options, skip, change = context.options, context.step.frame_skip, cuts.changes(frames)
    # An AVI file stamps its frames in the order in which they are decoded.
    clock = np.array(times) if starts else np.sort(times)
    if filmed and options.frames_per_step != 1:
        _require_one_rate(np.diff(clock), context)
    shown = np.arange(len(frames)) - (filmed and _late_by_moviepy(clock, change))
    is_new = np.diff(shown, prepend=-1) > 0
    if not options.frames_per_step and (held := cuts.frames_per_change(change[is_new[1:]])) > 1.1 * skip:
        raise InputError(
            f"Each picture is held for {held:.3g} frames; give `frames_per_step` as {held:.3g} if that is one step, "
            "or as 1 if every frame is."
        )
    edges = {0, *starts, len(frames)}
    for message, found in (
        (MOVIEPY, np.flatnonzero(np.diff(shown) > 1) + 1),
        (GAPS, gaps(clock, np.arange(len(change) if options.cut_threshold and not paused else 0)) + 1),
        (CUT, cuts.find_cuts(frames, change, options.cut_threshold, skip)),
    ):
        context.note_rows(message, sorted(set(found.tolist()) - edges), name, "frame")
        edges.update(found.tolist())
    for start, stop in pairwise(sorted(edges)):
        if len(rows := start + np.flatnonzero(is_new[start:stop])) > 1:
            context.remark(REPEATS, int((change[rows[1:] - 1] == 0).sum()) * (skip == 1))
            own = frames[start:stop] if len(rows) == stop - start else spooled(frames[row, None] for row in rows)
            yield Episode(own, source=name, first_frame=int(shown[rows[0]]))


def fitted_pictures(pictures: Iterable[np.ndarray], context: ReadContext, origin: Capture) -> np.ndarray:
    """(H, W, C) frames in 8 bits, opaque, cropped, resized and joined."""
    sizes: set[tuple[int, ...]] = set()
    wide = WidePixels(context.value_range)

    def opaque() -> Iterator[np.ndarray]:
        for frame in pictures:
            sizes.add(frame.shape[:2])
            yield _on_black(wide.as_levels(frame))[None]

    frames = context.fitted(opaque(), origin)
    if len(frames) > 1:
        wide.check(context)
        _require_proportions(sizes, context)
    return frames


def _require_proportions(sizes: set[tuple[int, ...]], context: ReadContext) -> None:
    like, usual = context.like, context.step.source_shape
    if like and like.image_size:
        usual = like.capture.source_shape or like.observation_shape
    # A crop refuses what it does not fit.
    if usual and not (context.options.resize or context.step.crop or (like and like.capture.crop)):
        for height, width in (size for size in sizes if not same_proportions(size, usual)):
            raise InputError(
                f"Its frames of {height}×{width} have other proportions than the others' {usual[0]}×{usual[1]}; "
                "choose one shape with `pattern`, or give `resize` to stretch them all to one."
            )


def _require_one_rate(steps: np.ndarray, context: ReadContext) -> None:
    if len(steps := steps[steps > 0]):
        rate = 1 / steps[steps <= GAP * np.median(steps)].mean()
        context.frame_rate = context.frame_rate or rate
        if abs(rate / context.frame_rate - 1) > RATE_TOLERANCE:
            raise InputError(
                f"It has {rate:.3g} frames a second and the first video has {context.frame_rate:.3g}; choose one rate "
                "with `pattern`, or give `frames_per_step` as 1 if a frame is one step in each."
            )


def _on_black(frame: np.ndarray) -> np.ndarray:
    """What lies under a transparent pixel is arbitrary, so it must not show."""
    if frame.shape[2] not in (2, 4):
        return frame
    if frame[..., -1].min() == 255:
        return frame[..., :-1]
    return ((frame[..., :-1] * frame[..., -1:].astype(np.uint16) + 127) // 255).astype(np.uint8)


def _late_by_moviepy(times: np.ndarray, change: np.ndarray) -> np.ndarray | bool:
    """MoviePy 2.2 keeps each frame's start as a float32, and writes the frame before wherever that rounds up."""
    if not times[-1] > times[0]:
        return False
    exact = np.arange(len(times)) / max(0.01, round((len(times) - 1) / (times[-1] - times[0]), 2))
    late = exact.astype(np.float32) - np.finfo(np.float32).eps > exact
    doubled, still = late[1:] & ~late[:-1], change == 0
    by_chance = ((still[~doubled].sum() + 1) / ((~doubled).sum() + 2)) ** doubled.sum()
    return late if by_chance < 0.05 and still[doubled].mean() > 0.9 and still[~doubled].mean() < 0.4 else False
