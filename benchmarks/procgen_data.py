"""The Procgen recordings that the benchmarks share, and the stage 1 models learned from them, cached on disk."""

import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from latent_actions import Trajectories
from latent_actions.envs import collect
from latent_actions.envs.procgen.games import id_of
from latent_actions.envs.procgen.levels import on_test_levels

CACHE = Path(__file__).parent / "cache"
STEPS, TEST_STEPS, LABELS, EPSILON = 30_000, 12_000, 256, 0.3
DEVELOPED_ON = ("bigfish", "coinrun", "fruitbot", "maze", "miner", "starpilot")


def recordings(game: str, *, test: bool = False) -> Trajectories:
    """The script in a game of `DEVELOPED_ON`, or else random play; on the training or the test levels."""
    steps, settings = (TEST_STEPS, on_test_levels({})) if test else (STEPS, {})
    return cached(game, "test" if test else "training", steps, EPSILON if game in DEVELOPED_ON else 1, settings)


def cached(game: str, name: str, steps: int, epsilon: float, settings: dict[str, Any]) -> Trajectories:
    path = CACHE / game / name
    if not path.exists():
        data = collect(id_of(game), steps, epsilon=epsilon, env_kwargs=settings)
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            data.save(Path(folder, "data"))
            with suppress(OSError):  # Another worker has just recorded the same.
                Path(folder, "data").rename(path)
    return Trajectories.load(path)


def model_path(game: str, seed: int) -> Path:
    return CACHE / game / f"model-{seed}"
