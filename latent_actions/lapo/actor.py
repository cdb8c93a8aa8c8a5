"""A policy over real actions: a latent policy with its decoder, or a plain cloned one."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from latent_actions.data import Preprocessing
from latent_actions.lapo.decoders import DECODERS
from latent_actions.lapo.decoders.base import Decoder
from latent_actions.lapo.demonstrations import Labels
from latent_actions.lapo.policies.base import Policy, plain_network
from latent_actions.nn.frames import Frames, as_batch, to_tensor
from latent_actions.spaces import ActionSpec, stored_spec
from latent_actions.training import Schedule, Trainer

FINE_TUNING = Schedule(200, 64, 1e-4)


@dataclass(frozen=True)
class ActorConfig:
    """All that is needed to rebuild an `Actor`. With no decoder, the policy's outputs are those of `actions`."""

    preprocessing: Preprocessing
    actions: ActionSpec
    latent_size: int
    categorical: bool = True
    decoder: str | None = None
    network: str = "auto"
    width: int | None = None
    encoder: dict[str, Any] | None = None
    """The settings of a frozen encoder that each frame passes through first."""
    from_zero: bool = False
    """Whether its agents ignore the `start` of the action space, as those do that were stored without this field."""

    @property
    def first_action(self) -> np.ndarray:
        """What a Stable-Baselines3 agent adds to an index. Actions that `wrap_env` has to flatten count from zero."""
        start = np.asarray(getattr(self.actions.space, "start", 0))
        return np.asarray(0) if self.from_zero or start.ndim > 1 else start

    @property
    def agent_space(self) -> spaces.Space:
        """That in which a Stable-Baselines3 agent acts."""
        return self.actions.space if self.first_action.any() else self.actions.stored_space

    @property
    def seen(self) -> Preprocessing:
        """What the policy itself takes."""
        if self.encoder is None:
            return self.preprocessing
        return Preprocessing((self.encoder["latent_dim"],), self.preprocessing.history - self.frames_per_code + 1)

    @property
    def frames_per_code(self) -> int:
        return (self.encoder or {}).get("history") or 1

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"preprocessing": asdict(self.preprocessing), "actions": self.actions.to_json()}

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "ActorConfig":
        fields: dict[str, Any] = {"from_zero": True} | content
        fields["preprocessing"] = Preprocessing.from_json(content["preprocessing"])
        actions = fields.pop("actions", None) or {"n": fields.pop("n_actions"), "start": fields.pop("first_action")}
        config = cls(actions=stored_spec(actions), **fields)
        return replace(config, network=plain_network(config.seen)) if config.network == "auto" else config


class Actor(nn.Module):
    """π(a | x) = Σ over â of π(â | x) σ(a | â); for a vector latent, σ(a | the policy's vector).

    A `policy` or `decoder` that is not given is built from the `config`, to be filled with stored weights.
    """

    def __init__(
        self,
        config: ActorConfig,
        policy: Policy | None = None,
        decoder: Decoder | None = None,
        encoder: nn.Module | None = None,
    ) -> None:
        super().__init__()
        self.policy = policy or Policy(config.seen, config.latent_size, config.network, config.width)
        self.config, self.encoder = config, encoder
        if config.decoder and not decoder:
            kind = DECODERS[config.decoder]
            decoder = kind(config.latent_size, self.policy.trunk.size * (kind.conditions_on == "state"), config.actions)
        self.decoder = decoder
        self.train(False)

    @classmethod
    def of(
        cls, policy: Policy, actions: ActionSpec, decoder: Decoder | None = None, categorical: bool = True
    ) -> "Actor":
        name, size = DECODERS.name_of(type(decoder)) if decoder else None, policy.head.out_features
        config = ActorConfig(policy.preprocessing, actions, size, categorical, name, policy.network, policy.width)
        return cls(config, policy, decoder)

    def train(self, mode: bool = True) -> "Actor":
        """Stay in evaluation mode: with batch statistics, the policy that is updated is not the one that acted."""
        return super().train(False)

    def encoded(self, frames: Tensor) -> Tensor:
        if self.encoder is None:
            return frames
        # Not -1, from which torch's ONNX exporter makes an axis that does not exist.
        windows = frames.unfold(1, self.config.frames_per_code, 1).movedim(frames.ndim, 2).flatten(2, 3)
        return self.encoder(windows.flatten(0, 1)).unflatten(0, windows.shape[:2])

    def forward(self, frames: Tensor) -> Tensor:
        """(B, history, *frame_shape) → (B, actions.size) normalised outputs, such as log-probabilities."""
        return self.outputs(self.policy.trunk(self.encoded(frames)))

    def outputs(self, features: Tensor) -> Tensor:
        latent, actions = self.policy.head(features), self.config.actions
        if self.decoder is None:
            return actions.normalised(latent)
        state = features[:, : self.decoder.n_features]
        if not self.config.categorical:
            return self.decoder(state, latent[:, None])[:, 0]
        codes = torch.eye(self.config.latent_size, device=features.device).expand(len(features), -1, -1)
        return actions.mixture(latent.log_softmax(1), self.decoder(state, codes))

    def fine_tune(self, trainer: Trainer, labels: Labels) -> None:
        """Behaviour cloning on the labels, starting from the present weights."""
        frames = Frames(labels.data, self.config.preprocessing, trainer.device)

        def loss(batch: np.ndarray) -> dict[str, Tensor]:
            return {"loss": labels.spec.loss(self(frames.past(labels.rows[batch])), labels.actions[batch])}

        trainer.fit("decoder/policy", self, loss, np.arange(len(labels.rows)), FINE_TUNING)

    @torch.no_grad()
    def predict(
        self,
        observation: Any,
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        """As in Stable-Baselines3. With a history of more than one frame, `state` carries the earlier ones."""
        preprocessing = self.config.preprocessing
        stacks = preprocessing.from_stacks(observation, batched=np.asarray(episode_start).size > 1)
        if stacks is None:
            current, single = as_batch(preprocessing.adapt(observation, np.asarray(episode_start).size), preprocessing)
            stacks = current[:, None]
        else:
            single = np.ndim(observation) == 4
        missing = preprocessing.history - stacks.shape[1]
        frames = stacks[:, [0] * missing + list(range(stacks.shape[1]))]
        if state is not None and missing and state[0].shape == frames[:, :-1].shape:
            ongoing = np.ones(len(frames), bool) if episode_start is None else ~np.asarray(episode_start, bool).ravel()
            frames[ongoing, :-1] = state[0][ongoing]
        outputs = self(to_tensor(frames, preprocessing, self.policy.head.weight.device))
        distribution = self.config.actions.distribution(outputs)
        actions = self.config.actions.to_env(
            (distribution.mode if deterministic else distribution.sample()).cpu().numpy()
        )
        return actions.squeeze(0) if single else actions, (frames[:, 1:],) if preprocessing.history > 1 else None
