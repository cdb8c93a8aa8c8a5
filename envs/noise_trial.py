"""Choosing the default noise: the most that the demonstrator bears, in a few trial episodes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from latent_actions.data import Episode
from latent_actions.envs.demonstrators import Noise

DIVISORS = (1, 3, 10, 30)
"""The usual noise is tried first, and then these fractions of it."""
KEPT_SHARE = 1 / 3
"""How much of its lead over random play a demonstrator must keep. The clone acts without the noise, so a lower return
does no harm as long as the recordings still reach the states where the return is earned."""
STEPS_PER_TRIAL_STEP, FEWEST_STEPS, MOST_STEPS, MOST_EPISODES = 30, 50, 3000, 32
FEWEST_EPISODES = 3
"""It takes so many that ended under a noise to rule that noise out."""


def trial_steps(recorded: int) -> int:
    """The most steps that each noise is tried for. It is 0 where the recording is too short to spare enough."""
    steps = min(recorded // STEPS_PER_TRIAL_STEP, MOST_STEPS)
    return steps if steps >= FEWEST_STEPS else 0


def bearable(usual: Noise, play: Callable[[Noise, int], Sequence[Episode]], steps: int) -> Noise:
    """The first of the `usual` noise and its fractions that is not clearly too much, or else none at all.

    The demonstrator is judged by its return or, where that does not tell it from random play, by the length of its
    episodes. Where neither does, nothing speaks against the usual noise.

    Args:
        play: The demonstrator's episodes under a noise, in at most so many steps. Any that are cut short there have
            the ending "unknown".
        steps: For each noise. Play without any gets twice as many, since it sets the scale and may never fail.
    """
    silent = _divided(usual, np.inf)
    clean, random = play(silent, 2 * steps), play(Noise(epsilon=1), steps)
    for score in (_total_reward, len):
        best, worst = _Estimate.of(clean, score), _Estimate.of(random, score)
        if abs(best.mean - worst.mean) > 2 * np.hypot(best.error, worst.error):
            break
    else:
        return usual
    for noise in (_divided(usual, divisor) for divisor in DIVISORS):
        if not _clearly_ruined(_Estimate.of(play(noise, steps), score), best, worst):
            return noise
    return silent


@dataclass(frozen=True)
class _Estimate:
    """The mean score of an episode, its standard error, and how many whole episodes it rests on."""

    mean: float
    error: float
    episodes: int

    @classmethod
    def of(cls, episodes: Sequence[Episode], score: Callable[[Episode], float]) -> "_Estimate":
        """What unfinished episodes scored counts towards the whole ones, since those are the shorter."""
        whole = [score(episode) for episode in episodes if episode.ending != "unknown"]
        error = np.std(whole, ddof=1) / len(whole) ** 0.5 if len(whole) > 1 else 0
        return cls(sum(map(score, episodes)) / (len(whole) or len(episodes)), float(error), len(whole))


def _clearly_ruined(noisy: _Estimate, best: _Estimate, worst: _Estimate) -> bool:
    """Whether it falls short of `KEPT_SHARE` of the way from `worst` to `best` by more than a standard error."""
    least = worst.mean + KEPT_SHARE * (best.mean - worst.mean)
    error = np.linalg.norm([noisy.error, KEPT_SHARE * best.error, (1 - KEPT_SHARE) * worst.error])
    return noisy.episodes >= FEWEST_EPISODES and (least - noisy.mean) * np.sign(best.mean - worst.mean) > error


def _total_reward(episode: Episode) -> float:
    assert episode.rewards is not None
    return float(episode.rewards.sum())


def _divided(noise: Noise, divisor: float) -> Noise:
    """To one significant digit, so that the amount is easy to give again."""
    amounts = {name: float(f"{amount / divisor:.1g}") for name, amount in noise.as_argument().items()}
    return replace(noise, **amounts)
