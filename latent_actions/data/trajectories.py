"""A dataset of episodes."""

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from gymnasium import spaces

from latent_actions.data import minari_export, store
from latent_actions.data.capture import Capture
from latent_actions.data.checks.survey import Survey
from latent_actions.data.declaring import Declared
from latent_actions.data.dictionaries import by_key, capture_of
from latent_actions.data.episode import Episode, blocks
from latent_actions.data.options import ReadOptions
from latent_actions.data.preprocessing import Preprocessing
from latent_actions.data.readers import read
from latent_actions.data.splits import split_episodes
from latent_actions.data.spool import gathered
from latent_actions.data.symbols import settled
from latent_actions.errors import InputError, require_at_least
from latent_actions.spaces import action_spec, least_space
from latent_actions.spaces.columns import as_rows, unknown_like
from latent_actions.spaces.discrete import FromZero
from latent_actions.storage.files import PathLike

WRITERS: dict[str, Callable[..., None]] = {"native": store.write, "minari": minari_export.write}


class Trajectories:
    """Episodes whose observations share one shape. `len` counts transitions.

    Attributes:
        episodes: The episodes, in order. Those of a loaded dataset are read-only views of its files.
        action_space: The Gymnasium space of the actions, where it is known.
        capture: How the observations were taken from their source. A model that learns from them keeps it.
        survey: Internal: what `load` found while it read them.
        frame_rate: Internal: that of the videos that `load` read.
    """

    def __init__(
        self, episodes: Iterable[Episode], *, action_space: spaces.Space | None = None, capture: Capture | None = None
    ) -> None:
        self.episodes, self.capture = tuple(episodes), capture or Capture()
        self.action_space: Any = action_space
        self.survey: Survey | None = None
        self.frame_rate: float | None = None
        if not self.episodes:
            raise InputError("The data is empty; give at least one episode of two or more observations.")
        self.capture = replace(self.capture, stack=self.capture.stack or self.episodes[0].stack)
        for index, episode in enumerate(self.episodes):
            if episode.observations.shape[1:] != self.observation_shape:
                raise InputError(
                    f"Episode {index} has observations of shape {episode.observations.shape[1:]} and episode 0 has "
                    f"{self.observation_shape}; give every episode the same shape."
                )
        self.capture = settled(self.capture, self.episodes, self.observation_shape)
        kinds = {(e.actions.dtype.name, e.actions.shape[1:]) for e in self.episodes if e.actions is not None}
        if len(kinds) > 1:
            raise InputError(
                f"The episodes have different kinds of actions ({', '.join(f'{t} {s}' for t, s in sorted(kinds))}); "
                "give one kind, or read them with their action space."
            )
        if action_space is not None:
            action_spec(action_space).require_within(self.actions[self.labelled])

    @classmethod
    def from_episodes(
        cls,
        observations: Sequence[Any],
        actions: Sequence[Any] | None = None,
        *,
        rewards: Sequence[Any] | None = None,
        environments: Sequence[int | str] | None = None,
        levels: Sequence[int | str] | None = None,
        action_space: spaces.Space | None = None,
        observation_space: spaces.Space | None = None,
        symbols: bool | None = None,
    ) -> "Trajectories":
        """Build from one (T + 1, ...) array per episode and, optionally, its T actions, as `Episode` has them.

        Args:
            observations: For a Dict space, an episode is a dictionary of such arrays, or a list of dictionaries.
            observation_space: Says which numbers are categories.
            symbols: Whether other whole numbers are symbols. By default, in a small grid of few values.
        """
        given: dict[str, Any] = {"actions": actions, "rewards": rewards, "environment": environments, "level": levels}
        columns = {name: column for name, column in given.items() if column is not None}
        for name, column in columns.items():
            if len(column) != len(observations):
                raise InputError(
                    f"There are {len(observations)} episodes and {len(column)} entries for {name}; "
                    "give one for each episode."
                )
        if isinstance(observations, np.ndarray) and observations.ndim == 2:
            raise InputError(
                f"One array of shape {observations.shape} was given where a list of episodes is expected; "
                "pass [observations] if it is a single episode."
            )
        episodes, capture, declared, from_zero = [], Capture(), None, FromZero()
        if np.any(getattr(action_space, "start", 0)):  # All the episodes together tell how they are numbered.
            rows = [as_rows(own) for own in columns.get("actions", ()) if own is not None]
            from_zero(np.concatenate(rows) if len({own.shape[1] for own in rows}) == 1 else [], action_space)
        for index, frames in enumerate(observations):
            try:
                own = {name: column[index] for name, column in columns.items()}
                if action_space is not None and own.get("actions") is not None:
                    indices = from_zero(own["actions"], action_space)
                    own["actions"], own["known"] = action_spec(action_space).stored(indices)
                if (entries := by_key(frames)) is not None:
                    capture = capture if index else capture_of(entries)
                    if not entries.keys() >= set(capture.keys):
                        raise InputError(f"It lacks some of the entries {', '.join(capture.keys)}; give them all.")
                    frames = capture.observe(entries)
                episode = Episode(frames, **own)
                declared = declared or Declared.of(capture, episode.observations.shape[1:], observation_space)
                episodes.append(declared(episode) if observation_space is not None else episode)
            except InputError as error:
                raise InputError(f"Episode {index}: {error}") from None
        return cls(
            episodes,
            action_space=action_space,
            capture=(declared.capture if declared else capture).with_symbols(symbols),
        )

    @classmethod
    def load(
        cls,
        path: PathLike,
        *,
        labelled: PathLike | None = None,
        like: Any = None,
        action_space: spaces.Space | None = None,
        observation_space: spaces.Space | None = None,
        **options: Any,
    ) -> "Trajectories":
        """Open a dataset that `save` wrote, or read videos, image folders, arrays, LAPO chunks or a Minari dataset.

        Large data is mapped from disk: a dataset from its own files, and anything else from temporary ones.

        Args:
            labelled: A CSV file of episode or file, step and action, which gives the actions.
            like: A `LAPO` or other `Trajectories`, whose keys, crop, size and frame skip become the defaults.
            action_space: What the actions are, where the source does not say. By default their numbers decide.
            observation_space: Says which numbers are categories, such as those of a `Discrete` space.
            **options: The fields of `latent_actions.data.options.ReadOptions`, such as `resize` and `frame_skip`.
        """
        if like is not None and not hasattr(like, "preprocessing"):
            raise InputError(f"like is a {type(like).__name__}; give a LAPO model or Trajectories.")
        labels, model = Path(labelled) if labelled else None, like.preprocessing if like else None
        surveyed = bool(labels) or not store.is_dataset(Path(path))  # A dataset opens at once.
        stream = read(
            Path(path),
            ReadOptions.of(options),
            labels,
            model,
            action_space,
            observation_space=observation_space,
            surveyed=surveyed,
        )
        data = cls(gathered(stream.episodes), action_space=stream.action_space, capture=stream.capture)
        data.survey, data.frame_rate = stream.survey, stream.frame_rate
        return data

    def save(self, path: PathLike, *, format: Literal["native", "minari"] = "native") -> None:
        """Write memory-mappable shards or a Minari dataset. One already there is replaced once the new one is whole."""
        if format not in WRITERS:
            raise InputError(f"format is {format!r}; use one of {', '.join(WRITERS)}.")
        WRITERS[format](Path(path), self.episodes, self.action_space, self.capture)

    def __len__(self) -> int:
        return sum(map(len, self.episodes))

    def __repr__(self) -> str:
        return (
            f"Trajectories({len(self):,} transitions in {len(self.episodes):,} episodes, "
            f"observations {self.observation_shape}, {self.labelled.sum():,} labelled)"
        )

    @property
    def observation_shape(self) -> tuple[int, ...]:
        return self.episodes[0].observations.shape[1:]

    @property
    def preprocessing(self) -> Preprocessing:
        """That of a model which learns from this data and sees one frame at a time, or a recorded stack's worth."""
        return Preprocessing.for_observations(self.observation_shape, capture=self.capture).for_policy(1)

    @property
    def actions(self) -> np.ndarray:
        """(len, ...) the action of every transition in episode order. Those not `labelled` are -1, or NaN."""
        like = next((e.actions for e in self.episodes if e.actions is not None), None)
        if like is None:
            space = spaces.Discrete(1) if self.action_space is None else self.action_space
            like = action_spec(space).random(np.random.default_rng(0), 0)
        return np.concatenate([unknown_like(like, len(e)) if e.actions is None else e.actions for e in self.episodes])

    @property
    def labelled(self) -> np.ndarray:
        """(len,) true where a transition's action is known."""
        return np.concatenate([episode.labelled for episode in self.episodes])

    def split(self, held_out: float = 0.1, *, seed: int = 0) -> tuple["Trajectories", "Trajectories"]:
        """Training and held-out parts: by level where levels are known, else by episode, else by blocks."""
        training, rest = split_episodes(self.episodes, held_out, np.random.default_rng(seed))
        return self._with(training), self._with(rest)

    def without_actions(self) -> "Trajectories":
        """A view with nothing that could give an action away: no actions, rewards or hidden states."""
        return Trajectories((episode.without_actions() for episode in self.episodes), capture=self.capture)

    def keep_labels(self, count: int, *, seed: int = 0) -> "Trajectories":
        """A view in which `count` uniformly drawn transitions keep their action, and no others."""
        require_at_least(1, labels=count)
        known = np.flatnonzero(self.labelled)
        if count > len(known):
            raise InputError(
                f"{count} labels were asked for and the training data has {len(known)} known actions; "
                "ask for fewer, or give data with more."
            )
        kept = np.zeros(len(self), bool)
        kept[np.random.default_rng(seed).permutation(known)[:count]] = True
        return with_labels(self, kept)

    def _with(self, episodes: Iterable[Episode]) -> "Trajectories":
        return Trajectories(episodes, action_space=self.action_space, capture=self.capture)


def with_labels(data: Trajectories, kept: np.ndarray) -> Trajectories:
    """A view in which only the transitions where `kept` is true keep their action."""
    masks = np.split(kept, np.cumsum([len(e) for e in data.episodes])[:-1])
    episodes = (replace(e, known=mask) for e, mask in zip(data.episodes, masks, strict=True))
    return Trajectories(episodes, action_space=data.action_space, capture=data.capture)


def with_actions(data: Trajectories, actions: np.ndarray) -> Trajectories:
    """A view with these (len(data),) indices in place of its own actions."""
    parts = np.split(actions, np.cumsum([len(episode) for episode in data.episodes])[:-1])
    episodes = (replace(e, actions=part, known=None) for e, part in zip(data.episodes, parts, strict=True))
    return Trajectories(episodes, capture=data.capture)


def some_episodes(data: Trajectories, indices: Iterable[int]) -> Trajectories:
    return Trajectories((data.episodes[i] for i in indices), action_space=data.action_space, capture=data.capture)


def places_in(part: Trajectories, whole: Trajectories) -> list[int] | None:
    """Where each episode of `part` is in `whole`, by its observations. None unless all are, and in that order."""
    remaining, places = enumerate(episode.observations for episode in whole.episodes), []
    for own in (episode.observations for episode in part.episodes):
        if (place := next((i for i, other in remaining if own is other or np.array_equal(own, other)), None)) is None:
            return None
        places.append(place)
    return places


def digest(data: Trajectories) -> str:
    """A hash of all that training can see: the observations, actions and levels of each episode, and the capture.

    The capture's parts follow from the rest and the environment.
    """
    summary = hashlib.sha256(data.actions.tobytes())
    for episode in data.episodes:
        summary.update(json.dumps([episode.observations.shape, str(episode.level)]).encode())
        for block in blocks(episode.observations):
            summary.update(np.ascontiguousarray(block).data)
    capture = {name: value for name, value in asdict(data.capture).items() if value is not None and name != "parts"}
    summary.update(json.dumps(capture, sort_keys=True).encode())
    return summary.hexdigest()[:16]


def labels_of(data: Trajectories, action_space: spaces.Space | None) -> tuple[np.ndarray, np.ndarray, Any]:
    """The rows whose action is known, those actions, and their space: the one given, the data's, or the least."""
    actions, rows = data.actions, np.flatnonzero(data.labelled)
    if not len(rows):
        raise InputError("The data has no known actions; give some labels, or ground the model in an environment.")
    if action_space is None:
        action_space = least_space(actions[rows]) if data.action_space is None else data.action_space
    action_spec(action_space).require_within(actions[rows])
    return rows, actions[rows], action_space
