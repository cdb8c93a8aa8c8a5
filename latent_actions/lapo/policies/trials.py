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
PLANNED, UNEXPLAINED = 0.6, 0.3
"""Chunks are cloned if a second frame cuts the squared error to the first share, and the state alone leaves the second
share of a linear policy's error. An agent that acts on the state leaves far less, and chunks would only slow it."""
CHUNK_HISTORY = 9
"""Each two frames in a row make a chunk, and the agent acts by the mean of those."""
WARM_STEPS = 1000
"""For a policy on images that starts from another's weights. That is about half of what a new one gets."""
CENTRED_STEPS = 1500
"""So many steps of the `centred` backbone take as long as the whole schedule of `cnn`."""


def clone_by_trials(
    trainer: Trainer,
    name: str,
    videos: Trajectories,
    shown: Demonstrations,
    settings: Settings,
    dynamics: LatentActionModel | None,
    start: Policy | None = None,
) -> Policy:
    """Behaviour cloning, after trials of whatever `settings` leave open. Those need an action in every row.

    On images, where that is slow, it goes on from any policy to `start` from that the settings allow.
    """
    seen, spec = shown.frames.preprocessing, shown.outputs
    if start and seen.image_size and _allowed(start, settings):
        shown = replace(shown, frames=Frames(videos, start.preprocessing, trainer.device, settings.future))
        brief = replace(settings, network=start.network, policy_steps=settings.policy_steps or WARM_STEPS)
        return behaviour_cloning(trainer, name, shown, brief, dynamics, start=start)
    judged = isinstance(spec, ActionSpec) and len(shown.rows) == len(videos) >= FEWEST_ROWS
    if isinstance(spec, ActionSpec) and spec.continuous and seen.image_size is None:
        free = judged and settings.network == "auto" and settings.policy_history == "auto"
        if settings.network == "chunks" or (free and _carries_on(trainer, name, videos, shown, settings)):
            settings = replace(settings, network="chunks")
            length = CHUNK_HISTORY if settings.policy_history == "auto" else seen.history
            shown = replace(shown, frames=Frames(videos, replace(seen, history=length), trainer.device))
    if not (judged and isinstance(spec, ActionSpec) and spec.categorical):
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


def _carries_on(trainer: Trainer, name: str, videos: Trajectories, shown: Demonstrations, settings: Settings) -> bool:
    """Whether the last move tells far more about the action than the state does, as where a person follows a plan."""
    longer = replace(shown, frames=Frames(videos, replace(shown.frames.preprocessing, history=2), trainer.device))
    alone, with_move = _losses(trainer, name, longer, settings, "mlp", 1)
    spec = shown.outputs
    assert isinstance(spec, ActionSpec)
    rows = sample_rows(shown.rows, 10 * JUDGED_ROWS, trainer.rng("history"))
    states, actions = shown.frames.past(rows)[:, -1].cpu().double(), spec.vectors(shown.actions[rows]).cpu().double()
    states, actions = states - states.mean(0), actions - actions.mean(0)
    left = actions - states @ torch.linalg.lstsq(states, actions, driver="gelsd").solution
    linear = (left.square().sum() / (actions.square().sum() + 1e-12)).item()
    return with_move < PLANNED * min(alone, linear) and alone > UNEXPLAINED * linear


def _allowed(policy: Policy, settings: Settings) -> bool:
    history = settings.policy_history == "auto" or policy.preprocessing.history == settings.policy_frames
    return history and settings.network in ("auto", policy.network) and policy.width == settings.for_policy().width


def _less(loss: float, other: float, share: float) -> bool:
    return loss < other - max(share * other, LEAST_NATS)


def _losses(
    trainer: Trainer, name: str, shown: Demonstrations, settings: Settings, network: str, fewer: int | None = None
) -> list[float]:
    """The held-out loss of one network with only its `fewer` latest frames, if those are given, and with all.

    It is also told the last Discrete actions. Without them, earlier frames would always win by showing what the
    demonstrator has just done, and a policy that learns to repeat itself plays badly (de Haan et al., 2019).
    """
    frames, spec, seen = shown.frames, shown.outputs, shown.frames.preprocessing
    assert isinstance(spec, ActionSpec)
    name, held_out = f"{name}/trial/{network}, history {seen.history}", shown.rows // STRETCH % 8 == 3
    size, vectors = spec.vector_size, spec.vectors(shown.actions)
    actions = F.pad(vectors, (0, 1, 0, 1))
    actions[-1, -1] = 1  # What comes before an episode's start.
    if spec.continuous:
        vectors = (vectors - vectors.mean(0)) / (vectors.var(0).sum() + 1e-12).sqrt()
    histories = [fewer, seen.history] if fewer else [seen.history]
    with trainer.seeded(f"{name}/weights"):
        policy = Policy(seen, size, network)
        habit = zeroed(nn.Linear(EARLIER_ACTIONS * (size + 1), size))
    both = nn.ModuleList([policy, habit]).to(trainer.device)

    def losses(rows: np.ndarray, history: np.ndarray) -> Tensor:
        # The earliest frame that a row may see stands in for those before it, as at the start of an episode.
        past = frames.around(rows, np.maximum(np.arange(1 - seen.history, 1), 1 - history[:, None]))
        if not spec.categorical:
            return (policy(past) - vectors[rows]).square().sum(1)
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
