"""Starting any off-policy algorithm from a decoded policy, without losing that."""

from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.buffers import NStepReplayBuffer, ReplayBuffer
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.save_util import recursive_getattr
from stable_baselines3.common.utils import obs_as_tensor

from latent_actions.agents.sb3.algorithms import name_of
from latent_actions.agents.sb3.frozen_clone import FrozenClonePolicy
from latent_actions.agents.sb3.normalising import pass_observations_through
from latent_actions.errors import require_at_least
from latent_actions.nn.layers import without_gradients
from latent_actions.storage.weights import load_optimizer, optimizer_tensors, prefixed, take_prefixed
from latent_actions.training.divergence import diverged, is_sound

SCALING_STEPS = 4096
STORED_COUNTERS = {"num_timesteps": "num_timesteps", "steps_seen": "_steps_seen", "n_updates": "_n_updates"}


class OffPolicyWarmStart(OffPolicyAlgorithm):
    """Goes before an algorithm's class, whose policy is a `FrozenClonePolicy`. It takes no uniformly random steps.

    Args:
        critic_warmup_steps: Until the replay buffer holds this many steps, the policy stays as it is. The first half
            sets the scales of the inputs and values, and in the second the critic learns. A buffer is not saved with
            its agent, so one that is loaded warms up again.
        kl_coef: The weight of the KL divergence from the clone, in units of how much the values of actions differ.
        kl_decay_steps: The penalty fades to nothing over this many steps.
    """

    policy: FrozenClonePolicy
    replay_buffer: ReplayBuffer

    def __init__(
        self,
        *args: Any,
        critic_warmup_steps: int = 0,
        kl_coef: float = 0.0,
        kl_decay_steps: int = 1,
        **kwargs: Any,
    ) -> None:
        require_at_least(0, critic_warmup_steps=critic_warmup_steps, kl_coef=kl_coef)
        require_at_least(1, kl_decay_steps=kl_decay_steps)
        self.critic_warmup_steps, self.kl_coef, self.kl_decay_steps = critic_warmup_steps, kl_coef, kl_decay_steps
        self._steps_seen = 0
        self.warm_start_of = name_of(type(self))  # A checkpoint does not otherwise say which algorithm made it.
        super().__init__(*args, **kwargs)

    def training_state(self) -> tuple[dict[str, Any], dict[str, torch.Tensor]]:
        """The networks, and all else but the replay buffer that the next update depends on, as JSON and tensors."""
        tensors = dict(self.policy.state_dict())
        optimizers, variables = self._beside_the_policy()
        for name, optimizer in optimizers.items():
            tensors |= prefixed(name, optimizer_tensors(optimizer))
        counters = {key: getattr(self, name) for key, name in STORED_COUNTERS.items()}
        return counters, tensors | {name: variable.detach() for name, variable in variables.items()}

    def load_training_state(self, counters: dict[str, Any], tensors: dict[str, torch.Tensor]) -> None:
        optimizers, variables = self._beside_the_policy()
        for name, optimizer in optimizers.items():
            load_optimizer(optimizer, take_prefixed(name, tensors))
        for name, variable in variables.items():
            variable.data.copy_(tensors.pop(name))
        self.policy.load_state_dict(tensors)
        for key, name in STORED_COUNTERS.items():
            setattr(self, name, counters[key])

    def train(self, gradient_steps: int, batch_size: int) -> None:
        policy, buffer = self.policy, self.replay_buffer
        held = self._steps_seen if buffer.full else min(self._steps_seen, buffer.pos * buffer.n_envs)
        if held < max(self.critic_warmup_steps / 2, batch_size):
            return
        if self._n_updates == 0:
            self._set_scales()
        warming_up, actor = held < self.critic_warmup_steps, getattr(policy, "actor", None)
        policy.kl_coef.fill_(self.kl_coef * max(0, 1 - self._steps_seen / self.kl_decay_steps))
        policy.warming_up, policy.replaying = warming_up, self._summarises
        try:
            with without_gradients(actor.parameters() if actor and warming_up else ()):
                # Twice as many make up for the first half of the warm-up.
                super().train(gradient_steps * (1 + warming_up), batch_size)
        finally:
            policy.warming_up = policy.replaying = False
        if not is_sound(policy):
            cure = "look for extreme rewards or observations, or try another seed"
            raise diverged(f"The loss of {type(self).__name__} became nan at step {self.num_timesteps}", cure)
        self.logger.record("train/kl_coef", policy.kl_coef.item())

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
            self.replay_buffer = NStepReplayBuffer(
                self.buffer_size, summaries, self.action_space, self.device, **options
            )
        self.policy.kl_coef.fill_(self.kl_coef)

    def _setup_learn(self, *args: Any, **kwargs: Any) -> Any:
        pass_observations_through(self.env)
        return super()._setup_learn(*args, **kwargs)

    def _sample_action(self, learning_starts: int, *args: Any, **kwargs: Any) -> tuple[np.ndarray, np.ndarray]:
        return super()._sample_action(0, *args, **kwargs)

    def _store_transition(
        self, replay_buffer: ReplayBuffer, buffer_action: np.ndarray, *args: Any, **kwargs: Any
    ) -> None:
        def add(observations: Any, following: Any, *rest: Any) -> None:
            before, after = (self.policy.summary(obs_as_tensor(one, self.device)) for one in (observations, following))
            replay_buffer.add(before.cpu().numpy(), after.cpu().numpy(), *rest)

        self._steps_seen += self.n_envs
        buffer: Any = SimpleNamespace(add=add) if self._summarises else replay_buffer
        super()._store_transition(buffer, buffer_action - self.policy.clone.config.first_action, *args, **kwargs)

    def _set_scales(self) -> None:
        """From the clone's own steps. A critic that had to climb to returns in the hundreds would take far longer."""
        policy, buffer, normaliser = self.policy, self.replay_buffer, self._vec_normalize_env
        observations = buffer.sample(SCALING_STEPS if self._summarises else self.batch_size).observations
        policy.standardise.fit(observations if self._summarises else policy.summary(observations))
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
