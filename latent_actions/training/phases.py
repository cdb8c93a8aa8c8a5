"""A phase of training on disk: all that it takes to go on from a step as if nothing had happened."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import nn

from latent_actions.resuming import restoring
from latent_actions.weights import (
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
        tensors = prefixed("module", self.module.state_dict())
        if done < self.steps:
            tensors |= prefixed("optimizer", optimizer_tensors(self.optimizer))
            tensors["random/cpu"] = torch.get_rng_state()
            if self.device.type == "cuda":
                tensors["random/cuda"] = torch.cuda.get_rng_state(self.device)
        config = {"done": done, "steps": self.steps, "batches": self.rng.bit_generator.state}
        save_tensors(folder, "checkpoint", FORMAT_VERSION, config, tensors)

    def restore(self, folder: Path) -> int:
        """Take up what `folder` holds, if anything, and return how many steps are done."""
        if not (folder / CONFIG).exists():
            return 0
        with restoring(folder):
            config, tensors = load_module(folder, "checkpoint", FORMAT_VERSION)
            self.module.load_state_dict(take_prefixed("module", tensors))
            if config["done"] < self.steps:
                load_optimizer(self.optimizer, take_prefixed("optimizer", tensors))
                self.rng.bit_generator.state = config["batches"]
                torch.set_rng_state(tensors["random/cpu"])
                if self.device.type == "cuda" and "random/cuda" in tensors:
                    torch.cuda.set_rng_state(tensors["random/cuda"], self.device)
            return int(config["done"])
