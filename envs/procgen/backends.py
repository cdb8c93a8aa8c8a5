"""The two packages that run the games, behind one interface. From one seed they play the same levels."""

import io
import os
import sys
from abc import ABC, abstractmethod
from contextlib import redirect_stderr, suppress
from functools import cache
from importlib import import_module
from importlib.metadata import version
from typing import ClassVar, NamedTuple

import numpy as np

from latent_actions.envs.procgen.options import Options
from latent_actions.errors import InputError

INSTALL = 'run `pip install ".[procgen]"` in a clone of latent-actions'


class Step(NamedTuple):
    """What N copies did. One that has ended is already at the start of its next level.

    Attributes:
        frames: (N, 64, 64, 3).
        levels: (N,) those that `frames` show.
        rewards, ended, completed: (N,). A copy has completed its level if it ended by winning.
        last_frames: One for each copy that ended, or None from a back end that never draws them.
    """

    frames: np.ndarray
    levels: np.ndarray
    rewards: np.ndarray
    ended: np.ndarray
    completed: np.ndarray
    last_frames: np.ndarray | None


class Backend(ABC):
    """Copies of a game. Neither package reseeds in place, so a new seed takes a new instance."""

    package: ClassVar[str]

    @abstractmethod
    def __init__(self, options: Options, copies: int, seed: int) -> None: ...

    @abstractmethod
    def restart(self) -> tuple[np.ndarray, np.ndarray]:
        """Begin every copy's next level; return the frames and the levels."""

    @abstractmethod
    def step(self, actions: np.ndarray, cut: np.ndarray) -> Step:
        """Advance every copy, and end those that are `cut` whatever happens in them."""

    @abstractmethod
    def close(self) -> None: ...


class EnvPool(Backend):
    package = "envpool"

    def __init__(self, options: Options, copies: int, seed: int) -> None:
        # OpenAI's package seeds its copies with the raw outputs of a Mersenne Twister.
        seeds = np.random.RandomState(seed).randint(2**32, size=copies, dtype=np.uint32).view(np.int32)
        self._pool = import_module("envpool").make_gymnasium(
            f"{options.game.capitalize()}{options.difficulty.capitalize()}-v0",
            num_envs=copies,
            env_seed=seeds.tolist(),
            channel_first=False,
            start_level=options.levels.start,
            num_levels=len(options.levels),
            **options.rendering,
        )

    def restart(self) -> tuple[np.ndarray, np.ndarray]:
        frames, info = self._pool.reset()
        return frames, info["level_seed"]

    def step(self, actions: np.ndarray, cut: np.ndarray) -> Step:
        frames, rewards, terminated, truncated, info = self._pool.step(actions)
        levels, ended = info["level_seed"], terminated | truncated | cut
        last_frames = frames[ended]
        if len(last_frames):  # Left alone, they would spend their next step on the reset.
            frames[ended], fresh = self._pool.reset(np.flatnonzero(ended))
            levels[ended] = fresh["level_seed"]
        return Step(frames, levels, rewards, ended, info["prev_level_complete"] > 0, last_frames)

    def close(self) -> None:
        self._pool.close()


class OpenAI(Backend):
    package = "procgen"
    RESET = -1
    """It ends an episode, after one more step in which no key is pressed."""

    def __init__(self, options: Options, copies: int, seed: int) -> None:
        try:
            self._games = import_module("procgen").ProcgenGym3Env(
                copies,
                options.game,
                rand_seed=seed,
                distribution_mode=options.difficulty,
                start_level=options.levels.start,
                num_levels=len(options.levels),
                num_threads=min(copies, os.cpu_count() or 1) if copies > 1 else 0,
                **options.rendering,
            )
        except OSError as error:
            raise InputError(
                f"procgen cannot load its library ({error}); it needs GLib, so run `sudo apt-get install libglib2.0-0`."
            ) from error
        self._begun, self._saves_states = False, not options.use_generated_assets

    def restart(self) -> tuple[np.ndarray, np.ndarray]:
        if self._begun:
            self._games.act(np.full(self._games.num, self.RESET))
        self._begun = True
        return self._observe()[:2]

    def step(self, actions: np.ndarray, cut: np.ndarray) -> Step:
        self._games.act(actions if self._saves_states else np.where(cut, self.RESET, actions))
        step = self._observe()
        if not (going_on := cut & ~step.ended).any():
            return step
        # The copies can only step together, so all are reset, and those that should not have been are put back.
        before = self._games.get_state()
        self._games.act(np.full(self._games.num, self.RESET))
        states = zip(going_on, self._games.get_state(), before, strict=True)
        self._games.set_state([fresh if chosen else kept for chosen, fresh, kept in states])
        frames, levels = self._observe()[:2]
        return step._replace(frames=frames, levels=levels, ended=step.ended | cut)

    def close(self) -> None:
        self._games.close()

    def _observe(self) -> Step:
        rewards, observations, ended = self._games.observe()
        completed = np.zeros_like(ended)
        if ended.any():  # A new game counts as one that has just ended. The infos are slow, and change only then.
            infos = self._games.get_info()
            self._levels = np.array([info["level_seed"] for info in infos])
            completed = np.array([info["prev_level_complete"] > 0 for info in infos])
        return Step(observations["rgb"], self._levels, rewards, ended, completed, None)


@cache
def installed_backend() -> type[Backend]:
    """OpenAI's package if it can be imported, and otherwise EnvPool."""
    with suppress(ImportError), redirect_stderr(io.StringIO()):  # It imports the retired gym, which prints a notice.
        if hasattr(import_module("procgen"), "ProcgenGym3Env"):  # A folder of that name imports too.
            return OpenAI
    try:
        import_module("envpool.procgen").ProcgenEnvSpec  # noqa: B018 (only this finds out whether Qt is there)
    except ModuleNotFoundError as error:
        wanted = "procgen" if sys.version_info < (3, 11) else "envpool"
        raise InputError(f"Procgen needs the package {wanted}, which cannot be imported; {INSTALL}.") from error
    except ImportError as error:
        raise InputError(
            f"EnvPool cannot load Procgen ({error}); it draws with Qt 5, so run `sudo apt-get install libqt5gui5` "
            "(on Fedora, `sudo dnf install qt5-qtbase-gui`)."
        ) from error
    return EnvPool


def backend_name() -> str:
    """Such as "envpool 1.2.5"."""
    package = installed_backend().package
    return f"{package} {version(package)}"
