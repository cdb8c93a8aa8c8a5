"""Stored models that are too large to commit: their config and tensor shapes are, and the weights are drawn anew."""

import json
import zlib
from pathlib import Path

import numpy as np
import pytest
import torch

from latent_actions import LAPO, Trajectories
from latent_actions.lapo.model import learned_by
from latent_actions.storage.weights import save_tensors

STORED = Path(__file__).parent / "fixtures" / "format-1"
POSITIVE = ("running_var", "scale", "resolution", "axes")


def recordings():
    draw = np.random.RandomState(0)  # Unlike the newer generators, its streams are frozen.
    return Trajectories.from_episodes(
        draw.randint(256, size=(5, 9, 16, 20, 3)).astype(np.uint8), draw.randint(3, size=(5, 8))
    )


def restored(layout, folder):
    tensors = {name: torch.tensor(value) for name, value in layout["whole"].items()}
    for name, text in layout["drawn"].items():
        shape = [int(side) for side in text.split("x") if side]
        values = np.random.RandomState(zlib.crc32(name.encode())).uniform(-2, 2, shape) / np.prod(shape[1:]) ** 0.5
        tensors[name] = torch.tensor(0.5 + abs(values) / 4 if name.endswith(POSITIVE) else values).float()
        if name.endswith("running_var"):
            tensors[name.replace("running_var", "num_batches_tracked")] = torch.tensor(0)
    save_tensors(folder, "model", 1, layout["config"], tensors)
    return LAPO.load(folder, device="cpu")


@torch.no_grad()
def outputs(model):
    actions = learned_by(model).dynamics
    window = actions.windows(recordings())[np.arange(1, 3)]
    found = actions.infer(window)
    parts = found.features[:, :20], actions.error(window, found.latent), learned_by(model).actor(window[:, 1:2])
    return [float(f"{value:.5g}") for part in parts for value in part.flatten().tolist()]


@pytest.mark.parametrize("name", ["sprite", "player", "published"])
def test_the_model_computes_what_it_did(name, tmp_path):
    layout = json.loads((STORED / f"{name}-layout.json").read_text())
    assert outputs(restored(layout, tmp_path)) == pytest.approx(layout["outputs"], rel=5e-3, abs=5e-3)
