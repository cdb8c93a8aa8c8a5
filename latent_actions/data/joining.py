"""Several sources as one set of recordings."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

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
    (first_path, first), *rest = sources.items()
    if not rest:
        return first
    for path, data in rest:
        rates = (data.frame_rate, next((one.frame_rate for one in sources.values() if one.frame_rate), None))
        require_alike(str(path), data.preprocessing, str(first_path), first.preprocessing, rates)
    labelled = [(path, data) for path, data in sources.items() if data.labelled.any()]
    for path, data in labelled[1:]:
        if len({_actions(data, other) for data, other in ((data, labelled[0][1]), (labelled[0][1], data))}) > 1:
            raise InputError(
                f"{path} has {_actions(data, labelled[0][1])} and {labelled[0][0]} has "
                f"{_actions(labelled[0][1], data)}; give recordings of one environment, or --no-actions."
            )
    holders = Counter(name for data in sources.values() for name in {episode.source for episode in data.episodes})
    episodes = [
        replace(episode, source=f"{path.as_posix()}/{episode.source}")
        if episode.source and holders[episode.source] > 1
        else episode
        for path, data in sources.items()
        for episode in data.episodes
    ]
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
