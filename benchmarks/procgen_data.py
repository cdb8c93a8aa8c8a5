"""The Procgen recordings that the benchmarks share, and the stage 1 models learned from them, cached on disk."""

import tempfile
from contextlib import suppress
from pathlib import Path

from latent_actions import Trajectories
from latent_actions.envs import collect
from latent_actions.envs.procgen.games import id_of
from latent_actions.envs.procgen.levels import on_test_levels

CACHE = Path(__file__).parent / "cache"
STEPS, TEST_STEPS, LABELS = 30_000, 12_000, 256
SCRIPTED = ("bigfish", "coinrun", "fruitbot", "maze", "miner", "starpilot")


def recordings(game: str, *, test: bool = False, steps: int = STEPS) -> Trajectories:
    """A `SCRIPTED` game's script at epsilon 0.3, or else random play; on the training or the test levels."""
    path = CACHE / game / ("test" if test else "training" if steps == STEPS else f"training-{steps}")
    if not path.exists():
        steps, settings = (TEST_STEPS, on_test_levels({})) if test else (steps, {})
        data = collect(id_of(game), steps, epsilon=0.3 if game in SCRIPTED else 1, env_kwargs=settings)
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            data.save(Path(folder, "data"))
            with suppress(OSError):  # Another worker has just recorded the same.
                Path(folder, "data").rename(path)
    return Trajectories.load(path)


def model_path(game: str, seed: int) -> Path:
    return CACHE / game / f"model-{seed}"
