"""Stage 1: choose a model, run its restarts, keep the best."""

import numpy as np
import torch

from latent_actions.data import Trajectories
from latent_actions.data.preprocessing import Preprocessing
from latent_actions.errors import InputError
from latent_actions.lapo.dynamics.base import ActionModel
from latent_actions.lapo.dynamics.free_form.model import ContinuousModel, FreeFormModel, QuantisedModel
from latent_actions.lapo.dynamics.free_form.published import PublishedModel
from latent_actions.lapo.dynamics.layers import LayersModel
from latent_actions.lapo.dynamics.mixture.model import MixtureModel
from latent_actions.lapo.dynamics.sprite.model import SpriteModel
from latent_actions.lapo.settings import Settings
from latent_actions.nn.frames import Frames
from latent_actions.training import Trainer

MODELS: dict[str, type[ActionModel]] = {
    "mixture": MixtureModel,
    "sprite": SpriteModel,
    "layers": LayersModel,
    "free-form": FreeFormModel,
    "vq": QuantisedModel,
    "continuous": ContinuousModel,
    "published": PublishedModel,
}
HELD_OUT_ROWS = 5000
PICTURED = 6


def model_name(preprocessing: Preprocessing, settings: Settings) -> str:
    """The key in `MODELS` that these settings mean. It is stored, so that "auto" may come to mean something else."""
    if preprocessing.image_size is None and (settings.preset, settings.network) != ("default", "auto"):
        raise InputError("The published preset and the choice of a network need images; leave them out for vectors.")
    if settings.preset == "published":
        return "published"
    if settings.latent != "categorical":
        return settings.latent
    if settings.dynamics in ("sprite", "layers") and (preprocessing.image_size is None or settings.future != 1):
        raise InputError(
            f"The {settings.dynamics} dynamics model needs images and one future frame; use dynamics 'auto'."
        )
    if preprocessing.image_size is None:
        return "mixture" if settings.dynamics == "auto" else settings.dynamics
    if settings.dynamics == "mixture":
        raise InputError("The mixture dynamics model needs vector observations; use dynamics 'auto'.")
    if settings.dynamics == "auto":
        return "sprite" if settings.future == 1 else "free-form"
    return settings.dynamics


def learn_actions(
    trainer: Trainer, parts: tuple[Trajectories, Trajectories], preprocessing: Preprocessing, settings: Settings
) -> ActionModel:
    """Learn from the first of `parts`, and choose among restarts on the second."""
    model_class = MODELS[model_name(preprocessing, settings)]
    training, held_out = (model_class.frames(part, preprocessing, trainer.device, settings.future) for part in parts)
    rows = held_out.sample(HELD_OUT_ROWS, trainer.rng("held out"))
    runs = []
    for restart in range(1 if settings.preset == "published" else settings.restarts):
        name = f"actions/restart {restart + 1}"
        with trainer.seeded(f"{name}/weights"):
            model = model_class(preprocessing, settings).to(trainer.device)
        model.learn(trainer, name, training, restart)
        runs.append((model.held_out_score(held_out, rows), model))
        trainer.log("actions", {"held-out score": runs[-1][0]}, restart + 1)
        best = min(runs, key=lambda run: run[0])[1]
        agreeing = sum(other is best or best.agrees_with(other, held_out, rows) for _, other in runs)
        # Once most of the restarts have found the same actions, the rest would only find them again.
        if 2 * agreeing > settings.restarts:
            break
    best.finish(trainer, "actions", training)
    if trainer.log_dir is not None:
        _log_results(trainer, best, held_out, rows)
    return best


@torch.no_grad()
def _log_results(trainer: Trainer, model: ActionModel, frames: Frames, rows: np.ndarray) -> None:
    window = frames[rows[:: max(1, len(rows) // (8 * frames.batch_size))]]
    inference = model.infer(window)
    for rank, count in enumerate(inference.codes.unique(return_counts=True)[1].sort(descending=True).values):
        trainer.log("actions", {"code usage by rank": count.item() / len(window)}, rank)
    if frames.preprocessing.image_size is not None:
        shown = slice(None, None, max(1, len(window) // PICTURED))
        past, actual = window[shown, : model.history], window[shown, model.history]
        predicted = model.units.future(past, model.predict(past, inference.latent[shown, None])[:, 0])[:, 0]
        strip = torch.stack([past[:, -1], actual, predicted]).permute(0, 3, 1, 4, 2).flatten(0, 1).flatten(1, 2)
        pixels = (255 * strip.clamp(0, 1)).byte().cpu().numpy()
        trainer.log_image("actions/frame, next frame, predicted", pixels[..., : 3 if pixels.shape[2] >= 3 else 1])
