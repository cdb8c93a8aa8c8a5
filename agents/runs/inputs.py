"""Gathering and checking all that a run reads, before anything is written."""

import math
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from gymnasium import spaces

from latent_actions.agents.methods import METHODS
from latent_actions.agents.runs.settings import RunSettings
from latent_actions.agents.wrappers.adapters import require_observations
from latent_actions.agents.wrappers.capturing import captured, make_env_for
from latent_actions.data import Preprocessing, Trajectories
from latent_actions.data.episode import is_image
from latent_actions.data.joining import joined, read_sources
from latent_actions.data.options import is_label_file
from latent_actions.data.readers import tables
from latent_actions.data.readers.labels import Labels
from latent_actions.data.trajectories import labels_of, places_in, some_episodes
from latent_actions.ebvae.model import EBVAE
from latent_actions.envs import collect
from latent_actions.envs.factory import make_env
from latent_actions.envs.procgen.games import game_of
from latent_actions.envs.procgen.options import TEST_LEVELS
from latent_actions.errors import InputError
from latent_actions.lapo.dynamics.selection import require_enough, validation_split
from latent_actions.spaces import ActionSpec, action_spec

STEPS, IMAGE_STEPS, IMAGE_BYTES = 30_000, 120_000, 1_500_000_000
"""A policy needs more recordings of images than of vectors, and they have to fit on a laptop's disk."""


def read_inputs(
    settings: RunSettings, like: Any = None
) -> tuple[dict[Path, Trajectories], Trajectories | None, Trajectories | None]:
    """Each source, all of them joined, and what --labelled holds. All are read as the first is, or `like` a model."""
    names, space, observed = settings.reading.action_names, None, None
    if settings.env is not None and (settings.data or settings.labelled):
        with closing(make_env(settings.env, settings.env_kwargs)) as env:
            space, observed = env.action_space, env.observation_space
            if not names and env.has_wrapper_attr("get_action_meanings"):
                names = tuple(env.get_wrapper_attr("get_action_meanings")())
    hint = None if settings.reading.no_actions else space
    load = partial(Trajectories.load, action_space=hint, observation_space=observed)
    sources = read_sources(settings.sources, partial(load, **asdict(settings.reading)), like)
    given = joined(sources) if sources else None
    if settings.labelled is None:
        return sources, given, None
    if given is None or not is_label_file(settings.labelled) or _is_state_log(settings.labelled, given, settings):
        options = replace(settings.reading.without_capture(), no_actions=False, pattern=None)
        return sources, given, load(settings.labelled, like=given or like, **asdict(options))
    labels = Labels(settings.labelled, names, settings.reading.action_shift)
    space = space or given.action_space or labels.action_space
    episodes = labels.attach(given.episodes, given.capture, space, {e.source for e in given.episodes if e.source})
    return sources, given, Trajectories(episodes, action_space=space, capture=given.capture)


def _is_state_log(path: Path, given: Trajectories, settings: RunSettings) -> bool:
    """A table with the same observations as the recordings is no list of labels for them, but a recording itself."""
    keys, is_table = given.capture.keys, settings.sources[0].suffix.lower() in tables.OPENERS
    return bool(keys or is_table) and tables.has_observations(path, keys)


def with_steps(settings: RunSettings) -> RunSettings:
    """`settings` with a number of steps to record, if the run records."""
    if settings.steps or settings.data or settings.env is None:
        return settings
    with closing(make_env(settings.env, settings.env_kwargs)) as env:
        shape = env.observation_space.shape or ()
    fitting = IMAGE_BYTES // math.prod(shape) if is_image(shape) else 0
    return replace(settings, steps=min(max(STEPS, fitting), IMAGE_STEPS))


def spaces_of(
    settings: RunSettings, given: Trajectories | None, labelled: Trajectories | None, encoder: EBVAE | None
) -> tuple[Preprocessing, ActionSpec | None]:
    """What the stages will see and how they will act, which is known before anything is recorded."""
    sample, space = given, (given and given.action_space) or (labelled.action_space if labelled else None)
    if settings.env is not None:
        with closing(make_env(settings.env, settings.env_kwargs)) as env:
            sample, space = given or collect(env, 1, epsilon=1, **settings.observing), env.action_space
            if settings.algorithm == "maskable-ppo" and not env.has_wrapper_attr("action_masks"):
                raise InputError(f"MaskablePPO needs an `action_masks` method, which {settings.env} lacks; use ppo.")
    assert sample is not None
    if encoder and not given and "data" in METHODS[settings.method].stages:
        _require_observations_for(encoder, sample)
    if space is None and (known := training_labels(settings, sample, labelled)):
        space = labels_of(known, None)[2]
    seen = Preprocessing((encoder.latent_dim,)) if encoder else sample.preprocessing
    return seen, None if space is None else action_spec(space)


def _require_observations_for(encoder: EBVAE, sample: Trajectories) -> None:
    reads = encoder.preprocessing
    if reads.capture.source == "frames" and reads.observation_shape != sample.observation_shape:
        raise InputError(
            "The encoder reads drawn frames, and a run records the environment's observations; give videos as --data, "
            "or an --env that observes its frames, as under Gymnasium's AddRenderObservation."
        )


@dataclass
class RunInputs:
    """The recordings, and what the environment says about them.

    Attributes:
        n_shown: How many of the episodes, the first, are demonstrations. None if all are.
        recordings: `data` as the stages take it.
        labelled: The only true actions that the run may train on.
    """

    settings: RunSettings
    data: Trajectories
    separately_labelled: Trajectories | None
    action_space: spaces.Space | None
    encoder: EBVAE | None
    n_shown: int | None = None

    def __post_init__(self) -> None:
        self.recordings = self.seen(self.data)
        preprocessing = self.data.preprocessing
        if self.separately_labelled is not None:
            preprocessing.require_shape(self.separately_labelled.observation_shape, str(self.settings.labelled))
        if game_of(self.settings.env):
            _refuse_test_levels(self.data, self.separately_labelled)
        if self.settings.env is not None:
            with closing(make_env_for(preprocessing, self.settings.env, self.settings.env_kwargs)) as env:
                seen = captured(preprocessing, env)
                require_observations(preprocessing, seen.observation_space)
                seen.reset(seed=self.settings.seed)  # Frames that cannot be drawn or cropped show only now.
        if "actions" in METHODS[self.settings.method].stages:
            require_enough(training := self.recordings.split(seed=self.settings.seed)[0])
            validation_split(training, self.settings.lapo, self.settings.seed)
        separate = self.separately_labelled and self.seen(self.separately_labelled)
        self.labelled = training_labels(self.settings, self.recordings, separate)
        if self.labelled is not None:
            labels_of(self.labelled, self.action_space)

    def demonstrations(self, data: Trajectories, counted: dict[str, Any] | None = None) -> Trajectories:
        """Those among `data` or the `recordings`, without any that a run has not `counted`."""
        left_out = set(counted["left_out"] if counted else ())
        return some_episodes(data, (i for i in range(self.n_shown or len(data.episodes)) if i not in left_out))

    def shown(self, counted: dict[str, Any] | None) -> Trajectories:
        """The demonstrations in `data`, with only the actions that are among the run's labels."""
        labelled = training_labels(self.settings, self.data, self.separately_labelled)
        own = labelled and len(labelled) == len(self.data) and places_in(labelled, self.data)
        return self.demonstrations(labelled if labelled and own else self.data.without_actions(), counted)

    @property
    def to_clone(self) -> Trajectories:
        """The demonstrations in `recordings`. A demonstrator that the run recorded is one, whatever its returns."""
        shown = self.demonstrations(self.recordings)
        return shown if self.settings.data else shown.without_actions()

    def seen(self, data: Trajectories) -> Trajectories:
        """As the stages take it."""
        return data if self.encoder is None else self.encoder.encode_episodes(data)


def training_labels(
    settings: RunSettings, recordings: Trajectories, separate: Trajectories | None
) -> Trajectories | None:
    """Recordings whose known actions are the run's labels. The run's own give only those that are asked for."""
    if (use := METHODS[settings.method].labels) == "unused" or settings.code_names:
        return None
    if use == "all":
        return recordings
    if settings.labels:
        return recordings.keep_labels(settings.labels, seed=settings.seed)
    return separate or (recordings if settings.data and recordings.labelled.any() else None)


def count_labels(settings: RunSettings, given: Trajectories | None, separate: Trajectories | None) -> int:
    """How many the run has, which is known before anything is recorded."""
    if given is None and (use := METHODS[settings.method].labels) != "unused" and not separate:
        return (settings.steps if use == "all" else settings.labels) or 0
    labelled = training_labels(settings, given, separate) if given else separate
    return int(labelled.labelled.sum()) if labelled else 0


def _refuse_test_levels(*recordings: Trajectories | None) -> None:
    for level in (episode.level for data in recordings if data for episode in data.episodes):
        if isinstance(level, int) and level in TEST_LEVELS:
            raise InputError(
                f"The recordings include level {level}, and those from {TEST_LEVELS.start} on are kept for testing; "
                "train on recordings of lower ones."
            )
