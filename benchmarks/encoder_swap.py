"""Does a PPO agent on PointMass survive the replacement of its encoder, or of the sensor under it?"""

from functools import partial

import gymnasium as gym
import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

from benchmarks.harness import Row, main, table
from latent_actions import EBVAE
from latent_actions.agents import VecEncodeObservation, evaluate
from latent_actions.agents.evaluation.returns import normalised
from latent_actions.ebvae import EncodeObservation
from latent_actions.envs import collect
from latent_actions.envs.scripted import scripted_demonstrator
from latent_actions.identifiability.agreement import agreement

ENV = "LatentActions/PointMass-v0"
STEPS, PPO_STEPS, EPISODES, COPIES = 40_000, 60_000, 200, 32
SEEDS = {"ebvae": 5, "ivae": 2, "vae": 2}
SENSORS = {"ebvae": (1, 2), "ivae": (1,), "vae": (1,)}
"""The worst of fewer replacements can only flatter a baseline."""


def learn(prior: str, sensor: int, seed: int, device: str) -> EBVAE:
    """From random play. Each sensor has a recording of its own, so no episode is seen through two."""
    data = collect(ENV, STEPS, epsilon=1, environments=range(5), env_kwargs={"sensor_seed": sensor}, seed=sensor)
    return EBVAE(4, prior=prior, seed=seed, device=device).learn(data.without_actions())


def encoded(encoder: EBVAE, sensor: int) -> VecEncodeObservation:
    return VecEncodeObservation(make_vec_env(partial(gym.make, ENV, sensor_seed=sensor), COPIES), encoder)


def codes(encoder: EBVAE, sensor: int) -> np.ndarray:
    """Of the same unseen states, whichever the sensor."""
    data = collect(ENV, 4000, epsilon=1, environments=range(5), env_kwargs={"sensor_seed": sensor}, seed=1000)
    return encoder.encode(np.concatenate([episode.observations for episode in data.episodes]))


def run(prior: str, device: str) -> Row:
    by_seed = [learn(prior, 0, seed, device) for seed in range(SEEDS[prior])]
    by_sensor = {sensor: learn(prior, sensor, 10 + sensor, device) for sensor in SENSORS[prior]}
    options = {"n_steps": 64, "batch_size": 256, "n_epochs": 5, "learning_rate": 2e-3, "gamma": 0.5}
    agent = PPO("MlpPolicy", encoded(by_seed[0], 0), seed=0, device="cpu", **options).learn(PPO_STEPS)
    ends = [evaluate(player, ENV, EPISODES).mean for player in ("random", scripted_demonstrator(gym.make(ENV)))]

    def score(encoder: EBVAE, sensor: int) -> float:
        env = EncodeObservation(gym.make(ENV, sensor_seed=sensor), encoder)
        return normalised(evaluate(agent, env, EPISODES).mean, *ends)

    seen = [codes(encoder, 0) for encoder in by_seed]
    return {
        "own": score(by_seed[0], 0),
        "other_seeds": [score(encoder, 0) for encoder in by_seed[1:]],
        "other_sensors": [score(encoder, sensor) for sensor, encoder in by_sensor.items()],
        "seed_agreement": agreement(*seen),
        "sensor_agreement": agreement(seen[0], *(codes(encoder, sensor) for sensor, encoder in by_sensor.items())),
    }


def report(rows: dict[str, Row]) -> str:
    def line(prior: str, row: Row) -> list[str]:
        kept = (f"{min(row[key]) / row['own']:.1%}" for key in ("other_seeds", "other_sensors"))
        return [prior, f"{row['own']:.3f}", *kept, f"{row['seed_agreement']:.3f}", f"{row['sensor_agreement']:.3f}"]

    headings = ["", "normalised return", "kept, other seed", "kept, other sensor", "agreement, seeds", "sensors"]
    return table(headings, (line(*item) for item in rows.items()))


if __name__ == "__main__":
    main("encoder_swap", {prior: partial(run, prior) for prior in SEEDS}, report)
