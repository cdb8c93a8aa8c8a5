"""A phase of training on disk: all that it takes to go on from a step as if nothing had happened."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from latent_actions.storage.resuming import restoring
from latent_actions.storage.weights import (
    CONFIG,
    load_module,
    load_optimizer,
    optimizer_tensors,
    prefixed,
    save_tensors,
    take_prefixed,
)

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Phase:
    """What changes during `steps` steps of training, together with torch's own random state."""

    module: nn.Module
    optimizer: torch.optim.Optimizer
    rng: np.random.Generator
    device: torch.device
    steps: int

    def save(self, folder: Path, done: int) -> None:
        save_tensors(folder, "checkpoint", FORMAT_VERSION, *self.state(done))

    def restore(self, folder: Path) -> int:
        """Take up what `folder` holds, if anything, and return how many steps are done."""
        if not (folder / CONFIG).exists():
            return 0
        with restoring(folder):
            return self.load_state(*load_module(folder, "checkpoint", FORMAT_VERSION))

    def state(self, done: int) -> tuple[dict[str, Any], dict[str, Tensor]]:
        tensors = prefixed("module", self.module.state_dict())
        if done < self.steps:
            tensors |= prefixed("optimizer", optimizer_tensors(self.optimizer))
            tensors |= prefixed("random", self.random_states())
        return {"done": done, "steps": self.steps, "batches": self.rng.bit_generator.state}, tensors

    def load_state(self, config: dict[str, Any], tensors: dict[str, Tensor]) -> int:
        """The inverse of `state`."""
        self.module.load_state_dict(take_prefixed("module", tensors))
        if config["done"] < self.steps:
            load_optimizer(self.optimizer, take_prefixed("optimizer", tensors))
            self.rng.bit_generator.state = config["batches"]
            self.set_random_states(take_prefixed("random", tensors))
        return int(config["done"])

    def random_states(self) -> dict[str, Tensor]:
        on_gpu = {"cuda": torch.cuda.get_rng_state(self.device)} if self.device.type == "cuda" else {}
        return {"cpu": torch.get_rng_state(), **on_gpu}

    def set_random_states(self, states: dict[str, Tensor]) -> None:
        torch.set_rng_state(states["cpu"])
        if self.device.type == "cuda" and "cuda" in states:
            torch.cuda.set_rng_state(states["cuda"], self.device)
