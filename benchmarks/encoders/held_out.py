"""Does an encoder help an agent in environments that it was not trained in? The Procgen job needs `[procgen]`."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.harness import Job, Row
from benchmarks.manual import table
from latent_actions import EBVAE
from latent_actions.agents import evaluate, load_agent, train
from latent_actions.envs import collect
from latent_actions.envs.procgen.levels import on_test_levels

STEPS, POLICY_STEPS, EPISODES = 10_000, 400, 50
FORAGE, FRUITBOT = "LatentActions/Forage-v0", "LatentActions/Procgen-fruitbot-v0"


def run(env: str, recording: dict[str, Any], learning: dict[str, Any], held_out: dict[str, Any], device: str) -> Row:
    """Behaviour cloning on every true action of one recording, from its frames and from their codes."""
    data = collect(env, STEPS, **recording)
    results = {"random play": evaluate("random", env, EPISODES, env_kwargs=held_out)}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        data.save(folder / "data")
        EBVAE(device=device, restarts=1, **learning).learn(data.without_actions()).save(folder / "encoder")
        for title, encoder in (("on frames", None), ("on codes", folder / "encoder")):
            settings = {"method": "bc-all", "policy_steps": POLICY_STEPS, "encoder": encoder, "until": "decoder"}
            train(out=folder / title, data=folder / "data", device=device, **settings)
            agent = load_agent(folder / title, device=device)
            results[title] = evaluate(agent, env, EPISODES, deterministic=False, env_kwargs=held_out)
    return {title: [result.mean, *result.interval] for title, result in results.items()}


def tables(rows: dict[str, Row]) -> dict[str, str]:
    columns = ["random play", "on frames", "on codes"]
    lines = ([name, *("{:.1f} ({:.1f} to {:.1f})".format(*row[c]) for c in columns)] for name, row in rows.items())
    return {"held-out": table(["held out", *columns], lines)}


JOBS: dict[str, Job] = {
    "Forage, a seventh environment": partial(
        run, FORAGE, {"environments": range(6)}, {"steps": 300}, {"environment": 6}
    ),
    "Procgen fruitbot, unseen levels": partial(
        run,
        FRUITBOT,
        {"env_kwargs": {"num_levels": 16}},
        {"environments_from": "level", "latent_dim": 8, "family": "tilted", "steps": 300},
        on_test_levels({}),
    ),
}
