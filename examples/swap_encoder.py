"""Train an agent on one encoder's codes, replace the sensor, and let the untouched agent carry on.

The second encoder sees no rewards, no actions and none of the first one's episodes.
"""

import gymnasium as gym
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

from latent_actions import EBVAE
from latent_actions.agents import VecEncodeObservation, evaluate
from latent_actions.ebvae import EncodeObservation
from latent_actions.envs import collect

ENV = "LatentActions/PointMass-v0"
OLD_SENSOR = {"sensor_seed": 0, "observation_size": 12}
NEW_SENSOR = {"sensor_seed": 1, "observation_size": 16}


def learn_encoder(sensor: dict[str, int], seed: int) -> EBVAE:
    """Random play in five environments, which is the fewest that identify four hidden dimensions."""
    recordings = collect(ENV, 20_000, epsilon=1, environments=range(5), env_kwargs=sensor, seed=seed)
    return EBVAE(latent_dim=4, seed=seed, steps=400, width=64, restarts=1).learn(recordings.without_actions())


def main(seed: int = 0) -> dict[str, float]:
    old, new = learn_encoder(OLD_SENSOR, seed), learn_encoder(NEW_SENSOR, seed + 1)
    copies = VecEncodeObservation(make_vec_env(lambda: gym.make(ENV, **OLD_SENSOR), 32), old)
    agent = PPO("MlpPolicy", copies, n_steps=32, batch_size=256, n_epochs=5, learning_rate=3e-3, gamma=0.5, seed=seed)
    agent.learn(12_000)
    return {
        "random play": evaluate("random", ENV, 50).mean,
        "old sensor": evaluate(agent, EncodeObservation(gym.make(ENV, **OLD_SENSOR), old), 50).mean,
        "new sensor": evaluate(agent, EncodeObservation(gym.make(ENV, **NEW_SENSOR), new), 50).mean,
    }


if __name__ == "__main__":
    for name, mean in main().items():
        print(f"{name}: return {mean:.2f}")
