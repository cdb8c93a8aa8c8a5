"""From whatever layout Stable-Baselines3 hands over to the frames that our networks take."""

import math
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.preprocessing import preprocess_obs
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.type_aliases import PyTorchObs
from torch import Tensor

from latent_actions.agents.wrappers.layouts import is_flattened, mismatch, needs_levels, takes_source, unstacker
from latent_actions.data import Preprocessing
from latent_actions.data.levels import as_levels
from latent_actions.data.parts import Part, split
from latent_actions.nn.frames import as_frames


class FramesExtractor(BaseFeaturesExtractor):
    """Has no weights. Its input must not have been scaled, so the policy sets `normalize_images=False`."""

    def __init__(self, observation_space: spaces.Space, preprocessing: Preprocessing) -> None:
        super().__init__(observation_space, preprocessing.history * math.prod(preprocessing.frame_shape))
        self.captures = takes_source(observation_space, preprocessing, preprocessing.history)
        if not (self.captures or unstacker(observation_space, preprocessing.observation_shape, preprocessing.history)):
            raise mismatch(observation_space, preprocessing)
        self.preprocessing = preprocessing
        unit_range = isinstance(observation_space, spaces.Box) and observation_space.high.max() <= 1
        self.white = 1 if unit_range and observation_space.dtype != np.uint8 else 255

    def forward(self, observations: Tensor | dict[str, Tensor]) -> Tensor:
        frames = _repeat_first_frame(self._captured(observations) if self.captures else self._unstacked(observations))
        return as_frames(frames, self.preprocessing, self.white)

    def read(self, observations: PyTorchObs) -> Tensor:
        """From observations as the environment gives them. Stable-Baselines3 itself knows of no `start`."""
        space = self._observation_space
        return self(preprocess_obs(_from_zero(observations, space), space, normalize_images=False))

    def _unstacked(self, observations: Tensor | dict[str, Tensor], shape: tuple[int, ...] | None = None) -> Tensor:
        """(B, history, *shape)."""
        space, shape = self._observation_space, shape or self.preprocessing.observation_shape
        if isinstance(observations, dict):
            assert isinstance(space, spaces.Dict)
            known = self.preprocessing.capture.entries
            turned = [key for key in space if key in known and known[key].is_transposed(space[key].shape or ())]
            entries = [observations[key].movedim(1, 3) if key in turned else observations[key] for key in space]
            observations = torch.cat([entry.reshape(len(entry), -1) for entry in entries], 1)
        unstack = unstacker(space, shape, self.preprocessing.history)
        assert unstack is not None
        return unstack(observations).reshape(len(observations), -1, *shape)

    def _captured(self, observations: Tensor | dict[str, Tensor]) -> Tensor:
        """By the very code that read the recordings, so that the policy sees the same pixels as in training."""
        space, capture = self._observation_space, self.preprocessing.capture
        if isinstance(observations, dict):
            assert isinstance(space, spaces.Dict)
            chosen = {key: _as_given(observations[key].cpu().numpy(), space[key]) for key in capture.keys}
            return torch.tensor(capture.observe(chosen)[:, None], device=observations[capture.keys[0]].device).float()
        if is_flattened(space, self.preprocessing):
            return observations.flatten(1)[:, None]
        frames = self._unstacked(observations, capture.source_shape)
        given = capture.value_range if needs_levels(space, self.preprocessing) else None
        fitted = capture.fit(as_levels(frames.flatten(0, 1).cpu().numpy(), given or (0, self.white)))
        return torch.tensor(fitted, device=frames.device).unflatten(0, frames.shape[:2]) * (self.white / 255)


def _from_zero(observations: Any, space: spaces.Space) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _from_zero(part, space[key]) for key, part in observations.items()}
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete) and space.start.any():
        return observations - torch.as_tensor(space.start, device=observations.device)
    return observations


def _as_given(batch: np.ndarray, space: spaces.Space) -> np.ndarray:
    """Undoes Stable-Baselines3's preprocessing."""
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        part = Part.of("", space, flat=True)
        return np.stack([one_hot.argmax(1) for one_hot in split(batch, part.counts)], 1) + part.starts
    return batch.astype(space.dtype)


def _repeat_first_frame(frames: Tensor) -> Tensor:
    """VecFrameStack fills the time before an episode with zeros, where training repeated the first frame."""
    if frames.shape[1] == 1:
        return frames
    blank = (frames[:, :-1] == 0).flatten(2).all(2).cumprod(1).sum(1, keepdim=True)
    sources = torch.maximum(torch.arange(frames.shape[1], device=frames.device), blank)
    return frames[torch.arange(len(frames), device=frames.device)[:, None], sources]
