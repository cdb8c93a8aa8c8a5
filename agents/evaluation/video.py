"""The first frames of an evaluation as a GIF."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from PIL import Image

from latent_actions.errors import InputError
from latent_actions.storage.files import PathLike, replacing

MOST_VIDEO_FRAMES = 500
COMMENT = b"Written by latent-actions"
SIGNATURE = b"GIF8.{0,900}" + COMMENT
"""How our GIFs start. The comment follows a palette of up to 768 bytes."""


def require_replaceable(path: Path) -> None:
    """Refuse a file that is there and is not a GIF of ours."""
    if path.is_file() and path.stat().st_size:
        with path.open("rb") as file:
            if not re.match(SIGNATURE, file.read(1024), re.DOTALL):
                raise InputError(f"{path} is not a GIF that we wrote; choose another name, or pass force=True.")


def write_video(path: PathLike, pictures: list[Image.Image], metadata: Mapping[str, Any]) -> None:
    delay = max(20, round(1000 / metadata.get("render_fps", 30)))
    with replacing(Path(path)) as file:
        pictures[0].save(
            file, "GIF", save_all=True, append_images=pictures[1:], duration=delay, loop=0, comment=COMMENT
        )


def picture(env: gym.Env) -> Image.Image:
    if env.render_mode != "rgb_array":
        raise InputError("A video needs frames; make the environment with render_mode='rgb_array'.")
    try:
        return Image.fromarray(np.asarray(env.render()))
    except gym.error.DependencyNotInstalled as error:
        raise InputError(f"The environment cannot draw a video: {error}") from error
