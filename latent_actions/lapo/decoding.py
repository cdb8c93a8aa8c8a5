"""From labels to an agent, by either route: label the recordings and clone them, or put σ after the latent policy."""

import copy
import warnings
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from latent_actions.data import Trajectories
from latent_actions.data.sampling import sample_rows
from latent_actions.lapo.actor import Actor
from latent_actions.lapo.decoders.base import BATCH, Decoder, TrainingSet
from latent_actions.lapo.decoders.cross_validation import CrossValidation, cross_validate
from latent_actions.lapo.decoders.ensemble import Choice, Ensemble
from latent_actions.lapo.decoders.features import Features, Transitions, sources_of
from latent_actions.lapo.decoders.selection import FEWEST_LABELS, choices_for, sigma_for
from latent_actions.lapo.demonstrations import Demonstrations, Labels
from latent_actions.lapo.dynamics import DYNAMICS
from latent_actions.lapo.dynamics.base import LatentActionModel
from latent_actions.lapo.learned import Learned, sigma_sources
from latent_actions.lapo.policies import BACKBONES
from latent_actions.lapo.policies.base import Policy
from latent_actions.lapo.policies.behaviour_cloning import behaviour_cloning, states_of
from latent_actions.lapo.policies.trials import clone_by_trials
from latent_actions.nn.frames import Frames
from latent_actions.runtime.progress import progress_bar
from latent_actions.training import in_runs, threads_for

MOST_LABELS = 20_000
"""A decoder learns from at most so many. All that the recordings have are cloned."""
CLEARLY_WORSE = 0.1
"""Stage 1's first model suggests the backbone, unless decoders score this much lower on it than on another."""
DRAFT_ROWS, DRAFT_RUN, DRAFT_STEPS = 8000, 50, 400
TOO_FEW = f"{{}} known actions are too few to choose a decoder by, or to measure one; give at least {FEWEST_LABELS}."


@dataclass(frozen=True)
class Decoded:
    """
    Attributes:
        decoder: What labelled the recordings. None if the actor has σ inside it.
        validation: None where nothing had to be chosen or measured, or the labels were too few.
        shown: What the actor cloned.
    """

    actor: Actor
    decoder: Ensemble | None = None
    validation: CrossValidation | None = None
    shown: Demonstrations | None = None


def decode(
    learned: Learned,
    head: str,
    labels: Labels,
    recordings: Features | None = None,
    *,
    measure: bool = False,
    finetune_policy: bool = False,
) -> Decoded:
    """Give `learned` its agent, by the route that `head` and the number of labels call for.

    Args:
        recordings: The features of `learned.recordings`, if some have been computed. A model that has no recordings
            takes those of the labels.
        measure: Cross-validate the decoder even where there is no other to choose.
    """
    labels.warn_of_doubts()
    if head == "auto" and len(labels.rows) < FEWEST_LABELS:
        warnings.warn(TOO_FEW.format(len(labels.rows)), stacklevel=3)
    videos = learned.recordings or labels.data.without_actions()
    with learned.trainer as trainer:
        if sigma := sigma_for(head, learned.has_codes, labels.spec, len(labels.rows)):
            learned.latent_policy = learned.latent_policy or learned.clone_latent_actions(videos)
            decoded = decode_latent_policy(learned, sigma, labels, measure=measure)
        else:
            recordings = recordings or features_of(learned, videos)
            decoded = label_and_clone(learned, head, labels, recordings, measure=measure)
        if finetune_policy:
            decoded.actor.fine_tune(trainer, labels)
    learned.actor, learned.decoder, validation = decoded.actor, decoded.decoder, decoded.validation
    learned.decoder_score = validation.score(validation.ensemble_estimates) if validation else None
    return decoded


def features_of(learned: Learned, videos: Trajectories) -> Features:
    """What decoders see of these recordings, which is kept from one set of labels to the next."""
    seen = replace(videos.preprocessing, history=learned.settings.history or 1)
    sources = sources_of(learned.models, learned.dynamics.preprocessing if learned.dynamics else seen)
    for source in sources.values():
        if isinstance(source, Transitions):
            source.fit(videos, learned.trainer.rng("decoder/transitions"))
    return Features(videos.without_actions(), sources)


def training_set(learned: Learned, labels: Labels, recordings: Features) -> TrainingSet:
    labelled = recordings if labels.are_of(recordings.data) else Features(labels.data, recordings.sources)
    kept = sample_rows(np.arange(len(labels.rows)), MOST_LABELS, learned.trainer.rng("decoder/labels"))
    return TrainingSet(learned.trainer, learned.settings, labels[kept], labelled, recordings)


def fit_decoder(
    training: TrainingSet, choices: list[Choice], *, measure: bool, draft: bool = False
) -> tuple[Ensemble, CrossValidation | None]:
    """The ensemble that cross-validation chooses. One decoder alone is cross-validated only to `measure` it."""
    if draft:
        choices = [choice for choice in choices if not choice.kind.slow] or choices
    with threads_for(training.labels.data.preprocessing):
        if len(training.labels.rows) < FEWEST_LABELS or not (measure or len(choices) > 1):
            return Ensemble([(choices[0].fitted(training), 1.0)], training.labelled.sources), None
        validation = cross_validate(training, choices, draft=draft)
        return validation.ensemble(refit=not draft), validation


def label_and_clone(
    learned: Learned,
    head: str,
    labels: Labels,
    recordings: Features,
    *,
    measure: bool = False,
    draft: bool = False,
    start: Policy | None = None,
) -> Decoded:
    """Fit a decoder on the labels, let it label the recordings, and clone them.

    A `draft` only has to explore for a while. Its decoder is chosen on one fold, and it clones a part of the recordings
    briefly, going on from the last draft's policy, its `start`.
    """
    trainer, settings, videos = learned.trainer, learned.settings, recordings.data
    choices = choices_for(head, recordings.sources, labels.spec, len(labels.rows))
    decoder, validation = fit_decoder(training_set(learned, labels, recordings), choices, measure=measure, draft=draft)
    dynamics = _suggesting_backbone(learned, validation)
    if not draft:
        return replace(clone_with(learned, decoder, recordings, dynamics, labels), validation=validation)
    states = states_of(videos, settings, trainer.device, like=dynamics.preprocessing if dynamics else None)
    rows = np.sort(in_runs(states.rows, DRAFT_ROWS, DRAFT_RUN, trainer.rng("draft")))
    shown = Demonstrations(states, rows, decoder.actions(recordings, rows), labels.spec)
    brief = replace(settings, policy_steps=min(DRAFT_STEPS, settings.policy_steps or DRAFT_STEPS))
    policy = behaviour_cloning(trainer, "decoder/draft", shown, brief, dynamics, start=start)
    return Decoded(Actor.of(policy, labels.spec), decoder, validation, shown)


def clone_with(
    learned: Learned,
    decoder: Ensemble,
    recordings: Features,
    dynamics: LatentActionModel | None,
    known: Labels | None,
    start: Policy | None = None,
) -> Decoded:
    """Let the `decoder` label the recordings, and clone the good episodes among them."""
    trainer, settings = learned.trainer, learned.settings

    def read(videos: Trajectories) -> Demonstrations:
        states = states_of(videos, settings, trainer.device, like=dynamics.preprocessing if dynamics else None)
        features = recordings if videos is recordings.data else Features(videos, recordings.sources)
        return pseudo_labels(decoder, features, states, dynamics, known, progress=trainer.progress)

    videos, shown = learned.of_good_episodes("decoder", recordings.data, read)
    policy = clone_by_trials(trainer, "decoder/cloning", videos, shown, settings, dynamics, start)
    return Decoded(Actor.of(policy, decoder.spec), decoder, shown=shown)


def decode_as_before(learned: Learned, known: Labels | None) -> Decoded:
    """Give `learned` a new agent from its recordings, with the decoder that it has."""
    decoder, before = learned.require_decoder("clone"), learned.require_actor("clone").policy
    assert learned.recordings is not None
    suggested = (
        one for one in learned.models if before.network in (one.backbone, BACKBONES[one.backbone or "mlp"].larger)
    )
    dynamics = next(suggested, learned.dynamics)
    with learned.trainer:
        decoded = clone_with(learned, decoder, Features(learned.recordings, decoder.sources), dynamics, known, before)
    learned.actor, learned.decoder, learned.latent_policy = decoded.actor, decoder, None
    return decoded


def decode_latent_policy(learned: Learned, sigma: type[Decoder], labels: Labels, *, measure: bool = False) -> Decoded:
    """Fit σ on the labels, and act through it with a copy of the latent policy."""
    model, policy = learned.models[0], learned.latent_policy
    assert policy is not None
    labelled = Features(labels.data, sigma_sources(sigma, model, policy))
    power = policy.trunk.inverse_temperature
    training = TrainingSet(learned.trainer, learned.settings, labels, labelled, labelled, power)
    fitted, validation = fit_decoder(training, [Choice(sigma, *labelled.sources)], measure=measure)
    actor = Actor.of(copy.deepcopy(policy), labels.spec, fitted.weighted[0][0].decoder, model.categorical)
    return Decoded(actor, validation=validation)


def pseudo_labels(
    decoder: Ensemble,
    recordings: Features,
    states: Frames,
    dynamics: LatentActionModel | None,
    known: Labels | None = None,
    *,
    progress: bool = False,
) -> Demonstrations:
    """Every transition with its action: the `known` one if there is one, and otherwise the decoder's.

    The pass of `dynamics` over the recordings also gathers whatever the backbone that it suggests needs of them.
    """
    spec, rows, videos = decoder.spec, states.rows, recordings.data
    shown = Demonstrations(states, rows, torch.empty(0), spec)
    known = known and known.within(videos)
    unknown = np.setdiff1d(rows, known.rows) if known else rows
    parts: list[Tensor] = [known.actions] if known else []
    with progress_bar("decoder/labelling", len(unknown), progress) as advance:
        name = DYNAMICS.name_of(type(dynamics)) if dynamics else ""
        if dynamics and len(unknown) and decoder.reads(name) and recordings.is_empty(name):
            shown = dynamics.relabel(videos, states, lambda found: torch.cat([found.features, found.latent], 1), spec)
            recordings.keep(name, *shown.actions.tensor_split([-dynamics.latent_size], 1))
        for start in range(0, len(unknown), 4 * BATCH):
            parts.append(decoder.actions(recordings, unknown[start : start + 4 * BATCH]))
            advance(len(parts[-1]))
    order = np.concatenate([known.rows, unknown]).argsort() if known else rows
    return replace(shown, actions=torch.cat(parts)[order])


def _suggesting_backbone(learned: Learned, validation: CrossValidation | None) -> LatentActionModel | None:
    models = learned.models
    if validation is None or len(models) < 2 or learned.settings.network != "auto":
        return learned.dynamics
    regrets = [validation.regret(DYNAMICS.name_of(type(model))) for model in models]
    return models[int(np.argmin(regrets)) if regrets[0] > min(regrets) + CLEARLY_WORSE else 0]
