"""Steps of random play for each second of processor time: our vector environments against `SyncVectorEnv`."""

from contextlib import closing
from functools import partial

import gymnasium as gym
import numpy as np

import latent_actions.envs  # noqa: F401 (registers the ids)
from benchmarks.harness import Row, main, table
from benchmarks.procgen_speed import seconds

COPIES, STEPS, TURN = 64, 1000, 50
MODES = ("sync", "vector_entry_point")


def run(name: str, device: str) -> Row:
    make = partial(gym.make_vec, f"LatentActions/{name}-v0", COPIES)
    with closing(make(MODES[0])) as plain, closing(make(MODES[1])) as ours:
        for env in (plain, ours):
            env.reset(seed=0)
        # Both play the same episodes, resets included, and in turns, so that the machine's load falls on both alike.
        turns = np.random.default_rng(0).integers(ours.single_action_space.n, size=(STEPS // TURN, TURN, COPIES))
        spent = np.sum([[seconds(partial(play, env, actions)) for env in (plain, ours)] for actions in turns], 0)
    return dict(zip(("sync", "ours"), (COPIES * STEPS / spent).tolist(), strict=True))


def play(env: gym.vector.VectorEnv, actions: np.ndarray) -> None:
    for action in actions:
        env.step(action)


def report(rows: dict[str, Row]) -> str:
    lines = (
        [name, f"{row['sync']:,.0f}", f"{row['ours']:,.0f}", f"{row['ours'] / row['sync']:.1f}"]
        for name, row in rows.items()
    )
    return table([f"{COPIES} copies", "`SyncVectorEnv`", "`gym.make_vec`", "ratio"], lines)


if __name__ == "__main__":
    main("vector_speed", {name: partial(run, name) for name in ("PointMass", "Forage")}, report)
