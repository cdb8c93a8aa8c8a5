"""For people's continuous actions: chunks of them, by flow matching (Lipman et al., 2023; Zhao et al., 2023).

People pause, and go round an obstacle on either side. Regression would average those ways and stay put. A flow from
noise to the next few actions picks one way, and a chunk carries on through a pause.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from latent_actions.data import Preprocessing
from latent_actions.errors import InputError
from latent_actions.lapo.demonstrations import Demonstrations
from latent_actions.lapo.policies.base import Backbone, Policy
from latent_actions.nn.inputs import Standardise
from latent_actions.nn.layers import zeroed
from latent_actions.spaces import ActionSpec
from latent_actions.spaces.box import COMPONENTS
from latent_actions.spaces.clipped_mixture import ClippedMixture
from latent_actions.training import Schedule, Trainer, doubles, in_batches

CHUNK, EULER_STEPS, BLOCKS, WAVES = 12, 5, 3, 64
STILL = 0.1
"""A step is a pause if nothing changes by this share of its usual change."""
SPREAD = 0.05
"""The deviation of sampled actions, in half ranges."""


class Flow(nn.Module):
    """From the last two frames to a chunk of actions from -1 to 1. It learns what a linear policy leaves of them."""

    usual_change: Tensor
    linear: Tensor
    unit: Tensor

    def __init__(self, preprocessing: Preprocessing, n_parts: int, width: int) -> None:
        super().__init__()
        size, chunk = preprocessing.frame_shape[0], CHUNK * n_parts
        self.standardise = Standardise(size, preprocessing.columns.binary)
        self.register_buffer("usual_change", torch.ones(size))
        self.register_buffer("linear", torch.zeros(2 * size + 1, chunk))
        self.register_buffer("unit", torch.tensor(0.0))
        self.waves = nn.Linear(size, WAVES)
        nn.init.normal_(self.waves.weight, std=(5 / size) ** 0.5)
        nn.init.uniform_(self.waves.bias, 0, 2 * torch.pi)
        self.context = nn.Sequential(nn.Linear(2 * size + WAVES, width), nn.SiLU(), nn.Linear(width, width))
        self.direct, self.noisy, self.out = (
            nn.Linear(2 * size, width),
            nn.Linear(chunk + 1, width),
            nn.Linear(width, chunk),
        )
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.SiLU(), nn.Linear(width, width))
            for _ in range(BLOCKS)
        )

    def forward(self, before: Tensor, now: Tensor) -> tuple[Tensor, Tensor]:
        """The chunk that the flow carries the centre of the noise to, so always the same one, and the `context`."""
        inputs = self.inputs(before, now)
        context, base = self.context_of(inputs), self.base(inputs)
        point = torch.zeros_like(base)
        for step in range(EULER_STEPS):
            point = (
                point + self.velocity(context, point, torch.full_like(point[:, :1], step / EULER_STEPS)) / EULER_STEPS
            )
        return base + self.unit * point, context

    def inputs(self, before: Tensor, now: Tensor) -> Tensor:
        change = (now - before) / self.usual_change
        return torch.cat([self.standardise(now), change.sign() * change.abs().log1p() / 1.5], 1)

    def base(self, inputs: Tensor) -> Tensor:
        return F.pad(inputs, (0, 1), value=1) @ self.linear

    def context_of(self, inputs: Tensor) -> Tensor:
        waves = self.waves(inputs[:, : self.waves.in_features]).sin()
        return self.direct(inputs) + self.context(torch.cat([inputs, waves], 1))

    def velocity(self, context: Tensor, point: Tensor, time: Tensor) -> Tensor:
        hidden = context + self.noisy(torch.cat([point, 4 * time - 2], 1))
        for block in self.blocks:
            hidden = hidden + block(hidden)
        return self.out(hidden)

    def fit_linear(self, inputs: Tensor, chunks: Tensor) -> None:
        design = doubles(F.pad(inputs, (0, 1), value=1))
        ridge = 1e-6 * len(design) * torch.eye(design.shape[1]).to(design)
        self.linear.copy_(torch.linalg.solve(design.T @ design + ridge, design.T @ doubles(chunks)))
        self.unit.copy_((chunks - self.base(inputs)).std() + 1e-6)


class ChunkBackbone(Backbone):
    """Its first features are the action, which the head passes on. Reinforcement learning leaves the flow as it is.

    The action is the mean of what the chunks from the latest frames say of the present step. So the policy keeps no
    plan between steps, and is a function of its history, as Stable-Baselines3 and ONNX need.
    """

    size, schedule, most_epochs = 192, Schedule(40_000, 128, 3e-3, weight_decay=0.05), 150
    needs, chunked = "vector observations", True

    def __init__(self, preprocessing: Preprocessing, n_frames: int, width: int | None = None) -> None:
        super().__init__(preprocessing, n_frames, width)
        self.preprocessing, self.width = preprocessing, self.size

    @classmethod
    def suits(cls, preprocessing: Preprocessing) -> bool:
        return preprocessing.image_size is None

    def build_for(self, n_outputs: int) -> None:
        self.n_parts = max(1, (n_outputs // COMPONENTS - 1) // 2)
        self.flow, self.size = Flow(self.preprocessing, self.n_parts, self.width), self.n_parts + self.width

    def fit(self, frames: Tensor) -> None:
        self.flow.standardise.fit(frames[:, -1])
        if frames.shape[1] > 1:
            changes = (frames[:, -1] - frames[:, -2]).abs()
            self.flow.usual_change.copy_(changes.quantile(0.9, 0).maximum(changes.mean(0)) + 1e-12)

    @torch.no_grad()
    def forward(self, frames: Tensor) -> Tensor:
        frames = frames[:, -CHUNK - 1 :] if frames.shape[1] > 1 else torch.cat([frames, frames], 1)
        count = frames.shape[1] - 1
        found = self.flow(frames[:, :-1].flatten(0, 1), frames[:, 1:].flatten(0, 1))
        chunks, contexts = (part.reshape(-1, count, part.shape[1]) for part in found)
        present = [chunks[:, -1 - age, age * self.n_parts : (age + 1) * self.n_parts] for age in range(count)]
        return torch.cat([torch.stack(present).mean(0), contexts[:, -1].tanh()], 1)

    def clone(
        self, policy: Policy, trainer: Trainer, name: str, shown: Demonstrations, schedule: Schedule, dynamics: Any
    ) -> None:
        spec, flow, frames = shown.outputs, self.flow, shown.frames
        if not (isinstance(spec, ActionSpec) and spec.continuous):
            raise InputError("The chunks network clones continuous actions, and not latent ones; use network 'auto'.")
        offsets = np.array([-1 if frames.preprocessing.history > 1 else 0, 0])
        inputs = in_batches(
            lambda rows: flow.inputs(*frames.around(rows, offsets).unbind(1)), shown.rows, frames.batch_size
        )
        chunks = spec.vectors(shown.actions)[self._ahead(shown)].flatten(1)
        if not flow.unit:  # A budget goes on with the one that there is.
            flow.fit_linear(inputs, chunks)
        targets = (chunks - flow.base(inputs)) / flow.unit

        def loss(batch: np.ndarray) -> dict[str, Tensor]:
            target = targets[batch]
            noise, time = torch.randn_like(target), torch.rand_like(target[:, :1])
            velocity = flow.velocity(flow.context_of(inputs[batch]), noise.lerp(target, time), time)
            return {"loss": F.mse_loss(velocity, target - noise)}

        trainer.fit(name, flow, loss, np.arange(len(shown.rows)), schedule)
        self._pass_on(policy.eval().head)

    def _ahead(self, shown: Demonstrations) -> np.ndarray:
        """(len(rows), CHUNK) the places of each row's next actions. An episode's last is held.

        Pauses are left out, since a policy that has no clock would never end one.
        """

        def moves(rows: np.ndarray) -> Tensor:
            return (shown.frames.around(rows, np.arange(2)).diff(dim=1)[:, 0].abs() / self.flow.usual_change).amax(1)

        episodes = ((shown.frames.windows.steps == 0).cumsum() - 1)[shown.rows]
        lasts = episodes.searchsorted(episodes, "right") - 1
        moving = in_batches(moves, shown.rows, shown.frames.batch_size).cpu().numpy() > STILL
        kept = np.union1d(np.flatnonzero(moving), lasts)
        ahead = kept.searchsorted(np.arange(len(episodes)))[:, None] + np.arange(CHUNK)
        return np.minimum(kept[ahead.clip(max=len(kept) - 1)], lasts[:, None])

    @torch.no_grad()
    def _pass_on(self, head: nn.Linear) -> None:
        actions = F.pad(torch.eye(self.n_parts), (0, 0, 0, 1))
        outputs = ClippedMixture.outputs_for(actions, SPREAD, COMPONENTS)
        zeroed(head).bias.copy_(outputs[-1])
        head.weight[:, : self.n_parts] = (outputs[:-1] - outputs[-1]).T
