"""How well do agents that learned from Procgen's pixels and 256 labels play levels that they never saw?

Every agent samples its actions, on the same 256 test levels. Times are seconds of one core.
"""

import time
from collections import defaultdict
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecNormalize

from benchmarks.harness import Job, Row, main
from benchmarks.procgen_data import CACHE, LABELS
from benchmarks.procgen_stages import Seconds, after_stage_1, after_stage_2, once, training_part
from benchmarks.procgen_tables import report
from benchmarks.scoring import baseline
from latent_actions import LAPO, Trajectories
from latent_actions.agents import LatentPPO, ProcgenVecEnv, evaluate, ground
from latent_actions.agents.actors import actor_of
from latent_actions.agents.methods.exploration import DISCRETE_STEPS
from latent_actions.agents.runs.finetuning import PROCGEN_COPIES, finetune
from latent_actions.agents.runs.settings import RunSettings
from latent_actions.agents.sb3.checkpoints import read_agent, save_agent
from latent_actions.agents.sb3.presets import PROCGEN_ROLLOUT, ppo_options, ppo_settings
from latent_actions.agents.wrappers.adapters import training_env
from latent_actions.envs import make_procgen
from latent_actions.envs.procgen.demonstrators import SCRIPTS
from latent_actions.envs.procgen.games import id_of
from latent_actions.envs.scripted import scripted_demonstrator

EPISODES, OWN_STEPS, ROLLOUT = 256, 50_000, PROCGEN_COPIES * PROCGEN_ROLLOUT
SEEDS = {"bigfish": 3}
PROBE_STEPS, PROBE_ROWS, PUBLISHED_BATCH = 3, 300, 128


def played(agent: Any, game: str) -> Row:
    return evaluate(agent, id_of(game), EPISODES, deterministic=False).summary()


def references(game: str, device: str) -> Row:
    with make_procgen(game) as env:
        return {"random": played("random", game), "demonstrator": played(scripted_demonstrator(env), game)}


def fine_tuned(model: LAPO, game: str, steps: int) -> LatentPPO:
    options = ppo_options(actor_of(model).config.network) | {"device": model.device, "seed": model.seed + steps}
    with closing(training_env(actor_of(model), id_of(game), {}, PROCGEN_COPIES)) as env:
        agent = LatentPPO.from_pretrained(model, env, **options)
        finetune(agent, steps, None, progress=False)
    return agent


def default_run(game: str, seed: int, device: str) -> tuple[LAPO, Any, Seconds]:
    """What `train --labels 256` learns: the decoded model, and the folder of the fine-tuned agent."""
    (model, seconds), data = after_stage_2(game, seed, device), training_part(game, seed)[0]
    decoded, agent = (CACHE / game / f"{stage}-{seed}" for stage in ("decoded", "agent"))
    labelled = data.keep_labels(LABELS, seed=seed)
    seconds["decoder"] = once(decoded, lambda path: model.learn_decoder(labelled, head="auto", videos=data).save(path))
    model = LAPO.load(decoded, device=device)
    seconds["finetune"] = once(
        agent, lambda path: save_agent(fine_tuned(model, game, RunSettings.finetune_steps), path)
    )
    return model, agent, seconds


def lapo(game: str, seed: int, device: str) -> Row:
    model, agent, seconds = default_run(game, seed, device)
    returns = {"decoded": played(model, game), "fine-tuned": played(read_agent(agent, None, device=device), game)}
    chosen = {"decoder": "features" if model.labeller else "code", "network": actor_of(model).config.network}
    return returns | chosen | {"stages": seconds}


def without_labels(game: str, device: str) -> Row:
    model, explored = after_stage_2(game, 0, device)[0], DISCRETE_STEPS
    ground(model, id_of(game), explored, head="auto", videos=training_part(game, 0)[0])
    agent = fine_tuned(model, game, (OWN_STEPS - explored) // ROLLOUT * ROLLOUT)
    return played(agent, game) | {"own_steps": explored + agent.num_timesteps}


def cloning(game: str, method: str, device: str) -> Row:
    """With the same network as ours, which takes the player's position from the same stage 1."""
    model, data = after_stage_1(game, 0, device)[0], training_part(game, 0)[0]
    return played(baseline(method, model, data, data if method == "bc-all" else data.keep_labels(LABELS)), game)


def from_scratch(game: str, device: str) -> Row:
    """Stable-Baselines3's own PPO and CNN with Procgen's settings, for as long as our whole run took."""
    allowed, usual = sum(default_run(game, 0, device)[2].values()), ppo_settings("procgen", PROCGEN_COPIES, False)
    names = ("n_steps", "batch_size", "n_epochs", "learning_rate", "gamma", "gae_lambda", "ent_coef")
    end = time.process_time() + allowed
    with closing(VecNormalize(ProcgenVecEnv(game, PROCGEN_COPIES), norm_obs=False, gamma=usual["gamma"])) as env:
        agent = PPO("CnnPolicy", env, seed=0, device=device, **{name: usual[name] for name in names})
        agent.policy.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        while time.process_time() < end:
            agent.learn(ROLLOUT, reset_num_timesteps=False)
    return played(agent, game) | {"allowed_seconds": allowed, "own_steps": agent.num_timesteps}


def published_networks(game: str, device: str) -> Row:
    """`preset="published"` and 256 labels, for as long as our whole run took, with no PPO.

    Stages 1 and 2 get half each. They take as many recordings as they can pass over twice, since merely reading the
    latent actions of them all would take longer than that.
    """
    allowed, data = sum(default_run(game, 0, device)[2].values()), training_part(game, 0)[0]
    ends = np.cumsum([len(episode) for episode in data.episodes])

    def learned(transitions: int, **settings: Any) -> LAPO:
        part = Trajectories(data.episodes[: np.searchsorted(ends, transitions) + 1], action_space=data.action_space)
        return LAPO(preset="published", device=device, **settings).learn(part, hold_out=False)

    times: dict[str, list[float]] = defaultdict(list)
    learned(
        PROBE_ROWS,
        action_steps=PROBE_STEPS,
        policy_steps=PROBE_STEPS,
        callback=lambda step: times[step.phase.split("/")[0]].append(time.process_time()),
    )
    first, second = (int(allowed / 2 / np.median(np.diff(times[stage]))) for stage in ("actions", "policy"))
    start = time.process_time()
    model = learned(max(first, second) * PUBLISHED_BATCH // 2, action_steps=first, policy_steps=second)
    model.learn_decoder(data.keep_labels(LABELS), head="code")
    spent = {"allowed_seconds": allowed, "training_seconds": time.process_time() - start, "steps": [first, second]}
    return played(model, game) | spent


if __name__ == "__main__":
    jobs: dict[str, Job] = {f"{game}/references": partial(references, game) for game in SCRIPTS}
    jobs |= {f"{g}/lapo/{seed}": partial(lapo, g, seed) for seed in range(3) for g in SCRIPTS if seed < SEEDS.get(g, 1)}
    jobs |= {f"{game}/bc-all": partial(cloning, game, "bc-all") for game in SCRIPTS}
    jobs |= {f"{game}/no-labels": partial(without_labels, game) for game in SCRIPTS}
    jobs |= {f"{game}/ppo": partial(from_scratch, game) for game in SCRIPTS}
    jobs |= {f"{game}/published": partial(published_networks, game) for game in SCRIPTS}
    jobs |= {f"{game}/{method}": partial(cloning, game, method) for method in ("bc", "idm") for game in SCRIPTS}
    main("procgen_agents", jobs, report, reports_parts=True)
