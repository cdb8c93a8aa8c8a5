"""The returns of other people's PPO agents on Procgen's easy test levels, as `--policy` loads them."""

from functools import partial
from pathlib import Path

from benchmarks.harness import Row, main, table
from benchmarks.outside_tasks.published import folder
from latent_actions.agents import evaluate, load_agent

EPISODES = 64
AGENTS = {
    "starpilot": ("DISOUT_PROCGEN", "logs/og (training)/starpilot/baseline/seed_1194_*/model_25001984.pth"),
    "coinrun": ("DISOUT_PROCGEN", "logs/og (training)/coinrun/baseline/seed_1477_*/model_25001984.pth"),
    "fruitbot": ("ADVERSARIAL_PATCH", "Adv-PPO/trained_models/FruitBot_ppo.pt"),
}


def path_of(game: str) -> Path:
    variable, pattern = AGENTS[game]
    (path,) = folder(variable).glob(pattern)
    return path


def run(game: str, device: str) -> Row:
    agent = load_agent(path_of(game), device=device)
    played = evaluate(agent, f"LatentActions/Procgen-{game}-v0", EPISODES, deterministic=False)
    return {"mean": played.mean, "interval": played.interval}


def report(rows: dict[str, Row]) -> str:
    lines = ([game, f"{row['mean']:.1f}", "{:.1f} to {:.1f}".format(*row["interval"])] for game, row in rows.items())
    return table(["published agent", "return", "95% interval"], lines)


if __name__ == "__main__":
    main("procgen_published", {game: partial(run, game) for game in AGENTS}, report)
