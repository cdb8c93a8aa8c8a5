"""A folder of numbered image files."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError

from latent_actions.data.episode import Episode
from latent_actions.data.limits import MOST_PIXELS, require_frame_size
from latent_actions.data.readers.context import ReadContext, naming
from latent_actions.data.readers.frame_names import NUMBER, numbering
from latent_actions.data.readers.pictures import episodes_from_pictures
from latent_actions.errors import InputError

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".webp", ".tif", ".tiff", ".ppm", ".pgm")
FORMATS = ("PNG", "JPEG", "BMP", "WEBP", "TIFF", "PPM")
GREY_MODES = ("1", "L", "LA", "I", "I;16", "I;16B", "F")
STRAYS = "{count} images are not named like the frames beside them, and were left out ({examples})."
UPPER_BITS = (
    "{count} images have several channels of 16 bits, of which the upper 8 were read; if they hold a "
    "measurement such as depth, save them with one channel."
)


def sequence(files: Sequence[Path], context: ReadContext) -> list[Path]:
    """Those of one folder's images that are its frames: the ones whose names differ only in their numbers."""
    series = defaultdict(list)
    for file in files:
        series[re.sub(NUMBER, "#", file.stem.casefold())].append(file)
    frames, *others = sorted(series.values(), key=len, reverse=True)
    if len(frames) == 1:
        return list(files)
    if others and len(others[0]) >= max(2, len(frames) / 2):
        counts = {(re.split(f"({NUMBER})", file.stem)[0], *re.findall(NUMBER, file.stem)[:1]) for file in files}
        if len(counts) == len(files) and len({count[0] for count in counts}) == 1:  # As in 007_left and 008_up.
            return list(files)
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
    found, name = numbering([file.stem for file in files]), context.name(files[0].parent)
    frames = ((pixels(files[index], context), time) for index, time in zip(found.order, found.times, strict=True))
    return episodes_from_pictures(frames, name, context, found.starts)


def is_grey(path: Path) -> bool:
    with _opened(path) as image:
        return image.mode in GREY_MODES


@contextmanager
def _opened(path: Path, content: IO[bytes] | None = None) -> Iterator[ImageFile.ImageFile]:
    with naming(path):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", Image.DecompressionBombWarning)
                image = Image.open(content or path, formats=FORMATS)
        except Image.DecompressionBombError:
            raise InputError(f"It is above the limit of {MOST_PIXELS:,} pixels; use smaller frames.") from None
        except UnidentifiedImageError:
            raise InputError("It is empty, damaged or not an image; restore it or remove it.") from None
        with image:
            require_frame_size((image.height, image.width))
            yield image


def pixels(path: Path, context: ReadContext, content: IO[bytes] | None = None) -> np.ndarray:
    """(H, W, C) of an image file, or of the `content` of one that lies within `path`."""
    with _opened(path, content) as stored:
        if any(re.search("(RGB.?|LA);16[BLN]", str(tile[3])) for tile in stored.tile):
            context.remark(UPPER_BITS, 1)
        image = ImageOps.exif_transpose(stored)
        if image.mode.startswith(("I", "F")):
            return np.asarray(image)[..., None]
        mode = ("L" if image.mode in GREY_MODES else "RGB") + "A" * image.has_transparency_data
        return np.atleast_3d(np.asarray(image.convert(mode)))
