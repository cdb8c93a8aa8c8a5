"""How many frames a policy needs, and which backbone, by short trials that are judged on held-out stretches."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from latent_actions.data import Trajectories
from latent_actions.data.sampling import sample_rows
from latent_actions.lapo.demonstrations import Demonstrations
from latent_actions.lapo.dynamics.base import LatentActionModel
from latent_actions.lapo.policies.base import Policy
from latent_actions.lapo.policies.behaviour_cloning import behaviour_cloning
from latent_actions.lapo.settings import Settings
from latent_actions.nn.frames import Frames
from latent_actions.nn.layers import zeroed
from latent_actions.spaces import ActionSpec
from latent_actions.training import Trainer, in_batches, threads_for

LENGTHS, EARLIER_ACTIONS = (2, 4), 2
IMAGE_STEPS, VECTOR_STEPS = 400, 1200
"""A perceptron that is trained for less leans on earlier frames, even where the demonstrator has no memory."""
JUDGED_ROWS, STRETCH, FEWEST_ROWS = 2000, 100, 1000
CLEAR, SLIGHT, LEAST_NATS = 0.05, 0.015, 0.015
"""What a costlier choice must take off the validation loss. One image shows no speed, so a slight share is enough."""
CENTRED_STEPS = 1500
"""So many steps of the `centred` backbone take as long as the whole schedule of `cnn`."""


def clone_by_trials(
    trainer: Trainer,
    name: str,
    videos: Trajectories,
    shown: Demonstrations,
    settings: Settings,
    dynamics: LatentActionModel | None,
) -> Policy:
    """Behaviour cloning, after trials of whatever `settings` leave open. Those need a Discrete action in every row."""
    seen, spec = shown.frames.preprocessing, shown.outputs
    if not (isinstance(spec, ActionSpec) and spec.categorical and len(shown.rows) == len(videos) >= FEWEST_ROWS):
        return behaviour_cloning(trainer, name, shown, settings, dynamics)
    quick, share = ("mlp", CLEAR) if seen.image_size is None else ("cnn", SLIGHT)
    least = None
    for length in (n for n in LENGTHS if n > seen.history and settings.policy_history == "auto"):
        longer = replace(shown, frames=Frames(videos, replace(seen, history=length), trainer.device))
        least, with_more = _losses(trainer, name, longer, settings, quick, shown.frames.preprocessing.history)
        if not _less(with_more, least, share):
            break
        shown, least = longer, with_more
    if settings.network == "auto" and dynamics and dynamics.backbone == "cnn":
        least = least or _losses(trainer, name, shown, settings, "cnn")[0]
        if _less(_losses(trainer, name, shown, settings, "centred")[0], least, CLEAR):
            settings = replace(settings, network="centred", policy_steps=settings.policy_steps or CENTRED_STEPS)
    return behaviour_cloning(trainer, name, shown, settings, dynamics)


def _less(loss: float, other: float, share: float) -> bool:
    return loss < other - max(share * other, LEAST_NATS)


def _losses(
    trainer: Trainer, name: str, shown: Demonstrations, settings: Settings, network: str, fewer: int | None = None
) -> list[float]:
    """The held-out loss of one network with only its `fewer` latest frames, if those are given, and with all.

    It is also told the last actions. Without them, earlier frames would always win by showing what the demonstrator
    has just done, and a policy that learns to repeat itself plays badly (de Haan et al., 2019).
    """
    frames, size, seen = shown.frames, shown.outputs.size, shown.frames.preprocessing
    name, held_out = f"{name}/trial/{network}, history {seen.history}", shown.rows // STRETCH % 8 == 3
    actions = F.one_hot(F.pad(shown.actions, (0, 1), value=size), size + 1).float()
    histories = [fewer, seen.history] if fewer else [seen.history]
    with trainer.seeded(f"{name}/weights"):
        policy = Policy(seen, size, network)
        habit = zeroed(nn.Linear(EARLIER_ACTIONS * (size + 1), size))
    both = nn.ModuleList([policy, habit]).to(trainer.device)

    def losses(rows: np.ndarray, history: np.ndarray) -> Tensor:
        # The earliest frame that a row may see stands in for those before it, as at the start of an episode.
        past = frames.around(rows, np.maximum(np.arange(1 - seen.history, 1), 1 - history[:, None]))
        earlier = actions[frames.windows.neighbours(rows, np.arange(-EARLIER_ACTIONS, 0))].flatten(1)
        return F.cross_entropy(policy(past) + 5 * habit(earlier), shown.actions[rows], reduction="none")

    def loss(rows: np.ndarray) -> dict[str, Tensor]:
        return {"loss": losses(rows, np.array(histories)[rows % len(histories)]).mean()}

    def held_out_losses(rows: np.ndarray) -> Tensor:
        return torch.stack([losses(rows, np.full(len(rows), history)) for history in histories], 1)

    with threads_for(seen):
        policy.trunk.fit(frames.typical(trainer.rng(name))[:, : seen.history])
        usual = VECTOR_STEPS if seen.image_size is None else IMAGE_STEPS
        steps, size = min(usual, settings.policy_steps or usual), policy.trunk.schedule.batch_size // 2
        schedule = replace(policy.trunk.schedule, steps=steps, batch_size=size)
        trainer.fit(name, both, loss, shown.rows[~held_out], schedule)
        judged = sample_rows(shown.rows[held_out], JUDGED_ROWS, trainer.rng("history"))
        found = in_batches(held_out_losses, judged, frames.batch_size).mean(0).tolist()
    for history, value in zip(histories, found, strict=True):
        trainer.log("trials", {network: value}, history)
    return found
