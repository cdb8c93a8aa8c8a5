"""What an evaluation found."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import stdtrit  # Student's quantiles. `scipy.stats` would add to every command's start-up.

from latent_actions.envs.procgen.games import GAMES


@dataclass(frozen=True)
class Evaluation:
    """The return and length of each episode, and its last `is_success` where the environment gives that."""

    returns: tuple[float, ...]
    lengths: tuple[int, ...]
    successes: tuple[bool, ...] = field(default=(), kw_only=True)

    @property
    def mean(self) -> float:
        return float(np.mean(self.returns))

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% Student interval of the mean."""
        count = len(self.returns)
        half = float(stdtrit(count - 1, 0.975) * (np.std(self.returns, ddof=1) / count**0.5)) if count > 1 else 0.0
        return self.mean - half, self.mean + half

    @property
    def success_rate(self) -> float | None:
        return float(np.mean(self.successes)) if self.successes else None

    def summary(self) -> dict[str, Any]:
        success = {"success_rate": self.success_rate} if self.successes else {}
        return {"mean": self.mean, "interval": list(self.interval), "episodes": len(self.returns), **success}

    def __str__(self) -> str:
        if len(self.returns) == 1:
            return f"{self.mean:.2f} in a single episode"
        success = f", of which {self.success_rate:.0%} succeeded" if self.successes else ""
        return f"{self.mean:.2f} ± {self.interval[1] - self.mean:.2f} over {len(self.returns)} episodes{success}"


@dataclass(frozen=True)
class ProcgenEvaluation(Evaluation):
    """Also the level of each episode, and the package that ran the game."""

    levels: tuple[int, ...]
    game: str
    difficulty: str
    backend: str

    @property
    def score(self) -> float | None:
        """The mean return on the benchmark's scale of 0 to 1, which exists for easy and hard only."""
        return self._scaled(self.mean)

    def summary(self) -> dict[str, Any]:
        interval = None if self.score is None else [self._scaled(bound) for bound in self.interval]
        where = {"game": self.game, "difficulty": self.difficulty, "backend": self.backend}
        return super().summary() | {"score": self.score, "score_interval": interval} | where

    def __str__(self) -> str:
        return super().__str__() + ("" if self.score is None else f", benchmark score {self.score:.2f}")

    def _scaled(self, value: float) -> float | None:
        game = GAMES[self.game]
        if (bounds := {"easy": game.easy, "hard": game.hard}.get(self.difficulty)) is None:
            return None
        return (value - bounds[0]) / (bounds[1] - bounds[0])


def normalised(agent: float, random: float, demonstrator: float) -> float:
    """0 for random play and 1 for the demonstrator without its noise."""
    return (agent - random) / (demonstrator - random)
