"""The forward dynamics model, fed its own predictions."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from latent_actions.data import Preprocessing, Trajectories
from latent_actions.errors import InputError
from latent_actions.lapo.dynamics.base import LatentActionModel
from latent_actions.nn.frames import as_batch, as_stored, to_tensor

SAMPLED_VECTORS, SAMPLED_IMAGES = 4000, 1000
BATCH = 64


def imagine(model: LatentActionModel, observations: Any, codes: Any, videos: Trajectories | None) -> np.ndarray:
    """The work of `LAPO.imagine`."""
    codes = np.asarray(codes)
    if codes.dtype.kind not in "iu" or codes.ndim not in (1, 2) or not codes.size:
        raise InputError(
            f"The codes are {codes.dtype} of shape {codes.shape}; give a list of whole numbers, one for each step, "
            "or such a list for each of several rollouts."
        )
    if codes.ndim == 2 and len(observations) != len(codes):
        raise InputError(f"There are {len(observations)} starts and {len(codes)} lists of codes; give as many of each.")
    starts = [observations] if codes.ndim == 1 else observations
    past = torch.cat([_past(model, start, codes.shape[-1]) for start in starts])
    latents = _latents(model, np.atleast_2d(codes), videos)
    batches = zip(past.split(BATCH), latents.split(BATCH), strict=True)
    imagined = np.concatenate([as_recorded(roll_out(model, *batch), model.preprocessing) for batch in batches])
    return imagined[0] if codes.ndim == 1 else imagined


@torch.no_grad()
def roll_out(model: LatentActionModel, past: Tensor, latents: Tensor) -> Tensor:
    """(B, history, *frame_shape) and (B, T, L) → (B, T · future, *frame_shape)."""
    frames = []
    for latent in latents.unbind(1):
        try:
            following = model.imagine(past, latent)
        except NotImplementedError:
            raise InputError(
                "This model has no forward dynamics model to imagine with; train one with another `dynamics`."
            ) from None
        frames.append(_possible(following, model.preprocessing))
        past = torch.cat([past, frames[-1]], 1)[:, -model.history :]
    return torch.cat(frames, 1)


def as_recorded(frames: Tensor, preprocessing: Preprocessing) -> np.ndarray:
    """The inverse of `to_tensor`. Images that the networks shrank are enlarged again."""
    return as_stored(frames.flatten(0, 1), preprocessing).reshape(*frames.shape[:2], *preprocessing.observation_shape)


def typical_latents(model: LatentActionModel, videos: Trajectories, least_share: float = 0) -> dict[int, Tensor]:
    """The mean latent of each code in a sample of `videos`, in the codes' order. The commonest is never left out."""
    frames = model.windows(videos)
    count = SAMPLED_VECTORS if model.preprocessing.image_size is None else SAMPLED_IMAGES
    codes, latents = model.codes_and_latents(frames, frames.sample(count, np.random.default_rng(0)))
    distinct, counts = codes.unique(return_counts=True)
    common = distinct[counts >= min(least_share * len(codes), int(counts.max()))]
    return {int(code): latents[codes == code].mean(0) for code in common}


def _possible(frames: Tensor, preprocessing: Preprocessing) -> Tensor:
    """The networks have never seen a blend of symbols, or a pixel beyond white."""
    if preprocessing.image_size is not None:
        return frames.clamp(0, 1)
    if preprocessing.columns.compared.any():
        return to_tensor(as_recorded(frames, preprocessing), preprocessing, frames.device)
    return frames


def _past(model: LatentActionModel, observations: Any, steps: int) -> Tensor:
    """(1, history, *frame_shape). Before the first of the `observations`, that one is repeated."""
    preprocessing = model.preprocessing
    frames = as_batch(preprocessing.adapt(observations), preprocessing)[0]
    if model.history < len(frames) == steps:
        raise InputError(
            f"There are as many observations as codes, and the model starts from at most {model.history}; give only "
            "the latest or, to take one step from each, give codes[:, None]."
        )
    latest = np.arange(len(frames) - model.history, len(frames)).clip(0)
    return to_tensor(frames[None, latest], preprocessing, model.device)


def _latents(model: LatentActionModel, codes: np.ndarray, videos: Trajectories | None) -> Tensor:
    if model.categorical:
        known = dict(enumerate(torch.eye(model.latent_size, device=model.device)))
    elif videos is None:
        raise InputError("This model's latent is a vector, of which a code is a cluster; give recordings as `videos`.")
    else:
        known = typical_latents(model, videos)
    if unknown := set(codes.ravel().tolist()) - set(known):
        raise InputError(f"The model has no code {min(unknown)}; use those that `label` gives.")
    return torch.stack([known[code] for code in codes.ravel().tolist()]).unflatten(0, codes.shape)
