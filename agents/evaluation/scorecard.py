"""Many evaluations as one figure, and as JSON or CSV."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import scipy  # It loads `stats`, which is slow, on first use.

from latent_actions.agents.evaluation.returns import Evaluation, ProcgenEvaluation
from latent_actions.storage.files import write_json
from latent_actions.storage.tables import write_csv

RESAMPLES = 10_000


@dataclass(frozen=True)
class Entry:
    """One agent's evaluation on one `split`: "unseen" episodes, or Procgen's "training" levels."""

    source: str
    env: str
    split: str
    deterministic: bool
    seed: int
    result: Evaluation

    def summary(self) -> dict[str, Any]:
        how = {name: getattr(self, name) for name in ("source", "env", "split", "deterministic", "seed")}
        return how | self.result.summary()


def interquartile_mean(scores: Sequence[Sequence[float]], seed: int = 0) -> tuple[float, list[float] | None]:
    """The mean of the middle half of the scores, and its 95% stratified bootstrap interval (Agarwal et al., 2021).

    Args:
        scores: For each game, one for each training run. Games count equally, however many runs they have. The
            interval resamples the runs of each game, so there is none unless some game has several.
    """
    common = math.lcm(*map(len, scores))

    def statistic(games: Sequence[np.ndarray]) -> Any:
        pooled = np.concatenate([runs.repeat(common // runs.shape[-1], -1) for runs in games], -1)
        return scipy.stats.trim_mean(pooled, 0.25, axis=-1)

    value = float(statistic([np.array(runs, float) for runs in scores]))
    if common == 1:
        return value, None
    rng = np.random.default_rng(seed)
    resampled = [statistic([rng.choice(runs, (100, len(runs))) for runs in scores]) for _ in range(RESAMPLES // 100)]
    return value, np.percentile(resampled, [2.5, 97.5]).tolist()


def aggregates(entries: Sequence[Entry]) -> list[dict[str, Any]]:
    """The interquartile mean of Procgen's scores, for each split and difficulty that has more than one."""
    groups: dict[tuple[str, str], dict[str, list[float]]] = {}
    for entry in entries:
        if isinstance(result := entry.result, ProcgenEvaluation) and result.score is not None:
            groups.setdefault((entry.split, result.difficulty), {}).setdefault(result.game, []).append(result.score)
    found = []
    for (split, difficulty), games in groups.items():
        if (runs := sum(map(len, games.values()))) > 1:
            value, interval = interquartile_mean(list(games.values()))
            counts = {"split": split, "difficulty": difficulty, "games": len(games), "runs": runs}
            found.append(counts | {"interquartile_mean": value, "interval": interval})
    return found


def write_summary(path: Path, entries: Sequence[Entry]) -> None:
    write_json(path, {"evaluations": [entry.summary() for entry in entries], "aggregates": aggregates(entries)})


def write_episodes(path: Path, entries: Sequence[Entry]) -> None:
    """One CSV row for each episode."""
    rows = []
    for entry in entries:
        result, shared = entry.result, entry.summary()
        levels = result.levels if isinstance(result, ProcgenEvaluation) else [None] * len(result.returns)
        for level, total, length in zip(levels, result.returns, result.lengths, strict=True):
            rows.append(shared | {"level": level, "return": total, "length": length})
    write_csv(path, ["source", "env", "split", "difficulty", "backend", "level", "return", "length"], rows)
