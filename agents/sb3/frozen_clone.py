"""What off-policy algorithms' policies share: a decoded policy that stays as it is, and small networks beside it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.torch_layers import create_mlp
from stable_baselines3.common.type_aliases import PyTorchObs, Schedule
from torch import Tensor, nn
from torch.nn import functional as F

from latent_actions.agents.actors import new_actor
from latent_actions.agents.wrappers.adapters import require_same_actions
from latent_actions.agents.wrappers.extractor import FramesExtractor
from latent_actions.errors import InputError
from latent_actions.lapo.actor import ActorConfig
from latent_actions.nn.inputs import Standardise, relative_to
from latent_actions.nn.layers import zeroed

SPARSITY = 1e-3
NET_ARCH = [128, 128]
AVERAGING_RATE = 0.005
"""For each update. The return of the latest weights swings widely, and that of their average far less."""


class FrozenClonePolicy(BasePolicy):
    """The networks see a `summary` of each observation. It never changes, so a replay buffer can hold it instead.

    Attributes:
        kl_coef: The present weight of the cloning loss, in units of the `spread`.
        spread: How much the critic's values differ among the actions in one state. It is 0 until that is measured.
        trust: The weight of the clone's outputs, from 1 to 0. At 0 the networks beside it are the whole policy.
        replaying: Whether the observations that come in are already summaries.
    """

    kl_coef: Tensor
    spread: Tensor
    trust: Tensor
    value_mean: Tensor
    value_scale: Tensor
    features_extractor: FramesExtractor
    replaying = False

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        lr_schedule: Schedule,
        *,
        config: dict[str, Any],
        net_arch: list[int] | dict[str, list[int]] | None = None,
        activation_fn: type[nn.Module] = nn.ReLU,
        n_critics: int = 2,
        n_quantiles: int | None = None,
        averaging_rate: float = AVERAGING_RATE,
        use_sde: bool = False,
        optimizer_class: type[torch.optim.Optimizer] = torch.optim.Adam,
        optimizer_kwargs: dict[str, Any] | None = None,
    ) -> None:
        actor_config = ActorConfig.from_json(config)
        require_same_actions(actor_config, action_space)
        if not 0 < averaging_rate <= 1:
            raise InputError(f"averaging_rate is {averaging_rate}; give more than 0, and at most 1 for no averaging.")
        if optimizer_kwargs is None and optimizer_class is torch.optim.Adam:
            optimizer_kwargs = {"fused": True}
        super().__init__(
            observation_space,
            action_space,
            features_extractor=FramesExtractor(observation_space, actor_config.preprocessing),
            optimizer_class=optimizer_class,
            optimizer_kwargs=optimizer_kwargs,
            squash_output=actor_config.actions.continuous,
        )
        self.config, self.net_arch, self.activation_fn = config, net_arch or NET_ARCH, activation_fn
        self.n_critics, self.n_quantiles, self.averaging_rate = n_critics, n_quantiles, averaging_rate
        self.clone = new_actor(actor_config).requires_grad_(False)
        seen, self.action_size = actor_config.seen, actor_config.actions.vector_size
        state_size = seen.history * seen.frame_shape[0] if seen.image_size is None else self.clone.policy.trunk.size
        self.summary_size = state_size + self.action_size
        binary = np.pad(np.resize(seen.image_size is None and seen.columns.binary, state_size), (0, self.action_size))
        self.standardise = Standardise(self.summary_size, binary)
        for name, value in {"kl_coef": 0.0, "spread": 0.0, "value_mean": 0.0, "value_scale": 1.0, "trust": 1.0}.items():
            self.register_buffer(name, torch.tensor(value))
        self._averaged: list[str] = []
        self._build(lr_schedule(1))

    @torch.no_grad()
    def summary(self, observations: PyTorchObs) -> Tensor:
        """The state, or an image's features, and then the clone's greedy action from -1 to 1, or its logits."""
        return self.cloning_inputs(self.features_extractor.read(observations))

    def cloning_inputs(self, frames: Tensor) -> Tensor:
        """The `summary` of frames."""
        clone, seen, actions = self.clone, self.clone.config.seen, self.clone.config.actions
        frames = clone.encoded(frames)
        if seen.image_size is None and not self.trust:
            return F.pad(relative_to(frames, seen.history - 1).flatten(1), (0, self.action_size))
        features = clone.policy.trunk(frames)
        outputs = clone.outputs(features)
        state = relative_to(frames, seen.history - 1).flatten(1) if seen.image_size is None else features
        return torch.cat(
            [state, actions.vectors(actions.distribution(outputs).mode) if actions.continuous else outputs], 1
        )

    def inputs(self, observations: Any) -> tuple[Tensor, Tensor]:
        """The standardised summary, and the clone's part of it as it is, as far as that is trusted."""
        summary = observations if self.replaying else self.summary(observations)
        standardised, size = self.standardise(summary), self.action_size
        if self.trust == 1:
            return standardised, summary[:, -size:]
        return torch.cat([standardised[:, :-size], self.trust * standardised[:, -size:]], 1), self.trust * summary[
            :, -size:
        ]

    def network(self, part: str, n_outputs: int, n_more_inputs: int = 0) -> nn.Sequential:
        """It starts at zero. Layer normalisation keeps a critic's guesses about untried actions modest."""
        widths = self.net_arch[part] if isinstance(self.net_arch, dict) else self.net_arch
        norms: list[type[nn.Module]] = [nn.LayerNorm] if part == "qf" else []
        n_inputs = self.summary_size + n_more_inputs
        layers = create_mlp(n_inputs, n_outputs, widths, self.activation_fn, post_linear_modules=norms)
        return nn.Sequential(*layers[:-1], zeroed(layers[-1]))

    def values(self, outputs: Tensor) -> Tensor:
        return self.value_mean + self.value_scale * outputs

    def sparsity(self, layers: nn.Sequential) -> Tensor:
        """A group lasso on the inputs. With few recordings, a policy would tell the episodes apart by any of them."""
        return SPARSITY * self.action_size * torch.linalg.vector_norm(layers[0].weight, dim=0).sum()

    def value_differences(self, observations: PyTorchObs) -> Tensor:
        """Numbers whose root mean square is the `spread`."""
        raise NotImplementedError

    @contextmanager
    def on_summaries(self, replaying: bool = True) -> Iterator[None]:
        before, self.replaying = self.replaying, replaying
        try:
            yield
        finally:
            self.replaying = before

    def forward(self, observations: PyTorchObs, deterministic: bool = False) -> Tensor:
        return self._predict(observations, deterministic)

    def set_training_mode(self, mode: bool) -> None:
        """No layer has modes, and a walk through them at every step takes as long as a small network."""

    def _build(self, learning_rate: float) -> None:
        raise NotImplementedError

    def _keep_average_of(self, name: str) -> None:
        """As `average_<name>`. The optimiser moves it, so it also works under an algorithm that knows nothing of us."""
        network = getattr(self, name)
        average = type(network)(self)
        average.start_as_target_of(network)
        self.add_module(f"average_{name}", average)
        self._averaged.append(name)
        pairs = list(average.parameters()), list(network.parameters())
        network.optimizer.register_step_post_hook(
            torch.no_grad()(lambda *_: torch._foreach_lerp_(*pairs, self.averaging_rate))
        )

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any) -> None:
        """An agent that was stored with no average acts by its latest weights, and one with no prior by its clone."""
        state_dict.setdefault(f"{prefix}trust", torch.tensor(1.0))
        for name in self._averaged:
            for key, untrained in getattr(self, name).state_dict(prefix=f"{name}.").items():
                state_dict.setdefault(f"{prefix}average_{key}", state_dict.setdefault(prefix + key, untrained))
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)

    def _optimizer(self, network: nn.Module, learning_rate: float) -> torch.optim.Optimizer:
        return self.optimizer_class(network.parameters(), lr=learning_rate, **self.optimizer_kwargs)  # type: ignore[call-arg]

    def _get_constructor_parameters(self) -> dict[str, Any]:
        names = "observation_space action_space config net_arch activation_fn n_critics n_quantiles optimizer_class"
        own = {name: getattr(self, name) for name in (*names.split(), "optimizer_kwargs", "averaging_rate")}
        return own | {"lr_schedule": self._dummy_schedule}


class Part(nn.Module):
    """A network that knows its policy, whose weights are not among its own."""

    policy: FrozenClonePolicy
    optimizer: torch.optim.Optimizer

    def __init__(self, policy: FrozenClonePolicy) -> None:
        super().__init__()
        vars(self)["policy"] = policy

    def start_as_target_of(self, network: "Part") -> None:
        self.requires_grad_(False).load_state_dict(network.state_dict())
