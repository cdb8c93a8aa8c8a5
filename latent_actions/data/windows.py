"""Random access to the frames around each transition. Holds observations and nothing else."""

import numpy as np

from latent_actions.data.trajectories import Trajectories

# Up to this size the frames are copied into one array, so that a batch is a single indexing operation.
IN_MEMORY_BYTES = 128 * 2**20


class Windows:
    """For transition t: the `history` frames up to and including t, then the `future` frames after it.

    Row numbers count transitions in episode order. No window leaves its episode: one that reaches before the
    start repeats the first frame, and one that reaches past the end repeats the last.

    Attributes:
        steps: (len,) each row's position within its episode.
        complete: The rows whose future frames all exist, which are the ones to train on.
    """

    def __init__(self, data: Trajectories, *, history: int = 1, future: int = 1) -> None:
        self.history, self.future = history, future
        self.observation_shape = data.observation_shape
        self._frames = [episode.observations for episode in data.episodes]
        self._lengths = np.array([len(episode) for episode in data.episodes])
        self._firsts = (self._lengths + 1).cumsum() - (self._lengths + 1)
        self._episodes = np.repeat(np.arange(len(self._lengths)), self._lengths)
        self.steps = np.arange(len(self._episodes)) - (self._lengths.cumsum() - self._lengths)[self._episodes]
        self.complete = np.flatnonzero(self.steps + future <= self._lengths[self._episodes])
        small = sum(frames.nbytes for frames in self._frames) <= IN_MEMORY_BYTES
        self._joined = np.concatenate(self._frames) if small else None

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        """(len(rows), history + future, *observation_shape)."""
        return self.around(rows, np.arange(1 - self.history, self.future + 1))

    def episode_lengths(self, rows: np.ndarray) -> np.ndarray:
        return self._lengths[self._episodes[rows]]

    def neighbours(self, rows: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """(len(rows), len(offsets)) the rows so many steps later, or -1 where the episode has none."""
        steps = self.steps[rows, None] + offsets
        return np.where((steps >= 0) & (steps < self.episode_lengths(rows)[:, None]), rows[:, None] + offsets, -1)

    def past(self, rows: np.ndarray) -> np.ndarray:
        """(len(rows), history, *observation_shape): what a policy may see."""
        return self.around(rows, np.arange(1 - self.history, 1))

    def around(self, rows: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """(len(rows), len(offsets), *observation_shape): the frames so many steps after each row's current one."""
        return self._read(self._numbers(rows, offsets))

    def distinct(self, rows: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`around` without repeats: (N, *observation_shape) frames, and (len(rows), len(offsets)) indices into them."""
        numbers, indices = np.unique(self._numbers(rows, offsets), return_inverse=True)
        return self._read(numbers[:, None])[:, 0], indices.reshape(len(rows), len(offsets))

    def _numbers(self, rows: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """Frames are numbered through all the episodes."""
        episodes = self._episodes[rows, None]
        return self._firsts[episodes] + np.clip(self.steps[rows, None] + offsets, 0, self._lengths[episodes])

    def _read(self, numbers: np.ndarray) -> np.ndarray:
        """Each row of `numbers` lies in one episode."""
        if self._joined is not None:
            return self._joined.take(numbers, 0)
        episodes = np.searchsorted(self._firsts, numbers[:, 0], "right") - 1
        frames = np.empty((*numbers.shape, *self.observation_shape), self._frames[0].dtype)
        for window, episode, positions in zip(frames, episodes, numbers - self._firsts[episodes, None], strict=True):
            window[...] = self._frames[episode][positions]
        return frames
