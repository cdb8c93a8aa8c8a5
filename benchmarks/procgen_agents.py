"""How well do agents that learned from Procgen's pixels and 256 labels play levels that they never saw?

Every agent samples its actions, on the same 256 test levels. Times are seconds of one core.
"""

import time
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecNormalize

from benchmarks.harness import Job, Row, main, table
from benchmarks.procgen_data import CACHE, LABELS
from benchmarks.procgen_stages import Seconds, after_stage_1, after_stage_2, once, training_part
from benchmarks.scoring import baseline
from latent_actions import LAPO
from latent_actions.agents import LatentPPO, ProcgenVecEnv, evaluate, ground
from latent_actions.agents.actors import actor_of
from latent_actions.agents.evaluation.returns import normalised
from latent_actions.agents.evaluation.scorecard import interquartile_mean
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
CURVE_GAME, CURVE_STEPS = "starpilot", (120_000, 240_000)
BASELINES = {
    "bc": "behaviour cloning, 256 labels",
    "idm": "IDM, 256 labels",
    "bc-all": "behaviour cloning, all labels",
    "ppo": "PPO",
}


def played(agent: Any, game: str) -> Row:
    return evaluate(agent, id_of(game), EPISODES, deterministic=False).summary()


def references(game: str, device: str) -> Row:
    with make_procgen(game) as env:
        return {"random": played("random", game), "demonstrator": played(scripted_demonstrator(env), game)}


def fine_tuned(model: LAPO, game: str, steps: int, start: Any = None) -> LatentPPO:
    options = ppo_options(actor_of(model).config.network) | {"device": model.device, "seed": model.seed + steps}
    with closing(training_env(actor_of(model), id_of(game), {}, PROCGEN_COPIES)) as env:
        agent = read_agent(start, env, **options) if start else LatentPPO.from_pretrained(model, env, **options)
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


def curve(game: str, device: str) -> Row:
    model, start, _ = default_run(game, 0, device)
    points = []
    for steps in CURVE_STEPS:
        agent, start = fine_tuned(model, game, steps, start), CACHE / game / "curve"
        save_agent(agent, start)
        points.append(played(agent, game) | {"steps": agent.num_timesteps})
    return {"points": points}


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


def report(rows: dict[str, Row]) -> str:
    games = [game for game in SCRIPTS if f"{game}/references" in rows and f"{game}/lapo/0" in rows]

    def scaled(game: str, result: Row) -> float:
        return normalised(result["mean"], *(rows[f"{game}/references"][n]["mean"] for n in ("random", "demonstrator")))

    def cell(game: str, result: Row | None) -> str:
        if result is None:
            return "not run"
        share = round(scaled(game, result), 2) + 0.0  # No "-0.00".
        return f"{result['mean']:.1f} ± {result['interval'][1] - result['mean']:.1f} ({share:.2f})"

    def results(game: str, column: str) -> list[Row]:
        if column in ("decoded", "fine-tuned"):
            return [rows[key][column] for key in rows if key.startswith(f"{game}/lapo/")]
        return [rows[key] for key in rows if key == f"{game}/{column}"]

    def overall(column: str) -> str:
        scores = [[scaled(game, result) for result in results(game, column)] for game in games]
        return f"{interquartile_mean(scores)[0]:.2f}" if scores and all(scores) else "–"

    columns = {"decoded": "decoded", "fine-tuned": "fine-tuned", "no-labels": "no labels"} | BASELINES
    lines, costs = [], []
    for game in games:
        for seed, run in enumerate(rows[key] for key in rows if key.startswith(f"{game}/lapo/")):
            beside = [cell(game, rows.get(f"{game}/{name}")) if not seed else "" for name in list(columns)[2:]]
            lines.append([f"seed {seed}" if seed else game, *(cell(game, run[n]) for n in list(columns)[:2]), *beside])
        ends, run, ppo = rows[f"{game}/references"], rows[f"{game}/lapo/0"], rows.get(f"{game}/ppo")
        seconds = [*run["stages"].values(), sum(run["stages"].values())]
        costs.append(
            [
                game,
                *(f"{ends[name]['mean']:.1f}" for name in ("random", "demonstrator")),
                f"{run['fine-tuned']['score']:.2f}",
                run["decoder"],
                *(f"{value:.0f}" for value in seconds),
                f"{ppo['allowed_seconds']:.0f}, {ppo['own_steps']:,}" if ppo else "not run",
            ]
        )
    stages = ["recording", "stage 1", "stage 2", "stage 3", "PPO", "seconds in all"]
    parts = [
        table(["game", *columns.values()], [*lines, ["interquartile mean", *map(overall, columns)]]),
        table(["game", "random", "demonstrator", "score", "decoder", *stages, "from scratch: seconds, steps"], costs),
    ]
    if CURVE_GAME in games and f"{CURVE_GAME}/curve" in rows:
        run, later = rows[f"{CURVE_GAME}/lapo/0"], rows[f"{CURVE_GAME}/curve"]["points"]
        first = int(np.ceil(RunSettings.finetune_steps / ROLLOUT)) * ROLLOUT
        points = {0: run["decoded"], first: run["fine-tuned"]} | {point["steps"]: point for point in later}
        returns = [cell(CURVE_GAME, point) for point in points.values()]
        parts.append(table(["steps", *(f"{steps:,}" for steps in points)], [[CURVE_GAME, *returns]]))
    return "\n\n".join(parts)


if __name__ == "__main__":
    jobs: dict[str, Job] = {f"{game}/references": partial(references, game) for game in SCRIPTS}
    jobs |= {f"{g}/lapo/{seed}": partial(lapo, g, seed) for seed in range(3) for g in SCRIPTS if seed < SEEDS.get(g, 1)}
    jobs |= {f"{game}/bc-all": partial(cloning, game, "bc-all") for game in SCRIPTS}
    jobs |= {f"{game}/no-labels": partial(without_labels, game) for game in SCRIPTS}
    jobs |= {f"{game}/ppo": partial(from_scratch, game) for game in SCRIPTS}
    jobs |= {f"{game}/{method}": partial(cloning, game, method) for method in ("bc", "idm") for game in SCRIPTS}
    main("procgen_agents", jobs | {f"{CURVE_GAME}/curve": partial(curve, CURVE_GAME)}, report, reports_parts=True)
