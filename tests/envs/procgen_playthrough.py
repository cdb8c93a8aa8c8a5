"""Plays every game on the installed back end, and writes all that it showed to the .npz file that is named."""

import sys
from contextlib import closing

import numpy as np

from latent_actions.envs import make_procgen
from latent_actions.envs.procgen.games import GAMES


def playthrough(game):
    """Random play through a few short episodes on each of two copies, and then a reset in the middle of one."""
    with closing(make_procgen(game, 2, max_episode_steps=40)) as env:
        frames, infos = env.reset(seed=0)
        shown, outcomes = [(frames, infos["level"])], []
        for step, actions in enumerate(np.random.default_rng(0).integers(15, size=(100, 2))):
            frames, *outcome, infos = env.step(actions)
            shown.append((frames, infos["level"]))
            outcomes.append(outcome)
            if step == 90:
                frames, infos = env.reset()
                shown.append((frames, infos["level"]))
        frames, levels = zip(*shown, strict=True)
        return {"frames": frames, "levels": levels, "outcomes": outcomes, "backend": env.unwrapped.backend}


if __name__ == "__main__":
    np.savez(sys.argv[1], **{f"{game} {name}": found for game in GAMES for name, found in playthrough(game).items()})
