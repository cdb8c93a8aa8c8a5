"""Frames of Procgen for each second of processor time: labelled, cloned and acted on. Quality does not matter here."""

from contextlib import closing
from dataclasses import replace
from functools import partial

from benchmarks.harness import Job, Row
from benchmarks.manual import table
from benchmarks.speed.environments import COPIES, STEPS, seconds
from latent_actions import LAPO, Trajectories
from latent_actions.agents import ProcgenVecEnv
from latent_actions.envs import collect

GAME, FRAMES, BATCH = "starpilot", 4000, 64
FEW, MANY = 20, 220
"""Steps of cloning. The difference between the two leaves out the preparation."""
WORK = ("labelling", "cloning", "acting")


def rates(game: str, device: str) -> Row:
    data = collect(f"LatentActions/Procgen-{game}-v0", FRAMES)
    model = LAPO(device=device, dynamics="sprite", restarts=1, action_steps=FEW, policy_batch_size=BATCH)
    # Without the rewards, by which cloning would first look for a worse demonstrator.
    videos = Trajectories.from_episodes([episode.observations for episode in data.episodes])
    model.learn_actions(videos)

    def cloning(steps: int) -> float:
        model.settings = replace(model.settings, policy_steps=steps)
        return seconds(partial(model.learn_policy, videos))

    cloning(FEW)  # The first one also warms up.
    found = {"cloning": (MANY - FEW) * BATCH / (cloning(MANY) - cloning(FEW))}
    found["labelling"] = len(data) / seconds(partial(model.label, videos))
    model.learn_decoder(data.keep_labels(256), head="code")
    with closing(ProcgenVecEnv(game, COPIES)) as env:
        return found | {"acting": COPIES * STEPS / seconds(partial(_play, model, env))}


def _play(model: LAPO, env: ProcgenVecEnv) -> None:
    observations, ended = env.reset(), None
    for _ in range(STEPS):
        observations, _, ended, _ = env.step(model.predict(observations, episode_start=ended)[0])


def tables(rows: dict[str, Row]) -> dict[str, str]:
    return {"frames a second": table(["game", *WORK], [[GAME, *(f"{rows[GAME][work]:,.0f}" for work in WORK)]])}


JOBS: dict[str, Job] = {GAME: partial(rates, GAME)}
