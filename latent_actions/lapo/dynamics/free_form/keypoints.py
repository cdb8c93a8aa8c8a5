"""`joint` for a body before a still camera, whose inverse dynamics model sees only how keypoints move."""

import torch
from torch import Tensor, nn

from latent_actions.data import Preprocessing
from latent_actions.lapo.demonstrations import Labels
from latent_actions.lapo.dynamics.base import Inference
from latent_actions.lapo.dynamics.free_form.joint import JointModel
from latent_actions.lapo.settings import Settings
from latent_actions.nn.frames import Frames
from latent_actions.nn.inputs import Standardise, squashed
from latent_actions.nn.keypoints import COUNT, Keypoints
from latent_actions.nn.layers import mlp
from latent_actions.nn.trunks import Trunk
from latent_actions.training import Schedule, Trainer

NEAR = 0.04
"""In sides of the image. The line between two points that are nearer than this has no direction to speak of."""


class MotionTrunk(Trunk):
    size = 128

    def __init__(self, preprocessing: Preprocessing, n_frames: int, width: int | None = None) -> None:
        super().__init__(preprocessing, n_frames, width)
        n_motions = (n_frames - 1) * (2 * COUNT + COUNT * (COUNT - 1) // 2)
        self.keypoints, self.standardise = Keypoints(preprocessing.frame_shape), Standardise(n_motions)
        self.layers = nn.Sequential(*mlp(n_motions, self.size, self.size), nn.SiLU())

    def fit(self, frames: Tensor) -> None:
        self.standardise.fit(self.motions(frames))

    @torch.no_grad()
    def motions(self, frames: Tensor) -> Tensor:
        """In each step, how far every point moves, and how far the line between every two turns.

        A joint turns such a line alike in every pose, so a few labels tell what it does in all of them.
        """
        points = self.keypoints(frames)
        first, second = torch.triu_indices(COUNT, COUNT, 1)
        lines = points[:, :, first] - points[:, :, second]
        before, after = lines[:, :-1], lines[:, 1:]
        cross = before[..., 0] * after[..., 1] - before[..., 1] * after[..., 0]
        turns = torch.atan2(cross, (before * after).sum(3) + NEAR**2)
        return torch.cat([points.diff(dim=1).flatten(1), turns.flatten(1)], 1)

    def forward(self, frames: Tensor) -> Tensor:
        return self.describe(self.motions(frames))

    def describe(self, motions: Tensor) -> Tensor:
        return self.layers(squashed(self.standardise(motions)))


class KeypointModel(JointModel):
    """A network that reads pixels can learn a few labels by heart. The keypoints are found without any."""

    needs, least_history = "images, and actions that are not Discrete", 2
    image_schedule = Schedule(600, 16, 3e-3, weight_decay=0.1)
    trunk: MotionTrunk

    @classmethod
    def suits(cls, preprocessing: Preprocessing, settings: Settings) -> bool:
        return super().suits(preprocessing, settings) and preprocessing.image_size is not None

    @property
    def fits_features_to_labels(self) -> bool:
        return False

    def fit(self, trainer: Trainer, name: str, frames: Frames, restart: int, labels: Labels | None = None) -> None:
        self.trunk.keypoints.fit(trainer, f"{name}/keypoints", frames, self.settings.action_steps)
        super().fit(trainer, name, frames, restart, labels)

    def infer(self, window: Tensor) -> Inference:
        motions = self.trunk.motions(window)
        latent = self.head(self.trunk.describe(motions))
        return Inference(torch.cdist(latent.detach(), self.centres).argmin(1), latent, motions)

    def _trunk_class(self) -> type[Trunk]:
        return MotionTrunk
