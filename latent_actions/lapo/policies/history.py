"""How many frames a policy needs, by validation."""

from dataclasses import replace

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
STEPS, JUDGED_ROWS, STRETCH, FEWEST_ROWS = 500, 2500, 100, 1000
LEAST_SHARE, LEAST_NATS = 0.04, 0.02
"""What more frames must take off the validation loss."""


def states_for(
    trainer: Trainer,
    name: str,
    videos: Trajectories,
    actions: Tensor,
    spec: ActionSpec,
    settings: Settings,
    like: Preprocessing | None = None,
) -> Frames:
    """`states_of`, with more frames for as long as they clearly help to foresee the Discrete `actions` of every row.

    Each trial is also told the last actions. Without them, earlier frames would always win by showing what the
    demonstrator has just done, and a policy that learns to repeat itself plays badly (de Haan et al., 2019).
    """
    best = states_of(videos, settings, trainer.device, like=like)
    lengths = [length for length in LENGTHS if length > best.preprocessing.history]
    if settings.policy_history != "auto" or not spec.categorical or len(videos) < FEWEST_ROWS or not lengths:
        return best
    shown = Demonstrations(best, best.rows, actions, spec)
    least = _loss(trainer, name, shown, best, settings.policy_steps)
    for length in lengths:
        longer = Frames(videos, replace(best.preprocessing, history=length), trainer.device)
        loss = _loss(trainer, name, shown, longer, settings.policy_steps)
        if loss > least - max(LEAST_SHARE * least, LEAST_NATS):
            break
        best, least = longer, loss
    return best


def _loss(trainer: Trainer, name: str, shown: Demonstrations, frames: Frames, steps: int | None) -> float:
    seen, size = frames.preprocessing, shown.outputs.size
    name, held_out = f"{name}/history/{seen.history} frames", shown.rows // STRETCH % 8 == 3
    actions = F.one_hot(F.pad(shown.actions, (0, 1), value=size), size + 1).float()
    with trainer.seeded(f"{name}/weights"):
        policy = Policy(seen, size, "mlp" if seen.image_size is None else "cnn")
        habit = zeroed(nn.Linear(EARLIER_ACTIONS * (size + 1), size))
    both = nn.ModuleList([policy, habit]).to(trainer.device)

    def losses(rows: np.ndarray) -> Tensor:
        earlier = actions[frames.windows.neighbours(rows, np.arange(-EARLIER_ACTIONS, 0))].flatten(1)
        return F.cross_entropy(policy(frames.past(rows)) + 5 * habit(earlier), shown.actions[rows], reduction="none")

    with threads_for(seen):
        policy.trunk.fit(frames.typical(trainer.rng(name))[:, : seen.history])
        schedule = replace(policy.trunk.schedule, steps=min(STEPS, steps or STEPS))
        trainer.fit(name, both, lambda rows: {"loss": losses(rows).mean()}, shown.rows[~held_out], schedule)
        judged = sample_rows(shown.rows[held_out], JUDGED_ROWS, trainer.rng("history"))
        loss = in_batches(losses, judged, frames.batch_size).mean().item()
    trainer.log("history", {"validation loss": loss}, seen.history)
    return loss
