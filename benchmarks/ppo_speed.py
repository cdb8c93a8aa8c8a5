"""Steps for each second of processor time on Procgen: `LatentPPO` against plain PPO that trains the same trunk."""

import copy
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecEnv, VecNormalize
from torch import Tensor

from benchmarks.harness import Row, main, table
from benchmarks.procgen_data import LABELS
from benchmarks.procgen_speed import seconds
from benchmarks.procgen_stages import after_stage_1, after_stage_2, training_part
from latent_actions import LAPO
from latent_actions.agents import LatentPPO, ProcgenVecEnv
from latent_actions.agents.runs.finetuning import PROCGEN_COPIES
from latent_actions.nn.trunks import Trunk

GAME, ROLLOUTS = "miner", 3
SHARED = ("n_steps", "batch_size", "n_epochs", "learning_rate", "gamma", "gae_lambda", "ent_coef", "device", "seed")


class TrunkExtractor(BaseFeaturesExtractor):
    def __init__(self, observation_space: spaces.Space, trunk: Trunk) -> None:
        super().__init__(observation_space, trunk.size)
        self.trunk = copy.deepcopy(trunk)

    def forward(self, images: Tensor) -> Tensor:
        # As in our policy, no time goes into batch statistics.
        return self.trunk.eval()(images[:, None])


def plain_ppo(like: LatentPPO, env: VecEnv) -> PPO:
    """With the leanest heads there are: one linear layer each."""
    network: dict[str, Any] = {
        "features_extractor_class": TrunkExtractor,
        "features_extractor_kwargs": {"trunk": like.policy.actor.policy.trunk},
        "net_arch": [],
        "ortho_init": False,
    }
    settings = {name: getattr(like, name) for name in SHARED}
    return PPO("CnnPolicy", VecNormalize(env, norm_obs=False, gamma=like.gamma), policy_kwargs=network, **settings)


def rates(model: LAPO, device: str) -> Row:
    with ExitStack() as stack:
        envs = [stack.enter_context(closing(ProcgenVecEnv(GAME, PROCGEN_COPIES))) for _ in range(3)]
        # The warm-up and the refitting end after a few rollouts. The KL penalty lasts, and so it is paid for here.
        settings = {"preset": "procgen", "critic_warmup_steps": 0, "refit_steps": 0, "seed": 0, "device": device}
        frozen, unfrozen = (
            LatentPPO.from_pretrained(model, env, policy_kwargs={"freeze_trunk": freeze}, **settings)
            for env, freeze in zip(envs, (True, False), strict=False)
        )
        for env in envs:  # The first reset loads the game's pictures.
            env.reset()
        agents = {"plain": plain_ppo(unfrozen, envs[2]), "frozen": frozen, "unfrozen": unfrozen}
        steps = frozen.n_steps * frozen.n_envs
        turns = [partial(agent.learn, steps, reset_num_timesteps=False) for agent in agents.values()]
        # In turns, so that a change in the machine's load falls on all alike.
        spent = np.sum([[seconds(turn) for turn in turns] for _ in range(ROLLOUTS)], 0)
    return dict(zip(agents, (ROLLOUTS * steps / spent).tolist(), strict=True))


def run(network: Literal["auto", "centred", "impala"], device: str) -> Row:
    data = training_part(GAME, 0)[0]
    if network == "auto":
        model = after_stage_2(GAME, 0, device)[0]
    else:  # How well it plays has no bearing on its speed.
        model = after_stage_1(GAME, 0, device)[0]
        model.settings = replace(model.settings, network=network, policy_steps=20)
        model.learn_policy(data.split(0.05)[1], hold_out=False)
    return rates(model.learn_decoder(data.keep_labels(LABELS, seed=0), head="code"), device)


def report(rows: dict[str, Row]) -> str:
    def line(name: str, row: Row) -> list[str]:
        ours = (f"{row[key]:,.0f}, **{row[key] / row['plain']:.2f}**" for key in ("frozen", "unfrozen"))
        return [name, f"{row['plain']:,.0f}", *ours]

    headings = ["`network`", "`PPO`", "`LatentPPO`, frozen", "`LatentPPO`, unfrozen"]
    return table(headings, (line(name, row) for name, row in rows.items()))


if __name__ == "__main__":
    main("ppo_speed", {network: partial(run, network) for network in ("auto", "centred", "impala")}, report)
