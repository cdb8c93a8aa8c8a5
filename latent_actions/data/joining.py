"""Several sources as one set of recordings."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any

from latent_actions.data.episode import Episode
from latent_actions.data.preprocessing import Preprocessing
from latent_actions.data.readers.pictures import RATE_TOLERANCE
from latent_actions.data.trajectories import Trajectories
from latent_actions.errors import InputError


def read_sources(
    paths: Sequence[Path], load: Callable[..., Trajectories], like: Any = None
) -> dict[Path, Trajectories]:
    """Each is read as the first was, and that `like` any model."""
    sources: dict[Path, Trajectories] = {}
    for path in paths:
        for other in sources:
            if path.resolve().is_relative_to(other.resolve()) or other.resolve().is_relative_to(path.resolve()):
                raise InputError(f"{other} and {path} hold the same recordings; give each of them once.")
        sources[path] = load(path, like=like or next(iter(sources.values()), None))
    return sources


def joined(sources: Mapping[Path, Trajectories]) -> Trajectories:
    """Their episodes in order. Files that share a name in several sources get their source's before it."""
    first, *rest = sources.values()
    if not rest:
        return first
    for (other_path, other), (path, data) in combinations(sources.items(), 2):
        rates = (data.frame_rate, other.frame_rate)
        require_alike(str(path), data.preprocessing, str(other_path), other.preprocessing, rates)
    labelled = [(path, data) for path, data in sources.items() if data.labelled.any()]
    for path, data in labelled[1:]:
        other_path, other = labelled[0]
        if (own := _actions(data, other)) != (theirs := _actions(other, data)):
            raise InputError(
                f"{path} has {own} and {other_path} has {theirs}; give recordings of one environment, or --no-actions."
            )
    holders = Counter(name for data in sources.values() for name in {episode.source for episode in data.episodes})
    common = os.path.commonpath([path.resolve() for path in sources])

    def named(episode: Episode, path: Path) -> Episode:
        if not episode.source or holders[episode.source] == 1:
            return episode
        own = path.resolve().relative_to(common)
        return replace(episode, source=(own / episode.source if path.name != episode.source else own).as_posix())

    episodes = [named(episode, path) for path, data in sources.items() for episode in data.episodes]
    known = [data.action_space for _, data in [*labelled, *sources.items()] if data.action_space is not None]
    # Which numbers are symbols, and how many of those there are, is settled anew over all of them.
    capture = replace(first.capture.with_symbols(not first.capture.symbols), symbols=first.capture.symbols)
    data = Trajectories(episodes, action_space=next(iter(known), None), capture=capture)
    data.frame_rate = next((one.frame_rate for one in sources.values() if one.frame_rate), None)
    return data


def require_alike(
    name: str, own: Preprocessing, other_name: str, other: Preprocessing, rates: tuple[float | None, float | None]
) -> None:
    """Refuse two sides whose observations, or whose videos' frame `rates`, cannot be of one world."""
    for text, ours, theirs, cure in _differences(own, other, rates):
        raise InputError(f"{name} has {text.format(ours)} and {other_name} has {text.format(theirs)}; {cure}.")


def _differences(
    own: Preprocessing, other: Preprocessing, rates: tuple[float | None, float | None]
) -> Iterator[tuple[str, Any, Any, str]]:
    if own.observation_shape != other.observation_shape:
        cure = "give recordings of one environment, read with the same keys and size"
        yield "observations of shape {}", own.observation_shape, other.observation_shape, cure
    if own.capture.keys and other.capture.keys and own.capture.keys != other.capture.keys:
        yield "the entries {}", ", ".join(own.capture.keys), ", ".join(other.capture.keys), "give `keys` for both"
    if own.capture.action_repeat != other.capture.action_repeat:
        cure = "convert both with one `frame_skip`"
        yield "a transition for every {} steps", own.capture.action_repeat, other.capture.action_repeat, cure
    if rates[0] and rates[1] and abs(rates[0] / rates[1] - 1) > RATE_TOLERANCE:
        cure = "convert each with its own `frames_per_step`, or give that as 1 if a frame is one step in both"
        yield "{:.3g} frames a second", *rates, cure


def _actions(data: Trajectories, other: Trajectories) -> str:
    """In words, as exactly as both sides know them."""
    if data.action_space is not None and other.action_space is not None:
        return f"the actions {data.action_space}"
    kind = "continuous" if (actions := data.actions).dtype.kind == "f" else "discrete"
    return f"{kind} actions" + (f" of {actions.shape[1]} parts" if actions.ndim > 1 else "")
