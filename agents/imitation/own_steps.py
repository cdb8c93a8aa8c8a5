"""The agent's latest transitions, described as the recorded ones are."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.vec_env import VecEnv
from torch import Tensor

from latent_actions.agents.imitation.recorded import Recorded

MOST_STEPS, MOST_VALUES = 300_000, 2**25
RECENT = 0.3
"""The share of the kept steps that counts as recent."""


def outcomes(
    read: Callable[[Any], Tensor], states: Tensor, dones: np.ndarray, infos: Sequence[dict[str, Any]]
) -> Tensor:
    """The `states` that a step led to. A `VecEnv` has already reset a copy that is done."""
    if not len(finished := np.flatnonzero(dones)):
        return states
    last = [infos[copy]["terminal_observation"] for copy in finished.tolist()]
    batch = {key: np.stack([one[key] for one in last]) for key in last[0]} if isinstance(last[0], dict) else None
    return states.index_put((torch.as_tensor(finished, device=states.device),), read(batch or np.stack(last)))


def terminated(dones: np.ndarray, infos: Sequence[dict[str, Any]]) -> np.ndarray:
    return dones & ~np.array([info.get("TimeLimit.truncated", False) for info in infos], bool)


class OwnSteps:
    """A ring of (steps, copies, ...) tensors: the `transitions`, and `width` numbers `beside` each.

    Attributes:
        count: How many steps each copy has taken. Step `t` is in row `t % len(transitions)`.
    """

    def __init__(self, recorded: Recorded, env: VecEnv, width: int) -> None:
        self.recorded, self._read, self.count = recorded, recorded.reader(env.observation_space), 0
        size = recorded.transitions.shape[1]
        shape = (max(1, min(MOST_STEPS, MOST_VALUES // size) // env.num_envs), env.num_envs)
        self.transitions, self.beside = (recorded.transitions.new_empty(*shape, n) for n in (size, width))

    @property
    def held(self) -> int:
        return min(self.count, len(self.transitions))

    def start_from(self, observations: Any) -> None:
        self._states = self._read(observations)

    def add(self, observations: Any, dones: np.ndarray, infos: Sequence[dict[str, Any]], beside: Tensor) -> None:
        before, self._states = self._states, self._read(observations)
        row = self.count % len(self.transitions)
        self.transitions[row] = self.recorded.described(before, outcomes(self._read, self._states, dones, infos))
        self.beside[row] = beside
        self.count += 1

    def latest(self, share: float) -> Tensor:
        """That `share` of the kept steps, as indices into the ring's flattened first two axes."""
        steps, copies = self.transitions.shape[:2]
        numbers = torch.arange((self.count - max(1, int(share * self.held))) * copies, self.count * copies)
        return (numbers % (steps * copies)).to(self.transitions.device)
