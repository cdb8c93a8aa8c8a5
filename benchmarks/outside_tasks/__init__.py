"""Other people's environments with Discrete actions, their demonstrators, and cached recordings of them.

The environments are in the `benchmarks` extra. Flappy Bird asks for pygame, which would overwrite pygame-ce, so:

    pip install -c constraints.txt -e ".[benchmarks]"
    pip install -c constraints.txt --no-deps flappy-bird-gymnasium

What others have published is read from clones of their repositories, each named in a variable: see `published.py`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from benchmarks.outside_tasks import atari, doom, door_key, human, tabular, vectors
from latent_actions.data import Trajectories
from latent_actions.envs import collect
from latent_actions.errors import InputError

CACHE = Path(__file__).parents[1] / "cache" / "outside"
TEST_SEED = 1000


@dataclass(frozen=True)
class Task:
    """An environment and how much of it to use.

    Attributes:
        env: An id or `module:factory`. None for a recording that comes without an environment.
        demonstrator: Makes the policy that is recorded.
        episodes: How many an evaluation plays.
        steps: The transitions to learn from.
        test_steps: The transitions on which the reading of actions is scored.
        held_back: Whether it is kept out of development, and run only at the end.
    """

    env: str | None
    demonstrator: Callable[[], Any] | None
    episodes: int
    steps: int = 30_000
    test_steps: int = 4000
    held_back: bool = False


def _named(factory: Callable[..., Any]) -> str:
    return f"{factory.__module__}:{factory.__name__}"


TASKS: dict[str, Task] = {
    "Pong": Task(_named(atari.Pong), atari.Pong.published_agent, 10),
    "Breakout": Task(_named(atari.Breakout), atari.Breakout.published_agent, 10),
    "Boxing": Task(_named(atari.Boxing), atari.boxer, 10),
    "SpaceInvaders": Task(_named(atari.SpaceInvaders), atari.gunner, 10, held_back=True),
    "MsPacman": Task(None, None, 0, 3017, 1000, held_back=True),
    "ViZDoom": Task(_named(doom.HealthGathering), doom.gatherer, 10),
    "MiniGrid pixels": Task(_named(door_key.Pixels), door_key.walker, 40),
    "MiniGrid symbols": Task(_named(door_key.Symbols), door_key.walker, 40),
    "LunarLander": Task("LunarLander-v3", vectors.lander, 50),
    "FrozenLake": Task(_named(tabular.frozen_lake), lambda: tabular.planner(tabular.frozen_lake()), 25),
    "Taxi": Task(_named(tabular.taxi), lambda: tabular.planner(tabular.taxi()), 100, held_back=True),
    "highway": Task("highway_env:highway-fast-v0", vectors.driver, 20, 4000, 1000),
    "FlappyBird": Task(_named(vectors.flappy_bird), vectors.flapper, 50, held_back=True),
    "MountainCar": Task("MountainCar-v0", lambda: vectors.zoo_agent("dqn/MountainCar-v0_1"), 100),
    "Acrobot": Task("Acrobot-v1", lambda: vectors.zoo_agent("dqn/Acrobot-v1_1"), 100),
}


def demonstrator(task: str) -> Any:
    """A deterministic policy, as `collect` and `evaluate` take it."""
    if (make := TASKS[task].demonstrator) is None:
        raise InputError(f"{task} is a recording of a person, and has no demonstrator to run.")
    return make()


def recordings(task: str, epsilon: float, seed: int = 0) -> Path:
    """A dataset with the true actions. A person's is the same for every `epsilon` and `seed`."""
    if TASKS[task].env is None:
        return _cached(task, "training", lambda: human.ms_pacman(human.TRAINING))
    return _cached(task, f"epsilon-{epsilon:g}-seed-{seed}", lambda: _record(task, TASKS[task].steps, epsilon, seed))


def test_recordings(task: str, epsilon: float) -> Path:
    """Other episodes than those of `recordings`, or the end of a person's game."""
    if TASKS[task].env is None:
        return _cached(task, "test", lambda: human.ms_pacman(human.TEST))
    return _cached(task, f"epsilon-{epsilon:g}-test", lambda: _record(task, TASKS[task].test_steps, epsilon, TEST_SEED))


def _record(task: str, steps: int, epsilon: float, seed: int) -> Trajectories:
    return collect(str(TASKS[task].env), steps, policy=demonstrator(task), epsilon=epsilon, seed=seed)


def _cached(task: str, name: str, make: Callable[[], Trajectories]) -> Path:
    folder = CACHE / task.replace(" ", "-")
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / f"making-{name}.lock"):
        if not (folder / name).exists():
            make().save(folder / name)
    return folder / name
