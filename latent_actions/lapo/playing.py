"""Driving the learned model: by the keyboard in a window, or by a list of codes in a film."""

import os
from collections.abc import Sequence

from PIL import Image

from latent_actions.data.drawing import tiled
from latent_actions.errors import InputError
from latent_actions.lapo.imagined_env import ImaginedEnv

MOST_PANELS, WINDOW_ZOOM = 16, 2


def why_no_window() -> str | None:
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    try:
        import pygame
    except ImportError:
        return 'A window needs pygame (`pip install ".[play]"` in a clone)'
    try:
        pygame.display.init()
        unseen = pygame.display.get_driver() in ("dummy", "offscreen")
    except pygame.error:
        unseen = True
    pygame.display.quit()
    return "There is no screen" if unseen else None


def play_in_window(env: ImaginedEnv, seed: int) -> None:
    """The model steps only while a key is held, since no code need mean doing nothing."""
    from gymnasium.utils.play import play

    env.reset(seed=seed)  # Given the seed, `play` would start every episode from the same moment.
    play(env, zoom=WINDOW_ZOOM, wait_on_player=True)


def film(env: ImaginedEnv, codes: Sequence[int], steps: int, seed: int) -> list[Image.Image]:
    """The `codes` one after another or, with none, each code for so many `steps` from the same start, side by side."""
    if unknown := [code for code in codes if code not in env.codes]:
        raise InputError(f"Code {unknown[0]} is not in use; choose among {', '.join(map(str, env.codes))}.")
    sequences = [list(codes)] if codes else [[code] * steps for code in env.codes[:MOST_PANELS]]
    panels = []
    for sequence in sequences:
        env.reset(seed=seed)
        panels.append([(env.render(), "recorded")])
        for step, code in enumerate(sequence, 1):
            env.step(env.codes.index(code))
            panels[-1].append((env.render(), f"code {code}, step {step}"))
    return [tiled(*zip(*moment, strict=True)) for moment in zip(*panels, strict=True)]
