"""The decoded policy as a Stable-Baselines3 actor-critic policy."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import torch
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.distributions import Distribution
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.type_aliases import GymEnv, PyTorchObs, Schedule
from torch import Tensor, nn

from latent_actions.agents.actors import actor_of, new_actor
from latent_actions.agents.imitation.recorded import Recorded
from latent_actions.agents.imitation.relabelling import cloning_loss
from latent_actions.agents.imitation.reward import imitation_in
from latent_actions.agents.sb3.algorithms import ALGORITHMS, name_of, policy_options, takes
from latent_actions.agents.sb3.building import has_trust_region, warm_started
from latent_actions.agents.sb3.defaults import settings_for
from latent_actions.agents.sb3.distributions import distribution_for, sharpened
from latent_actions.agents.wrappers.adapters import require_same_actions, training_env
from latent_actions.agents.wrappers.extractor import FramesExtractor
from latent_actions.agents.wrappers.normalising import pass_observations_through
from latent_actions.data import Trajectories
from latent_actions.errors import InputError
from latent_actions.lapo.actor import Actor, ActorConfig
from latent_actions.lapo.model import LAPO, learned_by
from latent_actions.nn.inputs import Standardise
from latent_actions.nn.layers import mlp, zeroed

Algorithm = TypeVar("Algorithm", bound=BaseAlgorithm)
CRITIC_WIDTH, ADJUSTMENT_WIDTH = 128, 256
CPU_BATCH = 128
"""Whole images that a CPU takes through a trunk at once. More are slower for each, and give the same features."""


@dataclass(frozen=True)
class CachedBatch:
    """Steps of a rollout: a frozen trunk's `features`, or else their frames and what any frozen part gave."""

    frames: Tensor | None = None
    features: Tensor | None = None
    frozen: Tensor | None = None


class ActorCritic(nn.Module):
    """Frames → (action logits, value).

    The logits are the decoded policy's plus a head that starts at zero, through which any action can gain
    probability. One parameter sharpens them, so that the noise cloned from the demonstrator can be shed without
    changing which action is best. No gradient of the value reaches the actor, so an untrained critic cannot
    disturb its features.

    Args:
        details: Whether the head and the critic see a frozen backbone's details too. The head then has a hidden layer.

    Attributes:
        described: All that the backbone gives passes through it, for `FeatureCache`.
        autocasts: Whether the backbone and the head run in bfloat16 for the time being.
    """

    value_mean: Tensor
    value_scale: Tensor

    def __init__(self, config: ActorConfig, details: bool = False) -> None:
        super().__init__()
        self.actor, self.described, self.autocasts = new_actor(config), nn.Identity(), False
        trunk, n_outputs = self.actor.policy.trunk, config.actions.size
        size = trunk.size + trunk.detail_size if details else trunk.critic_size
        self.standardise = Standardise(size) if details else None
        self.adjustment = (
            nn.Sequential(nn.Linear(size, ADJUSTMENT_WIDTH), nn.ReLU(), zeroed(nn.Linear(ADJUSTMENT_WIDTH, n_outputs)))
            if details
            else zeroed(nn.Linear(trunk.size, n_outputs))
        )
        self.sharpening = nn.Parameter(torch.tensor(0.0))
        self.critic = mlp(size, CRITIC_WIDTH, 1)
        zeroed(self.critic[-1])
        self.register_buffer("value_mean", torch.tensor(0.0))
        self.register_buffer("value_scale", torch.tensor(1.0))

    def forward(self, frames: Tensor | CachedBatch) -> tuple[Tensor, Tensor]:
        if isinstance(frames, Tensor) and not self.standardise:
            features, seen = self.actor.policy.trunk.with_critic_inputs(self.actor.encoded(frames))
            return self._logits(self.described(features), features), self._value(seen)
        seen = self._scaled(features := self.features(frames))
        return self._logits(features, seen), self._value(seen.detach())

    def forward_actor(self, frames: Tensor | CachedBatch) -> Tensor:
        return self._logits(features := self.features(frames), self._scaled(features))

    def forward_critic(self, frames: Tensor) -> Tensor:
        return self(frames)[1]

    def features(self, given: Tensor | CachedBatch) -> Tensor:
        """Followed by any details."""
        trunk = self.actor.policy.trunk
        if isinstance(given, Tensor):
            with self._precision():
                features = (trunk.with_details if self.standardise else trunk)(self.actor.encoded(given))
            return self.described(features.float())
        if given.frames is None:
            return cast(Tensor, given.features)
        if given.frozen is not None:
            return trunk(self.actor.encoded(given.frames), given.frozen)
        parts = given.frames.split(CPU_BATCH) if given.frames.is_cpu else [given.frames]
        return torch.cat([self.features(part) for part in parts])

    def fit(self, features: Tensor) -> None:
        """A unit that is idle in these states may not be in others, so it is not scaled up without bound."""
        if self.standardise:
            self.standardise.mean.copy_(features.mean(0))
            self.standardise.scale.copy_((deviations := features.std(0)) + deviations.mean() / 10 + 1e-6)

    @torch.no_grad()
    def rescale_values(self, scale: float) -> None:
        """Give the critic another unit, without changing any value, as in PopArt."""
        for parameter in self.critic[-1].parameters():
            parameter.mul_(self.value_scale / scale)
        self.value_scale.fill_(scale)

    def _scaled(self, features: Tensor) -> Tensor:
        return self.standardise(features) if self.standardise else features

    def _logits(self, features: Tensor, seen: Tensor) -> Tensor:
        outputs = self.actor.outputs(features[:, : self.actor.policy.trunk.size])
        with self._precision():
            adjustment = self.adjustment(seen).float()
        return sharpened(self.actor.config.actions, outputs, self.sharpening, adjustment)

    def _precision(self) -> AbstractContextManager[object]:
        return torch.autocast(self.sharpening.device.type, torch.bfloat16) if self.autocasts else nullcontext()

    def _value(self, seen: Tensor) -> Tensor:
        return self.value_mean + self.value_scale * self.critic(seen)


class LatentPolicy(ActorCriticPolicy):
    """An actor-critic policy that starts with exactly the decoded policy's action probabilities.

    Make one with `LatentPolicy.into` or `LatentPPO.from_pretrained`. The constructor only builds the networks
    from `config`, which is plain JSON, because Stable-Baselines3 calls it again on loading.

    Args:
        freeze_trunk: Keep the pretrained features fixed, and train only the layers after them.
        details: Let those layers also see what a frozen trunk made its features from.
    """

    # Checkpoints record this path, so it must not follow the file.
    __module__ = "latent_actions.agents"
    features_extractor: FramesExtractor
    mlp_extractor: ActorCritic  # type: ignore[assignment]
    cached_batch: Callable[[Tensor], CachedBatch] | None = None
    """While `LatentPPO` replays a rollout, whose observations are then row numbers."""
    temperature = 1.0
    """Of the choices in its rollouts, but not of `predict`. A policy that is sure of itself explores little."""

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        lr_schedule: Schedule,
        *,
        config: dict[str, Any] | None = None,
        freeze_trunk: bool = False,
        details: bool = False,
        use_sde: bool = False,
        optimizer_class: type[torch.optim.Optimizer] = torch.optim.Adam,
        optimizer_kwargs: dict[str, Any] | None = None,
    ) -> None:
        if config is None:
            raise InputError("A LatentPolicy needs a pretrained model; use LatentPolicy.into(PPO, model, env).")
        self.config, self.freeze_trunk, self.details = config, freeze_trunk, details and freeze_trunk
        actor_config = ActorConfig.from_json(config)
        require_same_actions(actor_config, action_space)
        super().__init__(
            observation_space,
            action_space,
            lr_schedule,
            use_sde=use_sde,
            ortho_init=False,
            features_extractor_class=FramesExtractor,
            features_extractor_kwargs={"preprocessing": actor_config.preprocessing},
            normalize_images=False,
            optimizer_class=optimizer_class,
            optimizer_kwargs=optimizer_kwargs,
        )

    @classmethod
    def into(
        cls,
        algorithm: type[Algorithm],
        model: Any,
        env: GymEnv | str,
        *,
        env_kwargs: Mapping[str, Any] | None = None,
        n_envs: int = 1,
        recordings: Trajectories | Recorded | None = None,
        relabel: bool = True,
        **kwargs: Any,
    ) -> Algorithm:
        """Build an `algorithm`, such as PPO, A2C, SAC, TD3 or DQN, that starts from a copy of the decoded `model`.

        It comes as a subclass that also takes the settings of `WarmStart`, with defaults that suit a good start.

        Args:
            env_kwargs, n_envs: The settings of an `env` that is given by name, and how many copies of it to make.
            recordings: What it keeps cloning. By default those of an `ImitationReward` around `env`, or else those
                that `model` has just learned from. Any actions in them are used as they are.
            relabel: Infer the others anew, from the agent's own steps.
        """
        name, actor, kind = name_of(algorithm), actor_of(model), warm_started(algorithm)
        family = ALGORITHMS[name]
        family.require_takes(actor.config.actions.stored_space)
        policy = cls if name in ("ppo", "a2c") else family.policy_class()
        options = policy_options(policy, kwargs.pop("policy_kwargs", None) or {}, kwargs.get("use_sde", False))
        pass_observations_through(env)
        made = training_env(actor, env, env_kwargs, n_envs)
        defaults = settings_for(name, actor.config, made, options.get("freeze_trunk"))
        if has_trust_region(algorithm):
            if given := kwargs.keys() & {"critic_warmup_steps", "kl_coef", "kl_decay_steps"}:
                raise InputError(f"TRPO takes no `{min(given)}`, as its trust region does that work; leave it out.")
            defaults = {"validate_every": defaults["validate_every"], "gamma": defaults["gamma"]}
        if kwargs.get("replay_buffer_class"):
            defaults["n_steps"] = 1
        options = defaults.pop("policy_kwargs", {}) | options | {"config": actor.config.to_json()}
        settings = {key: value for key, value in defaults.items() if takes(kind, key)} | kwargs
        if unknown := [key for key in kwargs if not takes(kind, key)]:
            raise InputError(
                f"{algorithm.__name__} has no setting `{unknown[0]}`; leave it out, or check its spelling."
            )
        if (imitation := imitation_in(made)) and settings["gamma"] != imitation.gamma:
            raise InputError(f"gamma is {settings['gamma']}, and {imitation.gamma} in the ImitationReward; give one.")
        agent = kind(policy, made, **settings, policy_kwargs=options)
        actor_of(agent).load_state_dict(actor.state_dict())
        if has_trust_region(algorithm) and not all(weights.requires_grad for weights in agent.policy.parameters()):
            raise InputError("TRPO trains every weight, and this policy has a frozen part; use PPO.")
        if recordings is None and (imitation or isinstance(model, LAPO)):
            recordings = imitation.recorded if imitation else learned_by(model).demonstrations
        if recordings is not None:
            agent.watch(recordings, relabel=relabel)
        return agent

    @property
    def actor(self) -> Actor:
        return self.mlp_extractor.actor

    def frames(self, observations: PyTorchObs) -> Tensor:
        """(B, history, *frame_shape)."""
        return self.features_extractor.read(observations)

    def cloning_inputs(self, frames: Tensor) -> Tensor:
        """What can be computed once: a frozen trunk's features, or else the frames as they are."""
        return self.mlp_extractor.features(frames) if self.freeze_trunk else frames

    def outputs(self, inputs: Tensor) -> Tensor:
        """Those of the action spec, from `cloning_inputs`."""
        given = CachedBatch(features=inputs) if self.freeze_trunk else inputs
        return self.mlp_extractor.forward_actor(given)[:, : self.actor.config.actions.size]

    def cloning_loss(self, inputs: Tensor, labels: Tensor) -> Tensor:
        spec, outputs = self.actor.config.actions, self.outputs(inputs)
        return cloning_loss(spec, cast(Any, spec.distribution(outputs)).peak if spec.continuous else outputs, labels)

    def extract_features(self, obs: PyTorchObs, features_extractor: BaseFeaturesExtractor | None = None) -> Any:
        return self.cached_batch(obs) if self.cached_batch and isinstance(obs, Tensor) else self.frames(obs)

    def get_distribution(self, obs: PyTorchObs) -> Distribution:
        return self.action_dist.proba_distribution(self.mlp_extractor.forward_actor(self.frames(obs)))

    def predict_values(self, obs: PyTorchObs) -> Tensor:
        return self.mlp_extractor.forward_critic(self.frames(obs))

    def set_training_mode(self, mode: bool) -> None:
        """`predict` asks for this at every step, and a walk through the modules takes as long as a small network."""
        if mode or self.training:
            super().set_training_mode(mode)

    def _build(self, lr_schedule: Schedule) -> None:
        self.mlp_extractor = networks = ActorCritic(ActorConfig.from_json(self.config), self.details)
        self.action_net, self.value_net = nn.Identity(), nn.Identity()  # type: ignore[assignment]
        self.action_dist = distribution_for(networks.actor.config.actions, networks.actor.config.first_action)
        networks.actor.policy.trunk.requires_grad_(not self.freeze_trunk)
        groups = [
            {"params": [*networks.actor.parameters(), *networks.adjustment.parameters()]},
            {"params": list(networks.critic.parameters())},
            {"params": [networks.sharpening]},
        ]
        self.optimizer = self.optimizer_class(groups, lr=lr_schedule(1), **self.optimizer_kwargs)  # type: ignore[call-arg]

    def _get_action_dist_from_latent(self, latent_pi: Tensor) -> Distribution:
        return self.action_dist.proba_distribution(latent_pi if self.temperature == 1 else latent_pi / self.temperature)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        inherited = super()._get_constructor_parameters()
        kept = ("observation_space", "action_space", "lr_schedule", "optimizer_class", "optimizer_kwargs")
        own = {"config": self.config, "freeze_trunk": self.freeze_trunk, "details": self.details}
        return {key: inherited[key] for key in kept} | own
