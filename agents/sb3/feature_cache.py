"""Updating on what the fixed part of a backbone gave while acting, so that it runs once for each step."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.buffers import RolloutBuffer
from torch import Tensor

from latent_actions.agents.sb3.policy import LatentPolicy, Recalled
from latent_actions.training import in_batches

BATCH = 64


class FeatureCache:
    """One rollout. Its step `t` of copy `c` is the row `t * n_envs + c`."""

    def __init__(self, policy: LatentPolicy, buffer: RolloutBuffer) -> None:
        self.policy, self.buffer = policy, buffer
        self._trunk = trunk = policy.actor.policy.trunk
        self._fixed = trunk.frozen_part if any(parameter.requires_grad for parameter in trunk.parameters()) else trunk
        self._noted: Tensor | None = None

    @classmethod
    def of(cls, policy: LatentPolicy, buffer: RolloutBuffer) -> "FeatureCache | None":
        """None where the trunk costs too little for this to pay."""
        costly = policy.actor.policy.trunk.caches_features
        return cls(policy, buffer) if costly and isinstance(policy.observation_space, spaces.Box) else None

    @property
    def features(self) -> Tensor | None:
        """(rows, F), if the trunk is frozen."""
        return self._noted if self._fixed is self._trunk else None

    @contextmanager
    def noting(self) -> Iterator[None]:
        """While the rollout is collected."""
        if self._fixed is None:
            yield
            return
        # Values and callbacks run the trunk too, but only a step calls the policy itself.
        latest: dict[str, Tensor] = {}
        steps: list[Tensor] = []
        with (
            self._fixed.register_forward_hook(lambda module, inputs, output: latest.update(output=output)),
            self.policy.register_forward_hook(lambda *_: steps.append(latest["output"])),
        ):
            yield
        if len(steps) == self.buffer.buffer_size:
            self._noted = torch.cat(steps)

    @contextmanager
    def recalling(self) -> Iterator[RolloutBuffer]:
        """A buffer of the same rollout whose observations are row numbers, which the policy meanwhile takes."""
        numbered, shape = copy.copy(self.buffer), (self.buffer.buffer_size, self.buffer.n_envs, 1)
        numbered.observations = np.arange(np.prod(shape)).reshape(shape)
        self.policy.recall = self._recall
        try:
            yield numbered
        finally:
            self.policy.recall = None

    def once(self, fixed: Callable[[Recalled], Tensor]) -> Callable[[Recalled], Tensor]:
        """`fixed`, run once for each row and not in every epoch. After a frozen trunk there is nothing to save."""
        if self.features is not None:
            return fixed
        rows = np.arange(self.buffer.buffer_size * self.buffer.n_envs)
        outputs = in_batches(lambda batch: fixed(self._recall(self.buffer.to_torch(batch))), rows, BATCH)
        return lambda batch: outputs[batch.rows]

    def _recall(self, numbers: Tensor) -> Recalled:
        rows = numbers.flatten()
        if self.features is not None:
            return Recalled(rows, features=self.features[rows])
        stored = self.buffer.observations[np.divmod(rows.cpu().numpy(), self.buffer.n_envs)]
        frames = self.policy.frames(self.buffer.to_torch(stored, copy=False))
        return Recalled(rows, frames, frozen=None if self._noted is None else self._noted[rows])
