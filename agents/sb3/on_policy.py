"""Starting an on-policy algorithm from a decoded policy, without losing that."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from torch import Tensor

from latent_actions.agents.imitation.relabelling import as_label
from latent_actions.agents.sb3.algorithms import ALGORITHMS
from latent_actions.agents.sb3.warm_start import MOST_VALUES, WarmStart
from latent_actions.nn.layers import without_gradients
from latent_actions.storage.weights import load_optimizer, optimizer_tensors, prefixed, take_prefixed
from latent_actions.training import in_batches
from latent_actions.training.divergence import diverged, is_sound
from latent_actions.training.precision import is_faster_in_bfloat16

if TYPE_CHECKING:
    from latent_actions.agents.sb3.policy import LatentPolicy

WARMUP_EPOCHS = 16
"""For an algorithm such as A2C, which otherwise takes one gradient step on each rollout."""
OUTGROWN = 2.0
"""Returns that spread this many times wider than the critic's unit give it a new one. The first rollout sees only the
beginnings of episodes, where there may be hardly any reward."""
UNUSED = ("cloned", "before_update", "best")
"""Networks that earlier releases stored beside the policy."""


class OnPolicyWarmStart(WarmStart, OnPolicyAlgorithm):
    """Its policy is a `LatentPolicy`. During the warm-up only the critic learns."""

    policy: "LatentPolicy"

    def training_state(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        counters, tensors = super().training_state()
        tensors |= self.policy.mlp_extractor.state_dict()
        return counters, tensors | prefixed("optimizer", optimizer_tensors(self.policy.optimizer))

    def load_training_state(self, counters: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        super().load_training_state(counters, tensors)
        self._steps_seen = counters.get("critic_steps", self._steps_seen)
        load_optimizer(self.policy.optimizer, take_prefixed("optimizer", tensors))
        for name in UNUSED:
            take_prefixed(name, tensors)
        self.policy.mlp_extractor.load_state_dict(tensors)

    def acting_weights(self) -> dict[str, Tensor]:
        """The critic stays as it is, since the best policy may be the first, whose critic knew nothing."""
        critic = ("mlp_extractor.critic.", "mlp_extractor.value_")
        return {name: tensor for name, tensor in super().acting_weights().items() if not name.startswith(critic)}

    def learn(self, *args: Any, **kwargs: Any) -> Any:
        networks = self.policy.mlp_extractor
        suited = self.policy.freeze_trunk and networks.actor.policy.trunk.autocasts
        networks.autocasts = suited and is_faster_in_bfloat16(self.device)
        try:
            return super().learn(*args, **kwargs)
        finally:
            networks.autocasts = False

    def train(self) -> None:
        networks, returns = self.policy.mlp_extractor, self.rollout_buffer.returns
        warming_up = self._steps_seen < self.critic_warmup_steps
        if self._steps_seen == 0 and warming_up:
            networks.value_mean.fill_(float(returns.mean()))
            networks.value_scale.fill_(float(returns.std()) or 1.0)
        elif self.critic_warmup_steps and returns.std() > OUTGROWN * networks.value_scale.item():
            networks.rescale_values(float(returns.std()))
        actor, _, sharpening = (group["params"] for group in self.policy.optimizer.param_groups)
        with (
            self._critic_in_its_own_units(),
            self._stopping_at_nan(),
            without_gradients(actor + sharpening if warming_up else ()),
            nullcontext() if warming_up else self._also_cloning(self.policy.optimizer, self.cloning_weight),
        ):
            for _ in range(WARMUP_EPOCHS if warming_up and not hasattr(self, "n_epochs") else 1):
                super().train()
        self._steps_seen += returns.size

    def collect_rollouts(self, *args: Any, **kwargs: Any) -> bool:
        whole = super().collect_rollouts(*args, **kwargs)
        if whole and self.policy.details and self._steps_seen == 0:
            self.policy.mlp_extractor.fit(self._rollout_inputs())
        if whole and self.kl_coef:
            self._cloned = self._cloned or self._what_to_clone()  # While the buffer still has the observations.
        return whole

    def _own_first_steps(self) -> tuple[Tensor, Tensor]:
        inputs, spec = self._rollout_inputs(), self.policy.actor.config.actions
        return inputs, torch.cat([as_label(spec, self.policy.outputs(part)) for part in inputs.split(64)])

    def _rollout_inputs(self) -> Tensor:
        policy, buffer = self.policy, self.rollout_buffer

        def frames(rows: np.ndarray) -> Tensor:
            at, stored = np.divmod(rows, buffer.n_envs), buffer.observations
            if isinstance(stored, dict):
                return policy.frames({key: buffer.to_torch(part[at]) for key, part in stored.items()})
            return policy.frames(buffer.to_torch(stored[at]))

        rows = np.arange(buffer.returns.size)
        rows = rows[:: -(-len(rows) * policy.cloning_inputs(frames(rows[:1])).numel() // MOST_VALUES)]
        return in_batches(lambda batch: policy.cloning_inputs(frames(batch)), rows, 64)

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
