"""A folder of numbered image files."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from latent_actions.data.episode import Episode
from latent_actions.data.limits import MOST_PIXELS, require_frame_size
from latent_actions.data.readers.context import ReadContext, naming
from latent_actions.data.readers.pictures import episodes_from_pictures
from latent_actions.errors import InputError

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".webp", ".tif", ".tiff", ".ppm", ".pgm")
FORMATS = ("PNG", "JPEG", "BMP", "WEBP", "TIFF", "PPM")
GREY_MODES = ("1", "L", "LA", "I", "I;16", "I;16B", "F")
STRAYS = "{count} images are not named like the frames beside them, and were left out ({examples})."


def sequence(files: Sequence[Path], context: ReadContext) -> list[Path]:
    """Those of one folder's images that are its frames: the ones whose names differ only in their numbers."""
    series = defaultdict(list)
    for file in files:
        series[re.sub(r"\d+", "#", file.stem.casefold())].append(file)
    frames, *others = sorted(series.values(), key=len, reverse=True)
    if len(frames) == 1:
        return list(files)
    if others and len(others[0]) >= max(2, len(frames) / 2):
        raise InputError(
            f"{files[0].parent} holds several series of images, such as {frames[0].name} and {others[0][0].name}; "
            "choose one with `pattern`, or give each a folder."
        )
    if len({file.stem for file in frames}) < len(frames):
        raise InputError(f"{files[0].parent} holds the same frames in several formats; choose one with `pattern`.")
    for strays in others:
        context.note(STRAYS, len(strays), context.name(strays[0]))
    return frames


def read(files: Sequence[Path], context: ReadContext) -> Iterator[Episode]:
    numbers = [[int(number) for number in re.findall(r"\d+", file.stem)] for file in files]
    # In names like ep2_frame0, the count starts again with each episode.
    starts = [
        i
        for i in range(1, len(files))
        if len(numbers[i]) == len(numbers[i - 1]) == 2 and numbers[i][1] <= numbers[i - 1][1]
    ]
    frames = ((_pixels(file), found[-1] if found else None) for file, found in zip(files, numbers, strict=True))
    return episodes_from_pictures(frames, context.name(files[0].parent), context, starts)


def is_grey(path: Path) -> bool:
    with _opened(path) as image:
        return image.mode in GREY_MODES


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    with naming(path):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", Image.DecompressionBombWarning)
                image = Image.open(path, formats=FORMATS)
        except Image.DecompressionBombError:
            raise InputError(f"It is above the limit of {MOST_PIXELS:,} pixels; use smaller frames.") from None
        except UnidentifiedImageError:
            raise InputError("It is empty, damaged or not an image; restore it or remove it.") from None
        with image:
            require_frame_size((image.height, image.width))
            yield image


def _pixels(path: Path) -> np.ndarray:
    with _opened(path) as stored:
        image = ImageOps.exif_transpose(stored)
        if image.mode.startswith("I"):
            return (np.asarray(image).clip(0, 65535) // 257).astype(np.uint8)[..., None]
        if image.mode == "F":
            raise InputError("Its pixels are floats of unknown range; save it with 8 or 16 bits.")
        mode = ("L" if image.mode in GREY_MODES else "RGB") + "A" * image.has_transparency_data
        return np.atleast_3d(np.asarray(image.convert(mode)))
