"""Draws docs/images/procgen-agents.png from the results and the cached agents of `benchmarks.procgen_agents`."""

import json
from pathlib import Path

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.harness import RESULTS, Row
from benchmarks.procgen_data import CACHE
from latent_actions.agents.evaluation.returns import normalised
from latent_actions.agents.sb3.checkpoints import read_agent
from latent_actions.envs import make_procgen
from latent_actions.envs.procgen.levels import on_test_levels

GAMES = ("miner", "coinrun", "maze", "fruitbot", "bigfish", "starpilot")
BARS = {
    "lapo/0": ("LAPO, 256 labels, fine-tuned", "#1769aa"),
    "bc-all": ("behaviour cloning, all labels", "#b8bec6"),
    "bc": ("behaviour cloning, 256 labels", "#b8bec6"),
    "ppo": ("PPO from scratch", "#b8bec6"),
}
CAPTION = "Normalised return on unseen levels, with 95% intervals: 0 is random play, and 1 the demonstrator"
SHOWN_STEP = 60
OUT = Path(__file__).parents[1] / "docs" / "images" / "procgen-agents.png"


def frame_of(game: str) -> np.ndarray:
    """Some way into the agent's first test level, or halfway if that ends sooner."""
    agent = read_agent(CACHE / game / "agent-0", None, device="cpu")
    torch.manual_seed(0)
    with make_procgen(game, **on_test_levels({})) as env:
        frames, over = [env.reset(seed=0)[0]], False
        while not over and len(frames) <= 2 * SHOWN_STEP:
            frame, _, terminated, truncated, _ = env.step(int(agent.predict(frames[-1])[0]))
            frames.append(frame)
            over = terminated or truncated
    return frames[len(frames) // 2]


def draw_returns(axis: Axes, game: str, rows: dict[str, Row]) -> None:
    ends = [rows[f"{game}/references"][name]["mean"] for name in ("random", "demonstrator")]
    for place, (job, (_, colour)) in enumerate(BARS.items()):
        result = rows[f"{game}/{job}"].get("fine-tuned", rows[f"{game}/{job}"])
        mean, high = (normalised(value, *ends) for value in (result["mean"], result["interval"][1]))
        axis.barh(place, mean, 0.7, xerr=high - mean, color=colour, error_kw={"linewidth": 0.8})
    axis.set_yticks(range(len(BARS)), [label for label, _ in BARS.values()])
    axis.set_xticks([0, 1], ["0", "1"])
    axis.set(xlim=(-0.42, 1.12), ylim=(len(BARS) - 0.5, -0.5))
    axis.grid(axis="x", color="#666", linewidth=0.6)
    axis.tick_params(length=0, labelsize=9, labelleft=game == GAMES[0])
    axis.spines[:].set_visible(False)


if __name__ == "__main__":
    results = json.loads((RESULTS / "procgen_agents.json").read_text())
    figure = Figure(figsize=(11, 2.95), layout="constrained")
    for name, (above, below) in zip(GAMES, figure.subplots(2, len(GAMES), height_ratios=(3, 2)).T, strict=True):
        above.imshow(frame_of(name), interpolation="nearest")
        above.set_title(name, fontsize=10, pad=3)
        above.set_axis_off()
        draw_returns(below, name, results)
    figure.supxlabel(CAPTION, fontsize=9)
    figure.savefig(OUT, dpi=100)
