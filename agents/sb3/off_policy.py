"""Starting any off-policy algorithm from a decoded policy, without losing that."""

import warnings
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.buffers import NStepReplayBuffer, ReplayBuffer
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.save_util import recursive_getattr
from stable_baselines3.common.utils import obs_as_tensor

from latent_actions.agents.imitation.own_steps import RECENT
from latent_actions.agents.sb3.frozen_clone import FrozenClonePolicy
from latent_actions.agents.sb3.q_policy import QPolicy
from latent_actions.agents.sb3.warm_start import WarmStart
from latent_actions.storage.weights import load_optimizer, optimizer_tensors, prefixed, take_prefixed
from latent_actions.training.divergence import diverged, is_sound

SCALING_STEPS, SPREAD_RATE = 4096, 0.1
FEW_RECORDED, HANDOVER_UPDATES = 20_000, 512
"""A clone of so few transitions, by labels that are about to change, is wrong between them in ways that no residual
undoes. It hands over to the networks beside it, within so many updates."""
RANDOM_SHARE = 0.05
"""Of the parts of actions, while the recordings are relabelled. Some copies get twice that, and some hardly any."""
OWN_SHARE = 0.15
"""Of the states that set the scale of the inputs. The others are recorded, as the agent is headed there."""


class RecentReplayBuffer(NStepReplayBuffer):
    """Half of each batch is recent, since a policy that improves soon leaves its earlier states behind."""

    def sample(self, batch_size: int, env: Any = None) -> Any:
        spans = self.size() * np.where(np.arange(batch_size) % 2, RECENT, 1)
        ages = (np.random.rand(batch_size) * spans).astype(int)  # noqa: NPY002
        return self._get_samples((self.pos - 1 - ages) % self.buffer_size, env)


class OffPolicyWarmStart(WarmStart, OffPolicyAlgorithm):
    """Its policy is a `FrozenClonePolicy`, and it takes no uniformly random steps.

    The warm-up lasts until the replay buffer holds `critic_warmup_steps`. Its first half sets the scales of the inputs
    and values, and in the second the critic learns while the policy only clones. A buffer is not saved with its agent,
    so one that is loaded warms up again. `kl_coef` is in units of how much the values of actions differ.
    """

    policy: FrozenClonePolicy
    replay_buffer: ReplayBuffer

    def training_state(self) -> tuple[dict[str, Any], dict[str, torch.Tensor]]:
        counters, tensors = super().training_state()
        optimizers, variables = self._beside_the_policy()
        for name, optimizer in optimizers.items():
            tensors |= prefixed(name, optimizer_tensors(optimizer))
        return counters, tensors | self.policy.state_dict() | {name: one.detach() for name, one in variables.items()}

    def load_training_state(self, counters: dict[str, Any], tensors: dict[str, torch.Tensor]) -> None:
        super().load_training_state(counters, tensors)
        optimizers, variables = self._beside_the_policy()
        for name, optimizer in optimizers.items():
            load_optimizer(optimizer, take_prefixed(name, tensors))
        for name, variable in variables.items():
            variable.data.copy_(tensors.pop(name))
        self.policy.load_state_dict(tensors)

    def restart_episodes(self) -> None:
        """The episodes in the buffer end here, as at a time limit."""
        super().restart_episodes()
        buffer: Any = self.replay_buffer
        if hasattr(buffer, "truncate_last_trajectory"):
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                buffer.truncate_last_trajectory()
        elif buffer.size() and buffer.handle_timeout_termination:
            running = buffer.dones[buffer.pos - 1] == 0
            buffer.dones[buffer.pos - 1, running] = buffer.timeouts[buffer.pos - 1, running] = 1

    def train(self, gradient_steps: int, batch_size: int) -> None:
        policy, buffer = self.policy, self.replay_buffer
        held = self._steps_seen if buffer.full else min(self._steps_seen, buffer.pos * buffer.n_envs)
        if held < max(self.critic_warmup_steps / 2, batch_size):
            return
        if policy.value_mean == 0 and policy.value_scale == 1 and not policy.spread:
            self._set_scales()
        warming_up = held < self.critic_warmup_steps
        gradient_steps *= 1 + warming_up  # Twice as many make up for the first half of the warm-up.
        policy.kl_coef.fill_(self.cloning_weight)
        if self._labels and self._labels.relabels and len(self._labels.labels) < FEW_RECORDED:
            policy.trust.sub_(gradient_steps / HANDOVER_UPDATES).clamp_(min=0)
        with policy.on_summaries(self._summarises):
            if not warming_up:
                spread = policy.value_differences(buffer.sample(batch_size).observations).square().mean().sqrt()
                policy.spread.lerp_(spread, SPREAD_RATE if policy.spread else 1.0)
            # In the warm-up the gradient keeps the scale that it will have, since Adam remembers that.
            weight = self.cloning_weight * float(policy.spread or policy.value_scale / 10)
            if isinstance(policy, QPolicy):  # Its values enter in closed form, so only cloning trains the prior.
                super().train(gradient_steps, batch_size)
                with self._also_cloning(policy.prior.optimizer, 1.0, alone=True):
                    for _ in range(-(-gradient_steps // 2)):
                        policy.prior.optimizer.step()
                policy.prior.optimizer.zero_grad()
            else:
                with self._also_cloning(policy.actor.optimizer, weight, alone=warming_up):  # type: ignore[arg-type,union-attr]
                    super().train(gradient_steps, batch_size)
        if not is_sound(policy):
            cure = "look for extreme rewards or observations, or try another seed"
            raise diverged(f"The loss of {type(self).__name__} became nan at step {self.num_timesteps}", cure)

    @property
    def _summarises(self) -> bool:
        """A replay buffer of the user's own, such as HER's, gets the observations themselves."""
        return self.replay_buffer_class is None

    def _setup_model(self) -> None:
        if not self._summarises:
            super()._setup_model()
        else:
            # The size of a summary is known only once there is a policy.
            given, self.replay_buffer = dict(self.replay_buffer_kwargs), NotImplemented
            super()._setup_model()
            self.replay_buffer_class, self.replay_buffer_kwargs = None, given
            summaries = spaces.Box(-np.inf, np.inf, (self.policy.summary_size,))
            options: dict[str, Any] = given | {"n_envs": self.n_envs, "n_steps": self.n_steps, "gamma": self.gamma}
            self.replay_buffer = RecentReplayBuffer(
                self.buffer_size, summaries, self.action_space, self.device, **options
            )
        self.policy.kl_coef.fill_(self.kl_coef)

    def _sample_action(self, learning_starts: int, *args: Any, **kwargs: Any) -> tuple[np.ndarray, np.ndarray]:
        """A decoder that saw only the policy's own actions would take every recorded action for the policy's."""
        action, stored = super()._sample_action(0, *args, **kwargs)
        if not (self._labels and self._labels.relabels):
            return action, stored
        chances = 2 * RANDOM_SHARE * (np.arange(self.n_envs) + 0.5) / self.n_envs
        replaced = (np.random.rand(*stored.T.shape) < chances).T  # noqa: NPY002
        if isinstance(self.action_space, spaces.Box):
            stored = np.where(replaced, np.random.uniform(-1, 1, stored.shape), stored)  # noqa: NPY002
            return self.policy.unscale_action(stored), stored
        action = np.where(replaced, [self.action_space.sample() for _ in chances], action)
        return action, action

    def _store_transition(
        self, replay_buffer: ReplayBuffer, buffer_action: np.ndarray, *args: Any, **kwargs: Any
    ) -> None:
        def add(observations: Any, following: Any, *rest: Any) -> None:
            read = self.policy.features_extractor.read
            frames = torch.cat([read(obs_as_tensor(one, self.device)) for one in (observations, following)])
            with torch.no_grad():
                before, after = np.split(self.policy.cloning_inputs(frames).cpu().numpy(), 2)
            replay_buffer.add(before, after, *rest)

        self._steps_seen += self.n_envs
        buffer: Any = SimpleNamespace(add=add) if self._summarises else replay_buffer
        super()._store_transition(buffer, buffer_action - self.policy.clone.config.first_action, *args, **kwargs)

    def _own_first_steps(self) -> tuple[torch.Tensor, torch.Tensor]:
        observations = self.replay_buffer.sample(SCALING_STEPS if self._summarises else self.batch_size).observations
        summaries = observations if self._summarises else self.policy.summary(observations)
        cloned = summaries[:, -self.policy.action_size :]
        return summaries, cloned if self.policy.clone.config.actions.continuous else cloned.softmax(1)

    def _set_scales(self) -> None:
        """From the clone's own steps. A critic that had to climb to returns in the hundreds would take far longer."""
        policy, buffer, normaliser = self.policy, self.replay_buffer, self._vec_normalize_env
        summaries = self._own_first_steps()[0]
        if self._labels:
            recorded = (cloned := self._cloned or self._what_to_clone())[0]
            drawn = torch.randint(len(recorded), (int(len(summaries) * (1 / OWN_SHARE - 1)),))
            summaries, self._cloned = torch.cat([summaries, recorded[drawn]]), cloned
        policy.standardise.fit(summaries)
        rewards, ended, cut = (column[: buffer.size()] for column in (buffer.rewards, buffer.dones, buffer.timeouts))
        rewards = normaliser.normalize_reward(rewards) if normaliser else rewards
        usual = rewards.mean() / max(1 - self.gamma * (1 - (ended - cut).mean()), 1 / len(rewards))
        returns = np.full((len(rewards) + 1, buffer.n_envs), usual)
        for step in reversed(range(len(rewards))):
            later = np.where(ended[step], usual * cut[step], returns[step + 1])
            returns[step] = rewards[step] + self.gamma * later
        policy.value_mean.fill_(float(returns.mean()))
        policy.value_scale.fill_(float(max(returns.std(), rewards.std(), abs(rewards.mean()))) or 1.0)
        if (log_ent_coef := getattr(self, "log_ent_coef", None)) is not None:
            log_ent_coef.data += policy.value_scale.log()

    def _beside_the_policy(self) -> tuple[dict[str, torch.optim.Optimizer], dict[str, torch.Tensor]]:
        stateful, variables = (
            {name: recursive_getattr(self, name) for name in names} for names in self._get_torch_save_params()
        )
        return {name: part for name, part in stateful.items() if isinstance(part, torch.optim.Optimizer)}, variables
