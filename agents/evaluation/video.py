"""The first frames of an evaluation as a GIF."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from PIL import Image

from latent_actions.errors import InputError
from latent_actions.storage.files import PathLike, replacing

MOST_VIDEO_FRAMES = 500


def write_video(path: PathLike, pictures: list[Image.Image], metadata: Mapping[str, Any]) -> None:
    delay = max(20, round(1000 / metadata.get("render_fps", 30)))
    with replacing(Path(path)) as file:
        pictures[0].save(file, "GIF", save_all=True, append_images=pictures[1:], duration=delay, loop=0)


def picture(env: gym.Env) -> Image.Image:
    if env.render_mode != "rgb_array":
        raise InputError("A video needs frames; make the environment with render_mode='rgb_array'.")
    try:
        return Image.fromarray(np.asarray(env.render()))
    except gym.error.DependencyNotInstalled as error:
        raise InputError(f"The environment cannot draw a video: {error}") from error
