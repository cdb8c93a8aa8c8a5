"""A reward for moving as the recordings do, after GAIfO (Torabi et al., 2018)."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, unwrap_vec_wrapper
from torch import Tensor, nn
from torch.nn import functional as F

from latent_actions.agents.actors import actor_of
from latent_actions.agents.imitation.own_steps import RECENT, OwnSteps, terminated
from latent_actions.agents.imitation.recorded import Recorded
from latent_actions.agents.wrappers.adapters import refuse_normalised_observations, wrap_env
from latent_actions.data import Trajectories
from latent_actions.errors import InputError

GAMMA = 0.98
WIDTH, BATCH, LEARNING_RATE = 64, 128, 1e-3
STEPS_AN_UPDATE, UPDATES_AT_ONCE = 8, 16
ENDING_WEIGHT = 10.0
"""The discriminator sees an ending as often as this many steps."""
REFRESH_EVERY = 512


class ImitationReward(VecEnvWrapper):
    """Rewards each step by D, from 0 to 1: a discriminator's belief that it is recorded and not the agent's own.

    D sees the state and its change, and goes on learning against the agent's recent steps. An episode that terminates
    is taken to rest in its last state for ever, and D judges that too. So an ending is worth γ · D / (1 - γ): much if
    the recordings end so, and nothing otherwise (Kostrikov et al., 2019).

    An off-policy algorithm also needs the callback `RefreshRewards`, which agents from `LatentPolicy.into` have.

    Args:
        recordings: Their actions and rewards are not used.
        model: A decoded `LAPO` or a run folder, whose features images are compared by.
        gamma: The algorithm's discount.
        weight: What D is multiplied by.
        add_to_reward: Keep the environment's own reward, and add to it. It is always in `info["original_reward"]`.
    """

    def __init__(
        self,
        venv: VecEnv,
        recordings: Trajectories | Recorded,
        *,
        model: Any = None,
        gamma: float = GAMMA,
        weight: float = 1.0,
        add_to_reward: bool = False,
        seed: int = 0,
    ) -> None:
        if not isinstance(venv, VecEnv):
            raise InputError(f"ImitationReward wraps a VecEnv, not a {type(venv).__name__}; use make_vec_env.")
        if not 0 <= gamma < 1:
            raise InputError(f"gamma is {gamma}; an ending's worth needs one from 0 to less than 1.")
        refuse_normalised_observations(venv)
        super().__init__(venv if model is None else wrap_env(model, venv))
        if isinstance(recordings, Trajectories):
            recordings = Recorded(recordings, None if model is None else actor_of(model))
        self.recorded, self.gamma, self.weight, self.add_to_reward = recordings, gamma, weight, add_to_reward
        self._steps, self._paused, self._updates = OwnSteps(recordings, self.venv, 2), False, 0
        self._recordings_end = bool(recordings.endings.any())
        self._generator = torch.Generator(recordings.device).manual_seed(seed)
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(seed)
            size = recordings.transitions.shape[1] + 1
            layers = nn.Sequential(nn.Linear(size, WIDTH), nn.ReLU(), nn.Linear(WIDTH, 1))
        self.discriminator = layers.to(recordings.device)
        self._optimizer = torch.optim.AdamW(self.discriminator.parameters(), LEARNING_RATE, fused=True)
        self.replayed: dict[int, np.ndarray] = {}
        """For each replay buffer that `RefreshRewards` serves, the number of the step in each of its rows."""

    @property
    def steps(self) -> int:
        """How many each copy has taken."""
        return self._steps.count

    def reset(self) -> Any:
        self._steps.start_from(observations := self.venv.reset())
        return observations

    def step_wait(self) -> Any:
        observations, rewards, dones, infos = self.venv.step_wait()
        if self._paused:
            return observations, rewards, dones, infos
        for info, reward in zip(infos, rewards, strict=True):
            info["original_reward"] = float(reward)
        beside = np.stack([terminated(dones, infos), rewards], 1).astype(np.float32)
        self._steps.add(observations, dones, infos, torch.from_numpy(beside))
        while self._updates + UPDATES_AT_ONCE <= self.steps * self.num_envs // STEPS_AN_UPDATE:
            self._learn()
        return observations, self.rewards(np.array([self.steps - 1]))[1][0], dones, infos

    @torch.no_grad()
    def rewards(self, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which of these steps are still kept, and the (kept, copies) rewards that they would get now."""
        kept = steps >= self.steps - self._steps.held
        rows = steps[kept] % len(self._steps.transitions)
        transitions, (ended, own) = self._steps.transitions[rows], self._steps.beside[rows].unbind(-1)
        rewards, ended = self.discriminator(F.pad(transitions, (0, 1)))[..., 0].sigmoid(), ended > 0
        if self._recordings_end and ended.any():
            resting = self.discriminator(_at_rest(transitions[ended]))[:, 0].sigmoid()
            rewards[ended] += self.gamma / (1 - self.gamma) * resting
        return kept, (self.weight * rewards + (own if self.add_to_reward else 0)).cpu().numpy()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """For the time being the environment has its own reward, and nothing is learned. Reset it afterwards."""
        self._paused = True
        try:
            yield
        finally:
            self._paused = False

    @torch.enable_grad()
    def _learn(self) -> None:
        """Mixup between recorded and own examples keeps the reward smooth (Zhang et al., 2018)."""
        own, recent = self._steps, self._steps.latest(RECENT)
        recorded = self._examples(self.recorded.transitions, self.recorded.ended.nonzero()[:, 0], None)
        taken = self._examples(own.transitions.flatten(0, 1), recent[own.beside.flatten(0, 1)[recent, 0] > 0], recent)
        shares = torch.rand(len(taken), 1, generator=self._generator, device=taken.device)
        for mixed, share in zip(taken.lerp(recorded, shares).split(BATCH), shares.split(BATCH), strict=True):
            self._optimizer.zero_grad()
            F.binary_cross_entropy_with_logits(self.discriminator(mixed), share).backward()
            self._optimizer.step()
        self._updates += UPDATES_AT_ONCE

    def _examples(self, transitions: Tensor, endings: Tensor, rows: Tensor | None) -> Tensor:
        """Draws from these `rows`, by default all, and from the `endings` among them."""
        count, available = UPDATES_AT_ONCE * BATCH, len(transitions if rows is None else rows)
        draws = torch.rand(2, count, generator=self._generator, device=transitions.device)
        chosen = (draws[0] * available).long().clamp(max=available - 1)
        examples = F.pad(transitions[chosen if rows is None else rows[chosen]], (0, 1))
        resting = draws[1] * (available + ENDING_WEIGHT * len(endings)) > available
        if self._recordings_end and len(endings):
            examples[resting] = _at_rest(transitions[endings[chosen[resting] % len(endings)]])
        return examples


def _at_rest(transitions: Tensor) -> Tensor:
    """Their last states with no change, and a flag that says so."""
    states = transitions.chunk(2, 1)[0]
    return torch.cat([states, torch.zeros_like(states), torch.ones_like(states[:, :1])], 1)


def imitation_in(env: Any) -> ImitationReward | None:
    found = unwrap_vec_wrapper(env, ImitationReward) if isinstance(env, VecEnv) else None
    return found if isinstance(found, ImitationReward) else None


class RefreshRewards(BaseCallback):
    """Keeps the rewards in an off-policy algorithm's replay buffer up to date with its `ImitationReward`."""

    def _on_training_start(self) -> None:
        if (reward := imitation_in(self.training_env)) is None:
            raise InputError("RefreshRewards found no ImitationReward around the environment; wrap it in one.")
        self._reward, self._buffer = reward, getattr(self.model, "replay_buffer", None)
        if self._buffer is not None:
            self._numbers = reward.replayed.setdefault(id(self._buffer), np.full(self._buffer.buffer_size, -1))

    def _on_step(self) -> bool:
        if self._buffer is not None:
            if self.n_calls % max(1, REFRESH_EVERY // self._reward.num_envs) == 0:
                kept, rewards = self._reward.rewards(self._numbers)
                self._buffer.rewards[kept] = rewards
            self._numbers[self._buffer.pos] = self._reward.steps - 1  # The step is about to be stored there.
        return True
