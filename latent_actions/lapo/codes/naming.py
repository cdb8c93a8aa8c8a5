"""From the action that a person sees in each code to labels, on which any decoder can be fitted."""

import warnings
from collections.abc import Mapping
from numbers import Integral

import numpy as np

from latent_actions.data import Trajectories
from latent_actions.data.trajectories import with_actions
from latent_actions.errors import InputError
from latent_actions.lapo.dynamics.base import RARE, LatentActionModel
from latent_actions.spaces.columns import UNKNOWN_ACTION

SAMPLED, LABELS_A_CODE, MOST_LISTED = 4000, 64, 16


def labels_from_names(
    model: LatentActionModel, videos: Trajectories, actions: Mapping[int, int], rng: np.random.Generator
) -> Trajectories:
    """`videos`, in which some transitions of each named code have its action, and no others have any."""
    if not actions or not all(isinstance(n, Integral) and int(n) >= 0 for pair in actions.items() for n in pair):
        raise InputError(f"The names are {dict(actions)}; give each code's action as an index, as in {{0: 2, 1: 0}}.")
    frames = model.windows(videos)
    rows = frames.sample(SAMPLED, rng)
    codes = model.codes_and_latents(frames, rows)[0].cpu().numpy()
    distinct, counts = np.unique(codes, return_counts=True)
    in_use = distinct[counts >= RARE * len(codes)].tolist()
    if unknown := sorted(set(actions) - set(distinct.tolist())):
        raise InputError(
            f"Code {unknown[0]} is named, and none of {len(codes):,} transitions has it; name this model's codes, "
            f"which are {_listed(in_use)}."
        )
    if unnamed := [code for code in in_use if code not in actions]:
        share = np.isin(codes, unnamed).mean()
        warnings.warn(
            f"No action is named for code {_listed(unnamed)}, so it is guessed in {share:.0%} of the transitions.",
            stacklevel=3,
        )
    labels = np.full(len(videos), UNKNOWN_ACTION)
    for code, action in actions.items():
        labels[rng.permutation(rows[codes == code])[:LABELS_A_CODE]] = action
    return with_actions(videos, labels)


def _listed(codes: list[int]) -> str:
    return ", ".join(map(str, codes[:MOST_LISTED])) + " and others" * (len(codes) > MOST_LISTED)
