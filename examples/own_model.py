"""A dynamics model, a policy network and a decoder of your own. Copy this file anywhere, and in its folder:

latent-actions train --env CartPole-v1 --dynamics own_model:Additive --network own_model:Tanh \\
    --decoder auto,own_model:NearestMean --out run
latent-actions report run --import own_model
python own_model.py
"""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from latent_actions import LAPO, Backbone, Decoder, Inference, LatentActionModel, Schedule, register
from latent_actions.agents import evaluate, train


@register("additive")
class Additive(LatentActionModel):
    """x′ - x = A x + b[â]: linear dynamics, and a constant effect for each code."""

    vector_schedule = Schedule(steps=400, batch_size=256, learning_rate=1e-2)

    def __init__(self, preprocessing: Any, settings: Any) -> None:
        super().__init__(preprocessing, settings)
        self.drift = nn.Linear(preprocessing.frame_shape[0], self.units.size, bias=False)
        self.effects = nn.Parameter(torch.randn(self.latent_size, self.units.size))

    def step(self, past: Tensor, latents: Tensor) -> Tensor:
        """The forward dynamics model: (B, history, D) and (B, M, codes) → (B, M, D)."""
        return self.drift(past[:, -1])[:, None] + latents @ self.effects

    def infer(self, window: Tensor) -> Inference:
        """The inverse dynamics model: a code is the likelier, the better it explains the transition."""
        errors = self.errors(window)
        return Inference.categorical(logits=-10 * errors, features=errors)


@register("tanh")
class Tanh(Backbone):
    size = 64
    schedule = Schedule(steps=600, batch_size=256, learning_rate=5e-3)

    def __init__(self, preprocessing: Any, n_frames: int, width: int | None = None) -> None:
        super().__init__(preprocessing, n_frames, width)
        n_inputs = n_frames * preprocessing.frame_shape[0]
        self.layers = nn.Sequential(nn.Flatten(), nn.BatchNorm1d(n_inputs), nn.Linear(n_inputs, self.size), nn.Tanh())

    def forward(self, frames: Tensor) -> Tensor:
        return self.layers(frames)


@register("nearest-mean")
class NearestMean(Decoder):
    """An action is the likelier, the nearer a transition's features are to the mean of those that it labels."""

    title, conditions_on = "nearest mean", "transition"
    means: Tensor

    def __init__(self, latent_size: int, n_features: int, spec: Any) -> None:
        super().__init__(latent_size, n_features, spec)
        self.register_buffer("means", torch.zeros(spec.size, n_features))

    def fit(self, trainer: Any, features: Tensor, latents: Tensor, actions: Tensor, power: float = 1) -> None:
        members = self.spec.vectors(actions)
        self.means.copy_(members.T @ features / members.sum(0).clamp(min=1)[:, None])

    def forward(self, features: Tensor, latents: Tensor) -> Tensor:
        """(B, F) and (B, M, codes) → (B, M, actions) log-probabilities."""
        logits = -torch.cdist(features, self.means).square()
        return logits.log_softmax(1)[:, None].expand(-1, latents.shape[1], -1)


def main(out: Path = Path("runs/own_model"), **settings: Any) -> float:
    settings = {"steps": 5000, "labels": 64, "finetune_steps": 0, "episodes": 5} | settings
    # With "auto" beside it, this decoder is cross-validated against the built-in ones.
    run = train(env="CartPole-v1", dynamics=Additive, network=Tanh, decoder=["auto", NearestMean], out=out, **settings)
    for tried in run.metrics["decoder"]["fit"]["decoders"]:
        print(f"{tried['title']}: {tried['score']:.0%} right, with a weight of {tried['weight']:.2f}")
    return evaluate(LAPO.load(out), "CartPole-v1", episodes=5).mean


if __name__ == "__main__":
    print(f"mean return {main():.0f}")
