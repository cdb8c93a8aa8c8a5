"""Keeping the levels that are trained on apart from those that are tested on."""

from collections.abc import Mapping
from typing import Any

from latent_actions.envs.procgen.options import TEST_LEVELS, Options, require_whole
from latent_actions.errors import InputError

LEVEL_SETTINGS = ("start_level", "num_levels")


def training_levels(game: str, settings: Mapping[str, Any]) -> range:
    """The levels that an environment with these settings plays, none of which may be a test level."""
    levels = Options(game, **{name: settings[name] for name in LEVEL_SETTINGS if name in settings}).levels
    if levels.stop > TEST_LEVELS.start:
        raise InputError(
            f"The training levels reach {levels[-1]}, and those from {TEST_LEVELS.start} on are kept for testing; "
            "choose lower ones."
        )
    return levels


def on_test_levels(settings: Mapping[str, Any], count: int | None = None) -> dict[str, Any]:
    """The same environment on the first `count` test levels, or on all of them."""
    if count is not None:
        require_whole(1, test_levels=count)
    return {**settings, "start_level": TEST_LEVELS.start, "num_levels": min(count or 0, len(TEST_LEVELS))}
