"""From labels to an agent, by evidence: the contest, the relabelling of the recordings, and their cloning."""

import copy
import warnings
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch

from latent_actions.data import Trajectories
from latent_actions.lapo.actor import Actor
from latent_actions.lapo.decoders import DECODERS
from latent_actions.lapo.decoders.base import Decoder
from latent_actions.lapo.decoders.selection import fit_decoder
from latent_actions.lapo.demonstrations import Demonstrations, Labels
from latent_actions.lapo.dynamics import DYNAMICS
from latent_actions.lapo.dynamics.base import Inference, LatentActionModel
from latent_actions.lapo.labelling.blend import Blend
from latent_actions.lapo.labelling.candidates import Inverse, Lesson, Table
from latent_actions.lapo.labelling.contest import FEWEST_LABELS, Contest, Entry, hold_contest
from latent_actions.lapo.labelling.views import Source, Views, transitions_for
from latent_actions.lapo.policies.base import Policy
from latent_actions.lapo.policies.behaviour_cloning import behaviour_cloning, network_for
from latent_actions.lapo.policies.trials import by_trials
from latent_actions.lapo.settings import Settings
from latent_actions.nn.frames import Frames
from latent_actions.runtime.progress import progress_bar
from latent_actions.spaces import ActionSpec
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
        self.model, self.latent_policy = models[0], latent_policy
        self.transitions = transitions_for(self.model)
        self.sources: dict[str, Source] = {**self.models, **self.transitions}
        self.views = None if videos is None else self._viewed(videos.without_actions(), trainer)

    def choose(
        self, trainer: Trainer, settings: Settings, labels: Labels, *, draft: bool = False
    ) -> tuple[Blend, Contest | None]:
        """With too few labels for a contest, the table of the codes."""
        views = self.views or self._viewed(labels.data.without_actions(), trainer)
        lesson, table = Lesson(trainer, settings, labels, Views(labels.data, self.sources), views), self._table
        if len(labels.rows) < FEWEST_LABELS:
            if not draft:
                warnings.warn(TOO_FEW.format(len(labels.rows)), stacklevel=4)
            return Blend([Table.fitted(table[1], lesson)], [1.0], self.sources), None
        with threads_for(self.model.preprocessing):
            contest = hold_contest(lesson, draft=draft)
            behind = contest.correct.float().mean().item() - contest.accuracy(table)
            nothing_to_clone = self.views is None and len(labels.rows) == len(labels.data)
            if nothing_to_clone and behind > CLEARLY_WORSE and not draft:
                warnings.warn("Another decoder would do much better; give the recordings as `videos`.", stacklevel=4)
            if nothing_to_clone or behind <= AS_GOOD:
                contest = replace(contest, weights={table: 1.0})
            return contest.blend(refit=not draft), contest

    def read(self, trainer: Trainer, settings: Settings, labels: Labels, *, draft: bool = False) -> Reading:
        """A `draft` only has to act for a while. It is chosen on one fold, and cloned on a part of the recordings."""
        blend, contest = self.choose(trainer, settings, labels, draft=draft)
        start, seen = self.latent_policy, self.model.preprocessing
        by_table = start is not None and (contest is None or list(contest.weights) == [self._table])
        if by_table and self.views is None:
            return Reading(self._through_table(trainer, labels), None, contest)
        views = self.views or Views(labels.data.without_actions(), self.sources)
        rows = _in_runs(len(views.data), trainer.rng("draft")) if draft else np.arange(len(views.data))
        actions = _relabelled(blend, views, rows, trainer.progress and not draft)
        dynamics = self._suggesting(contest, settings)
        if draft:
            moving = seen.image_size is not None and settings.policy_history == "auto" and not by_table
            states = Frames(views.data, seen.for_policy(max(settings.policy_frames, 1 + moving)), trainer.device)
        else:
            suggested = network_for(seen, settings, type(dynamics))
            states, settings = by_trials(
                trainer, "decoder", views.data, actions, labels.spec, settings, seen, suggested
            )
        start = start if start and start.preprocessing == states.preprocessing else None
        start = start if start and start.network == network_for(seen, settings, type(dynamics)) else None
        if start and by_table:
            return Reading(self._through_table(trainer, labels), None, contest, actions)
        shown = Demonstrations(states, rows, actions, labels.spec)
        policy = behaviour_cloning(trainer, "decoder/cloning", shown, settings, dynamics, start=start)
        return Reading(Actor.of(policy, labels.spec), blend, contest, actions)

    @property
    def _table(self) -> Entry:
        return Table, next(iter(self.models))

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


def demonstrations(
    labeller: Decoder | Blend, model: LatentActionModel, videos: Trajectories, states: Frames, spec: ActionSpec
) -> Demonstrations:
    """The actions that `labeller` reads, with whatever `model` sees in the same pass for the backbone it suggests."""
    if isinstance(labeller, Decoder):
        read = partial(_most_likely, labeller)
        return model.relabel(videos, states, read, spec, features=labeller.n_features > 0)
    views, name, size = Views(videos, labeller.sources), DYNAMICS.name_of(type(model)), model.latent_size
    shown = Demonstrations(states, states.rows, torch.empty(0), spec)
    if any(member.source == name and not isinstance(member, Inverse) for member in labeller.members):
        shown = model.relabel(videos, states, lambda found: torch.cat([found.features, found.latent], 1), spec)
        views.keep(name, shown.actions[:, :-size], shown.actions[:, -size:])
    return replace(shown, actions=_relabelled(labeller, views, states.rows, progress=False))


def _most_likely(decoder: Decoder, found: Inference) -> torch.Tensor:
    return decoder.most_likely(found.features, found.latent)


def _in_runs(count: int, rng: np.random.Generator, length: int = 50) -> np.ndarray:
    rows = np.arange(count)
    return rows[np.isin(rows // length, sample_rows(np.unique(rows // length), DRAFT_ROWS // length, rng))]


def _relabelled(blend: Blend, views: Views, rows: np.ndarray, progress: bool) -> torch.Tensor:
    parts = []
    with progress_bar("decoder/labelling", len(rows), progress) as advance:
        for part in np.array_split(rows, min(16, -(-len(rows) // BATCH))):
            parts.append(blend.probabilities(views, part).argmax(1))
            advance(len(part))
    return torch.cat(parts)
