"""Can a game's themes, or groups of its levels, serve as environments? The Procgen jobs need `pip install envpool`."""

from collections.abc import Callable
from functools import partial
from importlib import import_module

import numpy as np

from benchmarks.harness import Row, main, table
from latent_actions import EBVAE, Trajectories
from latent_actions.envs import collect
from latent_actions.identifiability.agreement import affine_r2, agreement

FORAGE = "LatentActions/Forage-v0"
SEEDS, STEPS, GROUPS = 2, 400, 4
EPISODES, TEST_EPISODES = 600, 100
"""For each group. An episode is one step long, so that the frames show as many levels as they can."""


def forage(count: int, seed: int, *, themes: bool) -> Trajectories:
    """Environments 3 to 5 differ from 0 in the background's tint. Without them, a level's number gives its group."""
    options = {"epsilon": 1, "seed": seed, "env_kwargs": {"max_episode_steps": 1}}
    data = collect(FORAGE, GROUPS * count, environments=(0, 3, 4, 5) if themes else None, **options)
    if themes:
        return data
    groups = [int(episode.level) % GROUPS for episode in data.episodes]
    return Trajectories.from_episodes([episode.observations for episode in data.episodes], environments=groups)


def procgen(count: int, seed: int, *, levels: int) -> Trajectories:
    """Each group is a range of `levels` levels of coinrun. An episode is two frames of random play, 10 steps apart."""
    episodes, rng = [], np.random.default_rng(seed)
    for group in range(GROUPS):
        options = {"num_envs": 50, "num_threads": 1, "start_level": group * levels, "num_levels": levels}
        for wave in range(count // 50):
            env = import_module("envpool").make_gymnasium("CoinrunEasy-v0", seed=1000 * (100 * seed + wave), **options)
            env.reset()
            frames = [env.step(rng.integers(15, size=50))[0] for _ in range(20)]
            episodes += list(np.stack(frames[9::10], 1))
    return Trajectories.from_episodes(episodes, environments=np.arange(GROUPS).repeat(count))


def run(record: Callable[[int, int], Trajectories], device: str) -> Row:
    training, test = record(EPISODES, 0).without_actions(), record(TEST_EPISODES, 1)
    frames = np.stack([episode.observations[0] for episode in test.episodes])
    encoders = [EBVAE(seed=seed, device=device, steps=STEPS).learn(training) for seed in range(SEEDS)]
    codes = [encoder.encode(frames) for encoder in encoders]
    row = {"agreement": agreement(*codes), "separation": [encoder.separation.tolist() for encoder in encoders]}
    if test.episodes[0].hidden_states is not None:
        hidden = np.stack([episode.hidden_states[0] for episode in test.episodes])
        row |= {"player_r2": affine_r2(codes[0], hidden[:, :2]), "tint_r2": affine_r2(codes[0], hidden[:, 2:5])}
    return row


def report(rows: dict[str, Row]) -> str:
    def line(name: str, row: Row) -> list[str]:
        separation = ", ".join(f"{value:.2f}" for value in row["separation"][0])
        truths = (f"{row[key]:.2f}" if key in row else "" for key in ("tint_r2", "player_r2"))
        return [name, f"{row['agreement']:.3f}", separation, *truths]

    headings = ["environments", "agreement", "separation", "affine R², tint", "affine R², player"]
    return table(headings, (line(*item) for item in rows.items()))


if __name__ == "__main__":
    records = {
        "Forage, themes": partial(forage, themes=True),
        "Forage, groups of levels": partial(forage, themes=False),
        "Procgen coinrun, groups of 50 levels": partial(procgen, levels=50),
    }
    main("encoder_levels", {name: partial(run, record) for name, record in records.items()}, report)
