"""A game's settings, checked here because either back end ends the whole process on a bad one."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from latent_actions.envs.procgen.games import require_game
from latent_actions.errors import InputError

ALL_LEVELS = range(2**31 - 1)
TEST_LEVELS = ALL_LEVELS[2**30 :]
"""Kept for evaluation: a game plays them only when `start_level` or `num_levels` asks for them."""


@dataclass(frozen=True)
class Options:
    """As `make_procgen` describes them."""

    game: str
    difficulty: str = "easy"
    start_level: int = 0
    num_levels: int = 0
    center_agent: bool = True
    paint_vel_info: bool = False
    restrict_themes: bool = False
    use_backgrounds: bool = True
    use_generated_assets: bool = False
    use_monochrome_assets: bool = False

    @classmethod
    def of(cls, game: str, settings: Mapping[str, Any]) -> "Options":
        known = [field.name for field in fields(cls)[1:]]
        if unknown := [name for name in settings if name not in known]:
            raise InputError(f"Procgen has no setting {unknown[0]!r}; use {', '.join(known)} or max_episode_steps.")
        return cls(game, **settings)

    def __post_init__(self) -> None:
        difficulties = ("easy", "hard", *require_game(self.game).further)
        if self.difficulty not in difficulties:
            raise InputError(f"{self.game} has no difficulty {self.difficulty!r}; use {' or '.join(difficulties)}.")
        require_whole(0, start_level=self.start_level, num_levels=self.num_levels)
        if not self.levels or self.levels.stop > ALL_LEVELS.stop:
            raise InputError(f"Procgen's last level is {ALL_LEVELS[-1]}; give a lower start_level or num_levels.")
        for name, value in self.rendering.items():
            if not isinstance(value, bool):
                raise InputError(f"{name} is {value!r}; give true or false.")

    @property
    def levels(self) -> range:
        start, count = int(self.start_level), int(self.num_levels)
        if count:
            return range(start, start + count)
        return range(start, TEST_LEVELS.start if start < TEST_LEVELS.start else TEST_LEVELS.stop)

    @property
    def rendering(self) -> dict[str, bool]:
        return {field.name: getattr(self, field.name) for field in fields(self) if field.type is bool}


def require_whole(minimum: int, **values: Any) -> None:
    for name, value in values.items():
        if not isinstance(value, int | np.integer) or isinstance(value, bool) or value < minimum:
            raise InputError(f"{name} is {value!r}; give a whole number of at least {minimum}.")
