"""Where other people's agents and recordings are. Clone each repository, and name its folder in the variable."""

import os
from pathlib import Path

from latent_actions.errors import InputError

REPOSITORIES = {
    "RL_TRAINED_AGENTS": "DLR-RM/rl-trained-agents",  # The RL Baselines3 Zoo (Raffin, MIT licence).
    "BABY_A3C": "greydanus/baby-a3c",  # Greydanus, Apache licence 2.0.
    "ATARI_HEAD": "nicole-sb/erdos-project-2022--atari-HEAD",  # Part of Atari-HEAD (Zhang et al., 2019).
    # Neither states a licence.
    "DISOUT_PROCGEN": "Nickvanhurck/disout-data-augmentation-procgen",
    "ADVERSARIAL_PATCH": "pzt17/Adversarial-Patch-Attacks-on-Deep-Reinforcement-Learning-Algorithms",
}


def folder(variable: str) -> Path:
    if not (path := os.environ.get(variable)):
        raise InputError(f"Set {variable} to a clone of github.com/{REPOSITORIES[variable]}.")
    return Path(path)
