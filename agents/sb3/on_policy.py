"""Starting an on-policy algorithm from a decoded policy, without losing that."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, ClassVar

import torch
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from latent_actions.agents.sb3.algorithms import ALGORITHMS, name_of
from latent_actions.agents.sb3.kl_penalty import kl_penalty
from latent_actions.agents.sb3.normalising import pass_observations_through
from latent_actions.errors import require_at_least
from latent_actions.nn.layers import without_gradients
from latent_actions.storage.weights import load_optimizer, optimizer_tensors, prefixed, take_prefixed
from latent_actions.training.divergence import diverged, is_sound

if TYPE_CHECKING:
    from latent_actions.agents.sb3.policy import ActorCritic, LatentPolicy

WARMUP_EPOCHS = 16
"""For an algorithm such as A2C, which otherwise takes one gradient step on each rollout."""


class OnPolicyWarmStart(OnPolicyAlgorithm):
    """Goes before an algorithm's class, whose policy is a `LatentPolicy`.

    Args:
        critic_warmup_steps: An untrained critic's advantages are noise, so for this many steps only the critic learns.
        kl_coef: The weight in the loss of the KL divergence from the policy as it was after the warm-up.
        kl_decay_steps: The KL penalty fades to nothing over this many steps.
    """

    policy: "LatentPolicy"
    stored_counters: ClassVar = {
        "num_timesteps": "num_timesteps",
        "critic_steps": "_critic_steps",
        "n_updates": "_n_updates",
    }
    stored_networks: ClassVar = {"cloned": "_cloned"}

    def __init__(
        self, *args: Any, critic_warmup_steps: int = 0, kl_coef: float = 0.0, kl_decay_steps: int = 1, **kwargs: Any
    ) -> None:
        require_at_least(0, kl_coef=kl_coef)
        require_at_least(1, kl_decay_steps=kl_decay_steps)
        self.critic_warmup_steps, self.kl_coef, self.kl_decay_steps = critic_warmup_steps, kl_coef, kl_decay_steps
        self._critic_steps = 0
        self._cloned: ActorCritic | None = None
        self.warm_start_of = name_of(type(self))  # A checkpoint does not otherwise say which algorithm made it.
        super().__init__(*args, **kwargs)

    def training_state(self) -> tuple[dict[str, Any], dict[str, torch.Tensor]]:
        """The networks, and all else that the next update depends on, as JSON and tensors."""
        counters = {key: getattr(self, name) for key, name in self.stored_counters.items()}
        tensors = self.policy.mlp_extractor.state_dict() | prefixed(
            "optimizer", optimizer_tensors(self.policy.optimizer)
        )
        for key, name in self.stored_networks.items():
            if networks := getattr(self, name):
                tensors |= prefixed(key, networks.state_dict())
        return counters, tensors

    def load_training_state(self, counters: dict[str, Any], tensors: dict[str, torch.Tensor]) -> None:
        load_optimizer(self.policy.optimizer, take_prefixed("optimizer", tensors))
        for key, name in self.stored_networks.items():
            if earlier := take_prefixed(key, tensors):
                setattr(self, name, copy.deepcopy(self.policy.mlp_extractor))
                getattr(self, name).load_state_dict(earlier)
        self.policy.mlp_extractor.load_state_dict(tensors)
        for key in self.stored_counters.keys() & counters.keys():
            setattr(self, self.stored_counters[key], counters[key])

    def train(self) -> None:
        networks, returns = self.policy.mlp_extractor, self.rollout_buffer.returns
        if self._critic_steps == 0 and self.critic_warmup_steps:
            networks.value_mean.fill_(float(returns.mean()))
            networks.value_scale.fill_(float(returns.std()) or 1.0)
        with (
            self._critic_in_its_own_units(),
            without_gradients(self._held()),
            self._stopping_at_nan(),
            self._kl_penalty(),
        ):
            for _ in range(WARMUP_EPOCHS if self._warming_up and not hasattr(self, "n_epochs") else 1):
                super().train()
        self._critic_steps += returns.size

    @property
    def _warming_up(self) -> bool:
        return self._critic_steps < self.critic_warmup_steps

    def _held(self) -> list[torch.nn.Parameter]:
        """The weights that this update leaves as they are."""
        actor, _, sharpening = (group["params"] for group in self.policy.optimizer.param_groups)
        return actor + sharpening if self._warming_up else []

    def _logits_of(self, cloned: "ActorCritic") -> Callable[[Any], torch.Tensor]:
        return cloned.forward_actor

    def _setup_learn(self, *args: Any, **kwargs: Any) -> Any:
        pass_observations_through(self.env)
        return super()._setup_learn(*args, **kwargs)

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), *self.stored_networks.values()]

    @contextmanager
    def _kl_penalty(self) -> Iterator[None]:
        coefficient = self.kl_coef * (1 - self._critic_steps / self.kl_decay_steps)
        if coefficient <= 0 or self._warming_up:
            self._cloned = None
            yield
            return
        self._cloned = self._cloned or copy.deepcopy(self.policy.mlp_extractor)
        with kl_penalty(self.policy.mlp_extractor, self._logits_of(self._cloned), coefficient) as divergences:
            yield
        self.logger.record("train/kl_coef", coefficient)
        if divergences:
            self.logger.record("train/divergence_from_cloned", torch.stack(divergences).mean().item())

    @contextmanager
    def _stopping_at_nan(self) -> Iterator[None]:
        failure = None
        try:
            yield
        except ValueError as error:  # What torch's distributions make of NaN logits, one batch later.
            if is_sound(self.policy):
                raise
            failure = error
        if failure or not is_sound(self.policy):
            cure = "look for extreme rewards or observations, or try another seed"
            title = ALGORITHMS[self.warm_start_of].title
            raise diverged(f"The loss of {title} became nan at step {self.num_timesteps}", cure) from failure

    @contextmanager
    def _critic_in_its_own_units(self) -> Iterator[None]:
        """Gradients are clipped together, so large returns would otherwise drown the actor's."""
        given = self.vf_coef
        self.vf_coef = given / self.policy.mlp_extractor.value_scale.item() ** 2
        try:
            yield
        finally:
            self.vf_coef = given
