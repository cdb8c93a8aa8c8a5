"""Records, saves, learns from and labels more frames than this process may hold, and prints what came of it."""

import json
import re
import resource
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np

from latent_actions import LAPO, Trajectories
from latent_actions.data.trajectories import digest
from latent_actions.envs import collect

ALLOWANCE = 640 * 2**20
"""Beyond what the imports took, which depends on the build of torch."""
STRETCH, EPISODE = 24, 2


class Strip(gym.Env):
    """A block goes left or right. The frames are large on disk, and cheap once the networks shrink them to 16×96."""

    observation_space, action_space = gym.spaces.Box(0, 255, (16, 96 * STRETCH, 3), np.uint8), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.steps = self.np_random.integers(30, 60), 0
        return self.frame(), {}

    def step(self, action):
        self.place, self.steps = self.place + 4 * action - 2, self.steps + 1
        return self.frame(), 0.0, False, self.steps == EPISODE, {}

    def frame(self):
        frame = np.zeros(self.observation_space.shape, np.uint8)
        frame[5:11, self.place * STRETCH : (self.place + 5) * STRETCH] = 255
        return frame


def fits_in_memory(data):
    try:
        np.concatenate([episode.observations for episode in data.episodes])
    except MemoryError:
        return False
    return True


if __name__ == "__main__":
    limit = 1024 * int(re.search(r"VmData:\s*(\d+)", Path("/proc/self/status").read_text())[1]) + ALLOWANCE
    resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
    steps = EPISODE * int(1.05 * limit / (EPISODE + 1) / np.prod(Strip.observation_space.shape))
    recording = collect(Strip(), steps, epsilon=1)
    recording.save(sys.argv[1])
    data = Trajectories.load(sys.argv[1])
    intact = digest(data) == digest(recording)
    del recording
    model = LAPO(device="cpu", dynamics="layers", restarts=1, n_codes=4, action_steps=20, policy_steps=5)
    model.learn(data.without_actions()).learn_decoder(data.keep_labels(16), head="code")
    last = Trajectories(data.episodes[-100:])
    outcome = {
        "limit": limit,
        "size": sum(episode.observations.nbytes for episode in data.episodes),
        "intact": intact,
        "accuracy": np.mean(model.infer_actions(last) == last.actions),
        "fits": fits_in_memory(data),
    }
    print(json.dumps(outcome))
