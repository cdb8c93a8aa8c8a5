"""The predictor that sees only the state, which every accuracy stands beside."""

import numpy as np
from torch import Tensor

from latent_actions.lapo.demonstrations import Demonstrations
from latent_actions.lapo.policies.behaviour_cloning import behaviour_cloning
from latent_actions.lapo.settings import Settings
from latent_actions.nn.frames import Frames
from latent_actions.training import Trainer

VECTOR_STEPS, IMAGE_STEPS = (200, 800), (80, 200)
"""The fewest and the most. In between there is one for every so many rows."""
ROWS_A_STEP = 10


def state_only_outputs(trainer: Trainer, name: str, shown: Demonstrations, frames: Frames, rows: np.ndarray) -> Tensor:
    """The outputs, in these `rows` of `frames`, of a small policy that has briefly cloned what is `shown`."""
    vectors = frames.preprocessing.image_size is None
    steps = int(np.clip(len(shown.rows) // ROWS_A_STEP, *(VECTOR_STEPS if vectors else IMAGE_STEPS)))
    settings = Settings(policy_steps=steps, batch_size=128 if vectors else 32, network="mlp" if vectors else "cnn")
    return behaviour_cloning(trainer, name, shown, settings).outputs(frames, rows)
