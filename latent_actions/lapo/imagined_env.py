"""The forward dynamics model as a Gymnasium environment."""

import string
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from latent_actions.data import Trajectories
from latent_actions.data.drawing import Traces, enlarged
from latent_actions.data.episode import is_image
from latent_actions.errors import InputError, require_at_least
from latent_actions.lapo.codes.rollouts import as_recorded, roll_out, typical_latents
from latent_actions.lapo.dynamics.base import RARE
from latent_actions.lapo.model import LAPO, learned_by

KEYS = string.digits + string.ascii_lowercase


class ImaginedEnv(gym.Env):
    """Starts from a recorded moment, and from then on shows what the forward dynamics model predicts.

    The actions are `Discrete`, one for each code that is in use. The observations are as the recordings hold them. An
    episode never terminates, since the model does not know what ends one.

    Args:
        model: With at least stage 1.
        videos: The recordings in which episodes start. Their actions are not seen.
        reward: A function of the observation, the code and the next observation. Without one, every reward is 0.
        horizon: The steps after which an episode is truncated. The model's errors add up, so keep it short.
        render_mode: "rgb_array" gives an image enlarged, or a chart of a vector's first entries.

    Attributes:
        codes: The code that each action stands for.
    """

    metadata: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(
        self,
        model: LAPO,
        videos: Trajectories,
        *,
        reward: Callable[[np.ndarray, int, np.ndarray], float] | None = None,
        horizon: int = 32,
        render_mode: str | None = None,
    ) -> None:
        require_at_least(1, horizon=horizon)
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise InputError(f"render_mode is {render_mode!r}; use 'rgb_array', or leave it out.")
        if not isinstance(videos, Trajectories):
            raise InputError(f"The recordings are a {type(videos).__name__}; pass Trajectories.load(path).")
        self.render_mode, self._reward, self._horizon = render_mode, reward, horizon
        self._model = learned_by(model).require_dynamics("ImaginedEnv")
        self._frames, latents = self._model.windows(videos), typical_latents(self._model, videos, RARE)
        self.codes: list[int] = list(latents)
        self._latents = torch.stack(list(latents.values()))
        self.action_space = gym.spaces.Discrete(len(self.codes))
        self._traces, shape = None, videos.observation_shape
        box = gym.spaces.Box
        self.observation_space = box(0, 255, shape, np.uint8) if is_image(shape) else box(-np.inf, np.inf, shape)
        if self._model.preprocessing.image_size is None:
            states = self._frames.windows.past(self._frames.sample(2000, np.random.default_rng(0)))[:, -1]
            self._traces = Traces.suiting(states.reshape(len(states), -1))
        self._past = self._frames.past(self._frames.rows[:1])
        roll_out(self._model, self._past, self._latents[None, :1])  # One with no forward model is refused at once.
        self._seen: list[np.ndarray] = []

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Start where a random transition does, or the one whose number is `options["row"]`. The info has the `row`."""
        super().reset(seed=seed)
        count = len(self._frames.rows)
        row = int(options["row"] if options and "row" in options else self.np_random.integers(count))
        if not 0 <= row < count:
            raise InputError(f"The recordings have no transition {row}; count from 0 to {count - 1}.")
        self._past, self._seen = self._frames.past(np.array([row])), [self._frames.windows.past(np.array([row]))[0, -1]]
        return self._seen[-1].copy(), {"row": row}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """The info has the action's `code`."""
        if not self._seen:
            raise gym.error.ResetNeeded("Call reset before step.")
        if not 0 <= (index := int(action)) < len(self.codes):
            raise InputError(f"The action is {action}; give one from 0 to {len(self.codes) - 1}.")
        frames, code = roll_out(self._model, self._past, self._latents[None, index, None]), self.codes[index]
        self._past = torch.cat([self._past, frames], 1)[:, -self._model.history :]
        self._seen.append(as_recorded(frames[:, -1:], self._model.preprocessing)[0, 0])
        reward = float(self._reward(self._seen[-2], code, self._seen[-1])) if self._reward else 0.0
        return self._seen[-1].copy(), reward, False, len(self._seen) > self._horizon, {"code": code}

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        if self._traces is None:
            return enlarged(self._model.preprocessing.capture.pictures(self._seen[-1][None])[0])
        return self._traces.draw(np.reshape(self._seen, (len(self._seen), -1)), self._horizon)

    def get_keys_to_action(self) -> dict[tuple[str, ...], int]:
        """For `gymnasium.utils.play`: the digits and then the letters, in the order of the actions."""
        return {(key,): action for action, key in enumerate(KEYS[: len(self.codes)])}
