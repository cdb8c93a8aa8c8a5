"""How many frames a policy needs, and which backbone, by short trials that are judged on held-out stretches."""

from dataclasses import replace
from functools import partial

import numpy as np
from torch import Tensor, nn
from torch.nn import functional as F

from latent_actions.data import Preprocessing, Trajectories
from latent_actions.lapo.demonstrations import Demonstrations
from latent_actions.lapo.policies.base import Policy
from latent_actions.lapo.policies.behaviour_cloning import states_of
from latent_actions.lapo.settings import Settings
from latent_actions.nn.frames import Frames
from latent_actions.nn.layers import zeroed
from latent_actions.spaces import ActionSpec
from latent_actions.training import Trainer, in_batches, sample_rows, threads_for

LENGTHS, EARLIER_ACTIONS = (2, 4), 2
IMAGE_STEPS, VECTOR_STEPS = 400, 1200
"""A perceptron that is trained for less leans on earlier frames, even where the demonstrator has no memory."""
JUDGED_ROWS, STRETCH, FEWEST_ROWS = 2500, 100, 1000
CLEAR, SLIGHT, LEAST_NATS = 0.05, 0.015, 0.015
"""What a costlier choice must take off the validation loss. One image shows no speed, so a slight share is enough."""
CENTRED_STEPS = 1500
"""As long as `cnn` takes."""


def by_trials(
    trainer: Trainer,
    name: str,
    videos: Trajectories,
    actions: Tensor,
    spec: ActionSpec,
    settings: Settings,
    like: Preprocessing,
    suggested: str,
) -> tuple[Frames, Settings]:
    """The states and the settings with which to clone the `actions` of every row. Only Discrete ones are tried.

    Each trial is also told the last actions. Without them, earlier frames would always win by showing what the
    demonstrator has just done, and a policy that learns to repeat itself plays badly (de Haan et al., 2019).

    Args:
        suggested: The backbone that would be used otherwise.
    """
    best = states_of(videos, settings, trainer.device, like=like)
    lengths = [n for n in LENGTHS if n > best.preprocessing.history and settings.policy_history == "auto"]
    contested = settings.network == "auto" and suggested == "cnn"
    if not spec.categorical or len(videos) < FEWEST_ROWS or not (lengths or contested):
        return best, settings
    trial = partial(_loss, trainer, name, Demonstrations(best, best.rows, actions, spec), settings.policy_steps)
    quick = "mlp" if like.image_size is None else "cnn"
    least = trial(best, quick)
    for length in lengths:
        longer = Frames(videos, replace(best.preprocessing, history=length), trainer.device)
        if not _less(loss := trial(longer, quick), least, CLEAR if like.image_size is None else SLIGHT):
            break
        best, least = longer, loss
    if contested and _less(trial(best, "centred"), least, CLEAR):
        return best, replace(settings, network="centred", policy_steps=settings.policy_steps or CENTRED_STEPS)
    return best, settings


def _less(loss: float, other: float, share: float) -> bool:
    return loss < other - max(share * other, LEAST_NATS)


def _loss(trainer: Trainer, name: str, shown: Demonstrations, steps: int | None, frames: Frames, network: str) -> float:
    seen, size = frames.preprocessing, shown.outputs.size
    name, held_out = f"{name}/trial/{network}, history {seen.history}", shown.rows // STRETCH % 8 == 3
    actions = F.one_hot(F.pad(shown.actions, (0, 1), value=size), size + 1).float()
    with trainer.seeded(f"{name}/weights"):
        policy = Policy(seen, size, network)
        habit = zeroed(nn.Linear(EARLIER_ACTIONS * (size + 1), size))
    both = nn.ModuleList([policy, habit]).to(trainer.device)

    def losses(rows: np.ndarray) -> Tensor:
        earlier = actions[frames.windows.neighbours(rows, np.arange(-EARLIER_ACTIONS, 0))].flatten(1)
        return F.cross_entropy(policy(frames.past(rows)) + 5 * habit(earlier), shown.actions[rows], reduction="none")

    with threads_for(seen):
        policy.trunk.fit(frames.typical(trainer.rng(name))[:, : seen.history])
        usual = VECTOR_STEPS if seen.image_size is None else IMAGE_STEPS
        schedule = replace(policy.trunk.schedule, steps=min(usual, steps or usual))
        trainer.fit(name, both, lambda rows: {"loss": losses(rows).mean()}, shown.rows[~held_out], schedule)
        judged = sample_rows(shown.rows[held_out], JUDGED_ROWS, trainer.rng("history"))
        loss = in_batches(losses, judged, frames.batch_size).mean().item()
    trainer.log("trials", {network: loss}, seen.history)
    return loss
