"""The pretrained policy inside an ordinary Stable-Baselines3 script: your algorithm, environments and callbacks.

python examples/own_sb3_script.py
"""

from pathlib import Path

from stable_baselines3 import A2C
from stable_baselines3.common.callbacks import CheckpointCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize

from latent_actions import LAPO
from latent_actions.agents import LatentPolicy
from latent_actions.envs import collect


def main(out: Path = Path("runs/own_sb3_script"), steps: int = 4000) -> float:
    # With a finished run, this is `model = LAPO.load("RUN")`.
    recordings = collect("CartPole-v1", 3000)
    model = LAPO(seed=0, restarts=1, n_codes=6, action_steps=300, policy_steps=400).learn(recordings)
    model.learn_decoder(recordings.keep_labels(32))

    # The policy standardises its own observations, so only the rewards are normalised.
    env = VecNormalize(make_vec_env("CartPole-v1", n_envs=4, seed=0), norm_obs=False)

    # This line takes the place of `A2C("MlpPolicy", env, ...)`. A low rate keeps what the policy already knows.
    agent = LatentPolicy.into(A2C, model, env, learning_rate=2e-5, seed=0, device="cpu")
    agent.learn(steps, callback=CheckpointCallback(500, str(out)))
    agent.save(out / "agent")

    loaded = A2C.load(out / "agent", device="cpu")
    return float(evaluate_policy(loaded, make_vec_env("CartPole-v1", n_envs=4, seed=1), n_eval_episodes=4)[0])


if __name__ == "__main__":
    print(f"mean return {main():.0f}")
