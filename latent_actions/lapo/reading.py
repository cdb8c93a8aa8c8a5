"""From labels to an agent, by evidence: the contest, the relabelling of the recordings, and their cloning."""

import copy
import warnings
from dataclasses import dataclass, replace

import numpy as np
import torch

from latent_actions.data import Trajectories
from latent_actions.lapo.actor import Actor
from latent_actions.lapo.decoders import DECODERS
from latent_actions.lapo.decoders.selection import fit_decoder
from latent_actions.lapo.demonstrations import Demonstrations, Labels
from latent_actions.lapo.dynamics import DYNAMICS
from latent_actions.lapo.dynamics.base import LatentActionModel
from latent_actions.lapo.labelling.blend import Blend
from latent_actions.lapo.labelling.candidates import Lesson, Table
from latent_actions.lapo.labelling.contest import FEWEST_LABELS, Contest, hold_contest
from latent_actions.lapo.labelling.views import Source, Views, transitions_for
from latent_actions.lapo.policies.base import Policy
from latent_actions.lapo.policies.behaviour_cloning import behaviour_cloning, network_for
from latent_actions.lapo.policies.history import states_for
from latent_actions.lapo.settings import Settings
from latent_actions.nn.frames import Frames
from latent_actions.runtime.progress import progress_bar
from latent_actions.training import Trainer, sample_rows, threads_for

AS_GOOD = 0.005
"""The table is kept if it is no further than this behind the blend, as the agent then acts through its codes."""
CLEARLY_WORSE = 0.1
"""Stage 1's model has the say on the backbone unless it reads the actions this much worse than its rival."""
DRAFT_ROWS, BATCH = 8000, 2048
TOO_FEW = (
    "{} known actions are too few to choose a reader by, or to measure one, so a table of the codes is used; "
    f"give at least {FEWEST_LABELS}."
)


@dataclass(frozen=True)
class Reading:
    """
    Attributes:
        blend: What labelled the recordings. None if the actor decodes its codes by a table.
        contest: None where the labels were too few.
        actions: Those that were read in the recordings, or for a draft in some of them.
    """

    actor: Actor
    blend: Blend | None
    contest: Contest | None
    actions: torch.Tensor | None = None


class Reader:
    """Stage 3 for one set of recordings, whose features it keeps from one set of labels to the next.

    Args:
        models: Stage 1's, best first.
        latent_policy: Stage 2's, if there is one.
        videos: None where there are none to clone.
    """

    def __init__(
        self,
        models: list[LatentActionModel],
        latent_policy: Policy | None,
        videos: Trajectories | None,
        trainer: Trainer,
    ) -> None:
        self.models = {DYNAMICS.name_of(type(model)): model for model in models}
        self.model, self.latent_policy, self.videos = models[0], latent_policy, videos
        self.transitions = transitions_for(self.model)
        self.sources: dict[str, Source] = {**self.models, **self.transitions}
        self.views = None if videos is None else self._viewed(videos.without_actions(), trainer)

    def read(self, trainer: Trainer, settings: Settings, labels: Labels, *, draft: bool = False) -> Reading:
        """A `draft` only has to act for a while. It is chosen on one fold, and cloned on a part of the recordings."""
        if len(labels.rows) < FEWEST_LABELS:
            if not draft:
                warnings.warn(TOO_FEW.format(len(labels.rows)), stacklevel=3)
            if self.latent_policy:
                return Reading(self._through_table(trainer, labels), None, None)
        views = self.views or self._viewed(labels.data.without_actions(), trainer)
        lesson = Lesson(trainer, settings, labels, Views(labels.data, self.sources), views)
        table, contest = (Table, next(iter(self.models))), None
        with threads_for(self.model.preprocessing):
            if len(labels.rows) >= FEWEST_LABELS:
                contest = hold_contest(lesson, draft=draft)
                if contest.accuracy(table) >= contest.correct.float().mean() - AS_GOOD:
                    contest = replace(contest, weights={table: 1.0})
            blend = (
                contest.blend(refit=not draft)
                if contest
                else Blend([Table.fitted(table[1], lesson)], [1.0], self.sources)
            )
            by_table = self.latent_policy is not None and (contest is None or list(contest.weights) == [table])
            if self.latent_policy and self.views is None and (by_table or len(labels.rows) == len(labels.data)):
                if not by_table:
                    warnings.warn(
                        "The head 'features' would do much better; give the recordings as `videos`.", stacklevel=3
                    )
                return Reading(
                    self._through_table(trainer, labels), None, contest and replace(contest, weights={table: 1.0})
                )
            every = np.arange(len(views.data))
            rows = _in_runs(every, trainer.rng("draft")) if draft else every
            actions = _relabelled(blend, views, rows, trainer.progress and not draft)
        dynamics, seen = self._suggesting(contest, settings), self.model.preprocessing
        if draft:
            frames = max(
                settings.policy_frames, 1 + (seen.image_size is not None and settings.policy_history == "auto")
            )
            states = Frames(views.data, seen.for_policy(frames), trainer.device)
        else:
            states = states_for(trainer, "decoder", views.data, actions, labels.spec, settings, like=seen)
        start = self.latent_policy
        if start and start.preprocessing != states.preprocessing and not (draft and by_table):
            start = None
        if start and by_table:
            return Reading(self._through_table(trainer, labels), None, contest, actions)
        if start and start.network != network_for(seen, settings, type(dynamics)):
            start = None
        shown = Demonstrations(states, rows, actions, labels.spec)
        policy = behaviour_cloning(trainer, "decoder/cloning", shown, settings, dynamics, start=start)
        return Reading(Actor.of(policy, labels.spec), blend, contest, actions)

    def _viewed(self, videos: Trajectories, trainer: Trainer) -> Views:
        for source in self.transitions.values():
            source.fit(videos, trainer.rng("decoder/transitions"))
        return Views(videos, self.sources)

    def _through_table(self, trainer: Trainer, labels: Labels) -> Actor:
        assert self.latent_policy is not None
        decoder = fit_decoder(trainer, DECODERS["table"], self.model, self.latent_policy, labels)
        return Actor.of(copy.deepcopy(self.latent_policy), labels.spec, decoder)

    def _suggesting(self, contest: Contest | None, settings: Settings) -> LatentActionModel:
        """The model whose backbone is cloned."""
        if contest is None or settings.network != "auto":
            return self.model
        regrets = {name: contest.regret(name) for name in self.models}
        best, first = min(regrets, key=regrets.__getitem__), next(iter(regrets))
        return self.models[best if regrets[first] > regrets[best] + CLEARLY_WORSE else first]


def _in_runs(rows: np.ndarray, rng: np.random.Generator, length: int = 50) -> np.ndarray:
    return rows[np.isin(rows // length, sample_rows(np.unique(rows // length), DRAFT_ROWS // length, rng))]


def _relabelled(blend: Blend, views: Views, rows: np.ndarray, progress: bool) -> torch.Tensor:
    parts = []
    with progress_bar("decoder/labelling", len(rows), progress) as advance:
        for part in np.array_split(rows, min(16, -(-len(rows) // BATCH))):
            parts.append(blend.probabilities(views, part).argmax(1))
            advance(len(part))
    return torch.cat(parts)
