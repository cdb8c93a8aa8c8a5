"""Stepping single and vector environments, under any autoreset mode, into whole episodes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from latent_actions.data.episode import Ending, Episode, as_observations, blocks, is_stack, require_finite
from latent_actions.data.levels import usual_range
from latent_actions.data.spool import ScratchFile, spooled
from latent_actions.envs.batches import Unbatch
from latent_actions.envs.demonstrators import Infos
from latent_actions.errors import InputError
from latent_actions.spaces import action_spec

Choice = tuple[np.ndarray, np.ndarray]
"""N actions in their stored form, and which of them are random."""
Actor = Callable[[Sequence[Any], Infos, np.ndarray], Choice]
"""Takes N observations, their infos, and which of them begin an episode."""
Store = Callable[[Any], np.ndarray]
"""Copies one observation into the array that is recorded."""
FRAME_LOST = "frame_lost"
"""Set in an episode's last info if the observation beside it is a stand-in. That transition is not recorded."""
UNFINISHED_BYTES = 128 * 2**20
"""The memory that the frames of all unfinished episodes share."""


def as_array(space: gym.Space, observation: Any) -> np.ndarray:
    """A copy of an observation. One from a space other than `Box` is flattened, a discrete one to one-hot."""
    return np.array(observation if isinstance(space, gym.spaces.Box) else gym.spaces.flatten(space, observation))


def flat_size(space: gym.Space) -> int | None:
    """None where Gymnasium cannot flatten the space to an array. `is_np_flattenable` raises on a custom one."""
    try:
        return gym.spaces.flatdim(space)
    except (NotImplementedError, ValueError):
        return None


@dataclass
class _EpisodeBuffer:
    """An episode in the making. Whenever its `frames` fill `most_bytes`, they go to `scratch` as `earlier` ones."""

    store: Store
    first_info: Mapping[str, Any]
    scratch: ScratchFile
    most_bytes: int
    earlier: list[Callable[[], np.ndarray]] = field(default_factory=list)
    frames: list[np.ndarray] = field(default_factory=list)
    hidden_states: list[np.ndarray] = field(default_factory=list)
    steps: list[tuple[Any, float, bool]] = field(default_factory=list)
    success: bool | None = None

    def see(self, observation: Any, info: Mapping[str, Any]) -> "_EpisodeBuffer":
        if self.frames and len(self.frames) * self.frames[0].nbytes >= self.most_bytes:
            self.earlier.append(self.scratch.put(np.stack(self.frames)))
            self.frames.clear()
        self.frames.append(self.store(observation))
        if "hidden_state" in info:
            self.hidden_states.append(np.array(info["hidden_state"]))
        self.success = bool(info["is_success"]) if "is_success" in info else None
        return self

    def finish(self, ending: Ending) -> Episode:
        actions, rewards, explored = map(np.array, zip(*self.steps, strict=True))
        hidden_states = np.stack(self.hidden_states) if len(self.hidden_states) == len(actions) + 1 else None
        environment, level = (
            value if isinstance(value := self.first_info.get(key), int | str | np.integer) else None
            for key in ("environment", "level")
        )
        details: dict[str, Any] = {"environment": environment, "level": level, "known": np.ones(len(actions), bool)}
        return Episode(
            self._observations(), actions, rewards, explored, hidden_states, ending, **details, success=self.success
        )

    def _observations(self) -> np.ndarray:
        frames = np.stack(self.frames)
        if not self.earlier:
            return frames
        frames = spooled(chain((fetch() for fetch in self.earlier), [frames]))
        if is_stack(frames.shape[1:]) or (stored := as_observations(frames[:1]).dtype) == frames.dtype:
            return frames
        # `Episode` would convert them all at once, in memory.
        require_finite(frames)
        value_range = usual_range(blocks(frames), whole_recording=True) if stored == np.uint8 else None
        return spooled(as_observations(block, value_range) for block in blocks(frames))


class _Borrowed(gym.Wrapper):
    """Before Gymnasium 1.4, a vector environment writes to its copies' metadata, and closes them when it is deleted."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.metadata = dict(env.metadata)

    def close(self) -> None:
        pass


def as_vector(env: gym.Env | VectorEnv) -> VectorEnv:
    """Closing the result of a single environment leaves that environment open."""
    if isinstance(env, VectorEnv):
        return env
    if not isinstance(env, gym.Env):
        raise InputError(f"A {type(env).__name__} cannot be recorded; give an id, a gymnasium.Env or a VectorEnv.")
    return gym.vector.SyncVectorEnv([lambda: _Borrowed(env)], autoreset_mode=AutoresetMode.DISABLED)


def record(
    env: VectorEnv, actor: Actor, steps: int, seed: int, store: Store | None = None, unfinished: Ending = "truncated"
) -> Iterator[Episode]:
    """Yield episodes of exactly `steps` transitions in all. None spans a reset.

    Those that are still running after the last step come last, with the ending `unfinished`.
    """
    store = store or partial(as_array, env.single_observation_space)
    with closing(ScratchFile()) as scratch:
        yield from _record(env, actor, steps, seed, store, unfinished, scratch)


def _record(
    env: VectorEnv, actor: Actor, steps: int, seed: int, store: Store, unfinished: Ending, scratch: ScratchFile
) -> Iterator[Episode]:
    spec, unbatch = action_spec(env.single_action_space), Unbatch(env)
    # Before Gymnasium 1.4 the metadata is shared, and tells of the last vector environment that was made.
    declared = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
    mode = AutoresetMode(getattr(env.unwrapped, "autoreset_mode", declared))

    def begin(copy: int) -> _EpisodeBuffer:
        buffer = _EpisodeBuffer(store, infos[copy], scratch, UNFINISHED_BYTES // env.num_envs)
        return buffer.see(observations[copy], infos[copy])

    observations, infos = unbatch(*env.reset(seed=seed))
    buffers: list[_EpisodeBuffer | None] = [begin(copy) for copy in range(env.num_envs)]
    while steps:
        actions, explored = actor(observations, infos, np.array([not (buffer and buffer.steps) for buffer in buffers]))
        batch, rewards, terminated, truncated, batch_infos = env.step(spec.to_env(actions))
        observations, infos = unbatch(batch, batch_infos)
        ended = np.logical_or(terminated, truncated)
        for copy, buffer in enumerate(buffers):
            if buffer is None:  # This step was the copy's reset, and its action was ignored.
                buffers[copy] = begin(copy)
            elif steps:
                observation, info = observations[copy], infos[copy]
                if ended[copy] and mode == AutoresetMode.SAME_STEP:
                    observation, info = info["final_obs"], info.get("final_info", {})
                if not (ended[copy] and info.get(FRAME_LOST)):
                    steps -= 1
                    buffer.steps.append((actions[copy], rewards[copy], explored[copy]))
                    buffer.see(observation, info)
                if ended[copy]:
                    if buffer.steps:
                        yield buffer.finish("terminated" if terminated[copy] else "truncated")
                    buffers[copy] = begin(copy) if mode == AutoresetMode.SAME_STEP else None
        if steps and ended.any() and mode == AutoresetMode.DISABLED:
            fresh, fresh_infos = unbatch(*env.reset(options={"reset_mask": ended}))
            for copy in np.flatnonzero(ended).tolist():
                observations[copy], infos[copy] = fresh[copy], fresh_infos[copy]
                buffers[copy] = begin(copy)
    yield from (buffer.finish(unfinished) for buffer in buffers if buffer and buffer.steps)
