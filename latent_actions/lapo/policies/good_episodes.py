"""Telling a good demonstrator's episodes from a bad one's, where the recordings have returns or success flags.

A high return may be luck or an easy level, so it only suggests two groups. They count as two demonstrators if knowing
the group helps to predict the action in held-out episodes. Each episode then goes to the one whose actions it has.
"""

import warnings
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.stats import trim_mean, wilcoxon
from torch import Tensor

from latent_actions.data import Trajectories
from latent_actions.lapo.demonstrations import Demonstrations
from latent_actions.lapo.policies import BACKBONES
from latent_actions.lapo.policies.base import Policy
from latent_actions.nn.layers import zeroed
from latent_actions.spaces import ActionSpec
from latent_actions.training import Trainer, in_batches, threads_for

FEWEST_EPISODES, LEAST_SHARE, MOST_SPLITS = 4, 0.1, 3
"""Each group needs so many episodes, and such a share of them."""
LEAST_NATS, TRIMMED, CHANCE = 0.003, 0.2, 0.005
"""What knowing the group must gain for each step beyond luck, in a trimmed mean over the episodes, and how surely."""
POOLED_CHANCE = 0.05
"""The gain over the pooled policy is the smaller and noisier one, so less is asked of it."""
PRIOR = 2.0
"""In nats. An episode whose actions tell less than this stays in the group of its outcome."""
VECTOR_STEPS, IMAGE_STEPS, JUDGED_ROWS, JUDGED_IMAGES = 600, 200, 40_000, 6000
EARLY = 20
"""Step t weighs 1 / (t + EARLY). Demonstrators soon part ways, and only states that they share can compare them."""
TWO_GROUPS, MIXED_SHARE = 0.85, 0.25
"""Outcomes look mixed if a split explains this share of their variance, and the worse group is at least this large."""
AMBIGUOUS = (
    "{worse:,} of {all:,} episodes did much worse than the others, but their actions cannot be told apart, so all are "
    "cloned. That is right if they had bad luck. If they are by a worse demonstrator, give them as --dynamics-data."
)


@dataclass(frozen=True)
class Counted:
    """Which episodes are cloned.

    Attributes:
        left_out: The numbers of the others.
        outcome: What suggested them: "return" or "success".
        means: That outcome's, in those that count and in the others.
    """

    total: int
    left_out: tuple[int, ...] = ()
    outcome: str = "return"
    means: tuple[float, ...] = ()

    @property
    def kept(self) -> list[int]:
        return np.setdiff1d(np.arange(self.total), self.left_out).tolist()

    def __str__(self) -> str:
        if not self.left_out:
            return f"All {self.total:,} count, as no worse demonstrator shows among them."
        figures = (
            "{:.0%} succeeded, against {:.0%}" if self.outcome == "success" else "they return {:.4g}, against {:.4g}"
        )
        return (
            f"{len(self.kept):,} of {self.total:,} count: {figures.format(*self.means)} for the others, which are "
            "played differently and only show the dynamics."
        )


@dataclass(frozen=True)
class Outcomes:
    """Each episode's success, where some succeeded and some failed, and otherwise its return. NaN where it has none."""

    name: str
    values: np.ndarray

    @classmethod
    def of(cls, data: Trajectories) -> "Outcomes | None":
        flags = [episode.success for episode in data.episodes]
        if {True, False} <= set(flags):
            return cls("success", np.array(flags, float))
        returns = [None if e.rewards is None else e.rewards[np.isfinite(e.rewards)].sum() for e in data.episodes]
        return None if set(returns) == {None} else cls("return", np.array(returns, float))


def good_episodes(
    trainer: Trainer, name: str, shown: Demonstrations, outcomes: Outcomes, most_steps: int | None = None
) -> Counted:
    """`shown` has an action, be it inferred or latent, for every transition. An episode with no outcome counts."""
    values, trainer = outcomes.values, replace(trainer, log_dir=None)
    usual = VECTOR_STEPS if shown.frames.preprocessing.image_size is None else IMAGE_STEPS
    steps = min(usual, most_steps or usual)
    kept = judged = ~np.isnan(values)
    for number in range(MOST_SPLITS):
        threshold, explained = _split(values[kept])
        better = values > threshold
        worse = _played_worse(trainer, f"{name}/groups/{number + 1}", shown, kept, better, steps) if explained else None
        if worse is None or not 0 < worse.sum() < kept.sum() or values[worse].mean() >= values[kept].mean():
            if not number and explained > TWO_GROUPS and (kept & ~better).sum() >= MIXED_SHARE * kept.sum():
                warnings.warn(AMBIGUOUS.format(worse=(kept & ~better).sum(), all=kept.sum()), stacklevel=1)
            break
        kept = kept & ~worse
    left_out = judged & ~kept
    means = (float(values[kept].mean()), float(values[left_out].mean())) if left_out.any() else ()
    return Counted(len(values), tuple(np.flatnonzero(left_out).tolist()), outcomes.name, means)


def _split(values: np.ndarray) -> tuple[float, float]:
    """Otsu's threshold, and the share of the variance that it explains."""
    ordered, count = np.sort(values), len(values)
    below, least = np.arange(1, count), max(1, LEAST_SHARE * count)
    allowed = (np.diff(ordered) > 0) & (np.minimum(below, count - below) >= least)
    if count < FEWEST_EPISODES or not allowed.any():
        return np.inf, 0.0
    explained = allowed * (ordered - ordered.mean()).cumsum()[:-1] ** 2 / (below * (count - below) * ordered.var())
    return ordered[explained.argmax()], explained.max()


def _played_worse(
    trainer: Trainer, name: str, shown: Demonstrations, among: np.ndarray, better: np.ndarray, n_steps: int
) -> np.ndarray | None:
    """A mask of the episodes that act as the worse group does, or None if the groups do not act differently."""
    groups = [np.flatnonzero(among & (better == side)) for side in (False, True)]
    if min(map(len, groups)) < FEWEST_EPISODES:
        return None
    rng, steps = trainer.rng(name), shown.frames.windows.steps
    episodes, folds = (steps == 0).cumsum() - 1, np.full(len(among), -1)
    for group in groups:
        folds[rng.permutation(group)] = np.arange(len(group)) % 2
    weights, losses = among[episodes] / (steps + EARLY), np.zeros((len(steps), 3))
    weights /= np.bincount(better[episodes], weights)[better[episodes].astype(int)]  # The groups count equally.
    most = JUDGED_ROWS if shown.frames.preprocessing.image_size is None else JUDGED_IMAGES
    batch_size = trainer.scheduled(BACKBONES[_network(shown)].schedule).batch_size
    judged = among[episodes] & (steps % -(-among[episodes].sum() // most) == 0)
    for fold in range(2):
        fitted_on, held_out = np.flatnonzero(folds[episodes] == 1 - fold), judged & (folds[episodes] == fold)
        chances = weights[fitted_on] / weights[fitted_on].sum()
        batches = rng.choice(fitted_on, (n_steps, batch_size), p=chances)
        losses[held_out] = _losses(trainer, f"{name}/{fold + 1}", shown, better[episodes], batches, held_out)

    def means(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.bincount(episodes, values * weights) / np.bincount(episodes, weights).clip(1e-12)

    worse, good, pooled = losses.T
    own, other = np.where(better[episodes], [good, worse], [worse, good])
    gains = means(pooled - own, weights * judged)
    # The pooled policy learns more slowly, so it loses a little even to one demonstrator. Between two it would lie
    # halfway, and lose a quarter as much as the other group's policy, which must therefore bear the gain out.
    implied = means(other - own, weights * judged) / 4
    # Trimmed and by ranks, since a lucky episode in the wrong group loses more than the others gain.
    gain = min(np.mean([trim_mean(each[group], TRIMMED) for group in groups]) for each in (gains, implied))
    # One demonstrator's lucky draws also tell the group, but in a whole episode by no more than its one bit.
    luck = np.log(2) * among.sum() / among[episodes].sum()
    chance, pooled_chance = (wilcoxon(each[among], alternative="greater").pvalue for each in (implied, gains))
    if gain < luck + LEAST_NATS or chance > CHANCE or pooled_chance > POOLED_CHANCE:
        return None
    return among & (means(good - worse, judged) * np.bincount(episodes) > np.where(better, PRIOR, -PRIOR))


def _network(shown: Demonstrations) -> str:
    return "mlp" if shown.frames.preprocessing.image_size is None else "cnn"


def _losses(
    trainer: Trainer, name: str, shown: Demonstrations, better: np.ndarray, batches: np.ndarray, held_out: np.ndarray
) -> np.ndarray:
    """(N, 3) in nats for the `held_out` rows, by policies for the worse group, the better and both, on one trunk."""
    frames, spec, seen = shown.frames, shown.outputs, shown.frames.preprocessing
    choices = spec if isinstance(spec, ActionSpec) and not spec.continuous else None
    targets = spec.vectors(shown.actions) if isinstance(spec, ActionSpec) else shown.actions
    # A number counts as Gaussian, with half the deviation that it has over all the recordings.
    targets = targets if choices else (targets - targets.mean(0)) / (targets.var(0).sum() / 2 + 1e-12).sqrt()
    with trainer.seeded(f"{name}/weights"):
        policy = Policy(seen, 3 * targets.shape[1], _network(shown)).to(trainer.device)
    zeroed(policy.head)
    group = torch.as_tensor(better, device=trainer.device).long()

    def losses(rows: np.ndarray) -> Tensor:
        *shifts, pooled = policy(frames.past(rows)).chunk(3, 1)
        each = [*(pooled + shift for shift in shifts), pooled]
        if choices:
            return torch.stack([-(targets[rows] * choices.normalised(outputs)).sum(1) for outputs in each], 1)
        return torch.stack([(outputs - targets[rows]).square().sum(1) for outputs in each], 1)

    def loss(rows: np.ndarray) -> dict[str, Tensor]:
        found = losses(rows)
        return {"loss": (found.gather(1, group[rows, None])[:, 0] + found[:, 2]).mean()}

    with threads_for(seen):
        policy.trunk.fit(frames.typical(trainer.rng(name))[:, : seen.history])
        trainer.fit(name, policy, loss, batches, replace(policy.trunk.schedule, steps=len(batches)))
        return in_batches(losses, np.flatnonzero(held_out), frames.batch_size).cpu().numpy()
