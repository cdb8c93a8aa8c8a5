"""Stage 1: choose the models, run their restarts, and rank the best of each."""

from dataclasses import replace

import numpy as np
import torch

from latent_actions.data import Preprocessing, Trajectories
from latent_actions.errors import InputError
from latent_actions.lapo.demonstrations import VALIDATE_EVERY, Labels
from latent_actions.lapo.dynamics import DYNAMICS
from latent_actions.lapo.dynamics.base import LatentActionModel
from latent_actions.lapo.policies import BACKBONES
from latent_actions.lapo.settings import Settings
from latent_actions.nn.frames import Frames
from latent_actions.training import Trainer, in_batches

VALIDATION_SHARE, VALIDATION_ROWS = 0.05, 5000
FEWEST_TRANSITIONS = 32
PICTURED = 6
PREFERRED = ("joint", "symbols", "mixture", "sprite", "free-form")
"""What "auto" tries, in order: it takes the first that suits the observations."""
ALTERNATIVES = {"sprite": ("patches",), "joint": ("keypoints",)}
"""What "auto" then trains as well."""
COMPARED_ROWS = 512


def model_class(preprocessing: Preprocessing, settings: Settings) -> type[LatentActionModel]:
    """The model that these settings mean. Its name is stored, so that "auto" may come to mean something else."""
    name = settings.dynamics
    if name == "auto":
        name = next(name for name in PREFERRED if DYNAMICS[name].suits(preprocessing, settings))
    if not (kind := DYNAMICS[name]).suits(preprocessing, settings):
        raise InputError(f"The {name} dynamics model needs {kind.needs}; leave the choice of a model to its default.")
    return kind


def alternatives_to(preprocessing: Preprocessing, settings: Settings, labelled: bool = False) -> tuple[str, ...]:
    """A backbone that was asked for and builds on one model leaves no choice. Labels alone rank those that use any."""
    name = DYNAMICS.name_of(kind := model_class(preprocessing, settings))
    asked = kind.backbone and settings.network in (kind.backbone, BACKBONES[kind.backbone].larger)
    if settings.dynamics != "auto" or asked or (kind.uses_labels and not labelled):
        return ()
    return tuple(other for other in ALTERNATIVES.get(name, ()) if DYNAMICS[other].suits(preprocessing, settings))


def require_enough(videos: Trajectories) -> None:
    if len(videos) < FEWEST_TRANSITIONS:
        raise InputError(f"The data has {len(videos)} transitions; record at least {FEWEST_TRANSITIONS}.")


def validation_split(videos: Trajectories, settings: Settings, seed: int) -> tuple[Trajectories, Trajectories]:
    """Stage 1's training and validation sets, without actions."""
    parts = videos.without_actions().split(VALIDATION_SHARE, seed=seed)
    if any(max(map(len, part.episodes)) < settings.future for part in parts):
        raise InputError(f"Too few episodes have {settings.future} steps; lower `future`, or record longer ones.")
    return parts


def learn_actions(
    trainer: Trainer, videos: Trajectories, settings: Settings, labels: Labels | None = None
) -> tuple[list[LatentActionModel], dict[str, float]]:
    """The models, best first, and where there are several, each one's `error_removed` by its name.

    With `labels`, only the one that best reads the held-out fifth of them.
    """
    preprocessing = replace(videos.preprocessing, history=settings.history or 1)
    parts, first = validation_split(videos, settings, trainer.seed), model_class(preprocessing, settings)
    others = alternatives_to(preprocessing, settings, labels is not None)
    kinds = {"actions": first} | {f"actions/{name}": DYNAMICS[name] for name in others}
    with settings.applied_to(trainer) as trainer:
        given = labels and labels.split()[0]
        models = [_best_restart(trainer, name, kind, parts, settings, given) for name, kind in kinds.items()]
        fits = {}
        if labels and others:
            held_out = labels.split()[1] if len(labels.rows) >= VALIDATE_EVERY else labels
            errors = [_decoding_error(model, held_out) for model in models]
            names = (f"decoding error, {DYNAMICS.name_of(type(model))}" for model in models)
            trainer.log("actions", dict(zip(names, errors, strict=True)))
            models = [models[int(np.argmin(errors))]]
        elif others:
            fits = {DYNAMICS.name_of(type(m)): error_removed(m, parts[1], trainer.rng("compared")) for m in models}
            models.sort(key=lambda m: -fits[DYNAMICS.name_of(type(m))] / m.margin)
            trainer.log("actions", {f"error removed, {name}": fit for name, fit in fits.items()})
        if trainer.log_dir is not None:
            validation = models[0].windows(parts[1])
            _log_results(trainer, models[0], validation, validation.sample(VALIDATION_ROWS, trainer.rng("held out")))
    return models, fits


def learn_further(
    trainer: Trainer, models: list[LatentActionModel], videos: Trajectories, settings: Settings, labels: Labels | None
) -> None:
    with settings.applied_to(trainer) as trainer:
        for model in models:
            name, model.schedule = DYNAMICS.name_of(type(model)), model.schedule_for(model.preprocessing, settings)
            model.go_on(trainer, f"actions/{name}", model.windows(videos), labels and labels.split()[0])


def error_left(model: LatentActionModel, videos: Trajectories, rng: np.random.Generator) -> float:
    """The mean of e / (e + c), for a transition's squared error e with its own latent, and its squared change c."""
    frames = model.windows(videos)
    rows = frames.sample(COMPARED_ROWS, rng)
    own = model.codes_and_latents(frames, rows)[1]

    def measured(batch: np.ndarray) -> torch.Tensor:
        observed, expected = model.outcomes(frames[rows[batch]], own[batch, None])
        return torch.stack([(expected[:, 0] - observed).square().mean(1), observed.square().mean(1)], 1)

    errors, changes = in_batches(measured, np.arange(len(rows)), frames.batch_size).unbind(1)
    return (errors / (errors + changes + changes.mean() / 10 + 1e-12)).mean().item()


def error_removed(model: LatentActionModel, held_out: Trajectories, rng: np.random.Generator) -> float:
    """How much lower the squared error is with a transition's own code than with another's, as a share of its change.

    The error itself would favour the model that best foresees what no action touches.
    """
    frames = model.windows(held_out)
    rows = frames.sample(COMPARED_ROWS, rng)
    own = model.codes_and_latents(frames, rows)[1]
    others = own[rng.permutation(len(rows))]

    def measured(batch: np.ndarray) -> torch.Tensor:
        window = frames[rows[batch]]
        gain = model.error(window, others[batch]) - model.error(window, own[batch])
        return torch.stack([gain, model.units.change(window).square().mean(1)], 1)

    gains, changes = in_batches(measured, np.arange(len(rows)), frames.batch_size).unbind(1)
    return (2 * gains / (changes + changes.median().maximum(changes.mean() / 10) + 1e-6)).mean().item()


def _decoding_error(model: LatentActionModel, held_out: Labels) -> float:
    """Of the latent's first numbers, which a model that `uses_labels` fits to the actions."""
    estimates = model.inferred(held_out.data, lambda found: found.latent, held_out.rows)
    return held_out.spec.regression_loss(estimates[:, : held_out.spec.vector_size], held_out.actions).item()


def _best_restart(
    trainer: Trainer,
    name: str,
    kind: type[LatentActionModel],
    parts: tuple[Trajectories, Trajectories],
    settings: Settings,
    labels: Labels | None,
) -> LatentActionModel:
    """Train restarts, and finish the one that does best on the validation set."""
    preprocessing = replace(parts[0].preprocessing, history=settings.history or 1)
    training, validation = (kind.frames(part, preprocessing, trainer.device, settings.future) for part in parts)
    rows, runs = validation.sample(VALIDATION_ROWS, trainer.rng("held out")), []
    for restart in range(min(settings.restarts, kind.most_restarts or settings.restarts)):
        with trainer.seeded(f"{name}/restart {restart + 1}/weights"):
            model = kind(preprocessing, settings).to(trainer.device)
        model.fit(trainer, f"{name}/restart {restart + 1}", training, restart, labels)
        runs.append((model.validation_loss(validation, rows), model))
        trainer.log(name, {"validation loss": runs[-1][0]}, restart + 1)
        best = min(runs, key=lambda run: run[0])[1]
        agreeing = sum(other is best or best.agrees_with(other, validation, rows) for _, other in runs)
        # Once most of the restarts have found the same actions, the rest would only find them again.
        if 2 * agreeing > settings.restarts:
            break
    best.finish(trainer, name, training)
    return best


@torch.no_grad()
def _log_results(trainer: Trainer, model: LatentActionModel, frames: Frames, rows: np.ndarray) -> None:
    window = frames[rows[:: max(1, len(rows) // (8 * frames.batch_size))]]
    inference = model.infer(window)
    for rank, count in enumerate(inference.codes.unique(return_counts=True)[1].sort(descending=True).values):
        trainer.log("actions", {"code usage by rank": count.item() / len(window)}, rank)
    if frames.preprocessing.image_size is not None:
        shown = slice(None, None, max(1, len(window) // PICTURED))
        past, actual = window[shown, : model.history], window[shown, model.history]
        predicted = model.imagine(past, inference.latent[shown])[:, 0]
        strip = torch.stack([past[:, -1], actual, predicted]).permute(0, 3, 1, 4, 2).flatten(0, 1).flatten(1, 2)
        pixels = (255 * strip.clamp(0, 1)).byte().cpu().numpy()
        trainer.log_image("actions/frame, next frame, predicted", pixels[..., : 3 if pixels.shape[2] >= 3 else 1])
