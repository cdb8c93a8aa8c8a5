"""The Atari agents of baby-a3c: four convolutions and a GRU, on the playing field at 80×80."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.nn import functional

from latent_actions.envs.demonstrators import Infos

CHANNELS, MEMORY = 32, 256


class Agent(nn.Module):
    """Its `preferences` are the probabilities of an environment's keys.

    Args:
        merged: For each of the agent's own actions, the environment's action that has the same effect.
    """

    def __init__(self, weights: Path, merged: Sequence[int]) -> None:
        super().__init__()
        for layer, inputs in enumerate((1, CHANNELS, CHANNELS, CHANNELS), 1):
            self.add_module(f"conv{layer}", nn.Conv2d(inputs, CHANNELS, 3, 2, 1))
        self.gru = nn.GRUCell(CHANNELS * 5 * 5, MEMORY)
        self.actor_linear, self.critic_linear = nn.Linear(MEMORY, len(merged)), nn.Linear(MEMORY, 1)
        self.load_state_dict(torch.load(weights, weights_only=True))
        self.merging = functional.one_hot(torch.tensor(merged)).float()
        self.memories: WeakKeyDictionary[Any, torch.Tensor] = WeakKeyDictionary()

    @torch.inference_mode()
    def preferences(self, observations: Sequence[Any], infos: Infos) -> np.ndarray:
        games = [info["game"] for info in infos]
        features = torch.from_numpy(np.stack([_field(game.screen()) for game in games]))[:, None] / 255
        for layer in range(1, 5):
            features = functional.elu(self.get_submodule(f"conv{layer}")(features))
        before = torch.stack([self.memories.get(game, torch.zeros(MEMORY)) for game in games])
        memories = self.gru(features.flatten(1), before)
        self.memories.update(zip(games, memories, strict=True))
        return (self.actor_linear(memories).softmax(1) @ self.merging).numpy()


def _field(screen: np.ndarray) -> np.ndarray:
    """The agents were trained behind SciPy's `imresize`, which stretched each picture to the full range of greys."""
    field = screen[35:195]
    grey = field[..., 0].astype(np.float32) + field[..., 1] + field[..., 2]
    grey -= grey.min()
    stretched = (grey * (255 / max(grey.max(), 1)) + 0.5).astype(np.uint8)
    return np.asarray(Image.fromarray(stretched).resize((80, 80), Image.Resampling.BILINEAR))
