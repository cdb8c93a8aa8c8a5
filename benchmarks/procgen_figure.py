"""Draws docs/images/procgen-codes.png from the models that `benchmarks.procgen_actions` has cached."""

from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure

from benchmarks.procgen_data import model_path, recordings
from latent_actions import LAPO
from latent_actions.lapo.dynamics.sprite.clips import CURRENT, Clips
from latent_actions.lapo.dynamics.sprite.locator import LAYER, SEEN
from latent_actions.lapo.dynamics.sprite.pixels import crop, paste

GAMES = ("bigfish", "maze", "dodgeball", "jumper")
CODES, ZOOM = 9, 21
OUT = Path(__file__).parents[1] / "docs" / "images" / "procgen-codes.png"


@torch.no_grad()
def draw(game: str, axes: np.ndarray) -> None:
    model = LAPO.load(model_path(game, 0), device="cpu").dynamics
    networks, frames = model.networks, model.windows(recordings(game, test=True))
    window = frames[frames.sample(1, np.random.default_rng(0))]
    frame, centre = window[:, CURRENT], networks.track(Clips.of(window)).positions[0, :, CURRENT].round().long()
    layer = networks.player(crop(frame, centre, SEEN))[1].exp().view(1, 1, LAYER, LAYER)
    layer = paste(torch.zeros_like(frame[:, :1]), centre, (layer / layer.max()).sqrt())
    count = min(CODES, int(networks.codes.count))
    past = window[:, : model.history]
    changes = model.step(past, torch.eye(model.latent_size)[None, :count])[0]
    predicted = crop(
        model.units.future(past.expand(count, -1, -1, -1, -1), changes)[:, 0], centre.expand(count, 2), ZOOM
    )
    pictures = [frame[0], window[0, -1], (frame * (0.15 + 0.85 * layer))[0], *predicted]
    titles = [game, "next frame", "the layer", *(f"code {code}" for code in range(count))]
    for axis, picture, title in zip(axes, pictures, titles, strict=False):
        axis.imshow(picture.clamp(0, 1).permute(1, 2, 0), interpolation="nearest")
        axis.set_title(title, fontsize=9, pad=3)
    for axis, (down, right) in zip(axes[3:], networks.codes.pushes[:count].tolist(), strict=False):
        axis.axhline(ZOOM // 2, color="white", linewidth=0.4, alpha=0.6)
        axis.axvline(ZOOM // 2, color="white", linewidth=0.4, alpha=0.6)
        axis.set_title(f"{axis.get_title()}: {right:+.1f}, {-down:+.1f}".replace("-0.0", "+0.0"), fontsize=8, pad=3)


if __name__ == "__main__":
    figure = Figure(figsize=(1.25 * (3 + CODES), 1.45 * len(GAMES)), layout="constrained")
    for name, row in zip(GAMES, figure.subplots(len(GAMES), 3 + CODES), strict=True):
        for each in row:
            each.set_axis_off()
        draw(name, row)
    OUT.parent.mkdir(exist_ok=True)
    figure.savefig(OUT, dpi=90)
