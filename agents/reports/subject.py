"""The folder that a page is about, and what can be loaded from it."""

import json
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

from latent_actions.agents.encoders.origin import learned_from, read_origin, summary_of
from latent_actions.agents.methods import METHODS
from latent_actions.agents.methods.base import Method
from latent_actions.agents.reports.transitions import Transitions, held_out_transitions
from latent_actions.agents.runs.encoded import RecordingsGone, own_recordings, read_like
from latent_actions.agents.runs.folder import CONFIG, ENCODER, RunFolder
from latent_actions.agents.runs.results import Result, diagnosis_of, results_of
from latent_actions.data import Trajectories
from latent_actions.ebvae import model as encoders
from latent_actions.envs.procgen.games import game_of
from latent_actions.errors import InputError
from latent_actions.identifiability.diagnosis import Diagnosis
from latent_actions.lapo import model as models
from latent_actions.storage.files import read_manifest
from latent_actions.storage.resuming import Unfinished, fingerprint

Kind = Literal["run", "encoder", "model", "begun"]
"""A folder is "begun" if it holds checkpoints and nothing else."""
PROCGEN_KEYS = ("↙", "←", "↖", "↓", "stay", "↑", "↘", "→", "↗", *"DAWSQE")


class Missing(Exception):
    """Says why there is nothing to show, in place of a part of the page."""


@dataclass
class Subject:
    """
    Attributes:
        run: For any other kind of folder, an empty one.
        config: The manifest of an encoder or a model.
        seed: Picks the examples and the episode that are shown.
        data: Recordings to show in place of the folder's own.
        trusted: Whether the user has just named the run's environment and demonstrator, as in `train`.
        colour: The index of its colour on a page of several.
    """

    path: Path
    name: str
    kind: Kind
    run: RunFolder
    config: dict[str, Any]
    seed: int = 0
    data: Trajectories | Path | None = None
    trusted: bool = False
    colour: int = 0

    @classmethod
    def open(
        cls, path: Path, seed: int = 0, data: Trajectories | Path | None = None, *, trusted: bool = False
    ) -> "Subject":
        kind, config = _kind(path), {}
        if kind in ("encoder", "model"):
            config = read_manifest(path / CONFIG, kind, (encoders if kind == "encoder" else models).FORMAT_VERSION)
        run = RunFolder.open(path) if kind == "run" else RunFolder(path)
        return cls(path, path.resolve().name, kind, run, config, seed, data, trusted)

    @property
    def method(self) -> type[Method]:
        return METHODS[self.run.settings.get("method", "lapo")]

    @property
    def method_title(self) -> str:
        return self.method.title or METHODS.name_of(self.method)

    @property
    def has_codes(self) -> bool:
        return "actions" in self.method.stages

    @property
    def has_encoder(self) -> bool:
        return self.kind == "encoder" or ("actions" in self.run.stages and bool(self.run.settings["encoder"]))

    @property
    def elsewhere(self) -> bool:
        """Whether the recordings that are shown may be others than those that were learned from."""
        return isinstance(self.data, Path)

    @cached_property
    def results(self) -> dict[str, Result]:
        return results_of(self.run.metrics)

    @cached_property
    def diagnosis(self) -> Diagnosis | None:
        return diagnosis_of(self.run.metrics)

    def action_name(self, index: int) -> str:
        names = self.run.settings.get("reading", {}).get("action_names", ())
        names = names or self.run.metrics.get("decoder", {}).get("action_names", ())
        if index < len(names):
            return names[index]
        keys = PROCGEN_KEYS if game_of(self.run.settings.get("env")) else ()
        return f"action {index} {keys[index]}" if index < len(keys) else f"action {index}"

    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    def require_codes(self) -> None:
        if not self.has_codes:
            raise Missing(f"This baseline, {self.method_title}, has no latent actions.")
        if self.kind == "run" and "actions" not in self.run.stages:
            raise Missing("The run has not learned its latent actions yet.")

    @cached_property
    def model(self) -> models.LAPO:
        self.require_codes()
        return models.LAPO.load(self.path, device="cpu")

    @cached_property
    def encoder(self) -> encoders.EBVAE:
        return encoders.EBVAE.load(self.path if self.kind == "encoder" else self.path / ENCODER, device="cpu")

    @cached_property
    def origin(self) -> dict[str, Any]:
        """The settings of the command that made the folder, where they are known."""
        return read_origin(self.path) if self.kind == "encoder" else self.run.settings

    @cached_property
    def recordings(self) -> Trajectories:
        """As they were recorded, before any encoder."""
        if isinstance(self.data, Trajectories):
            return self.data
        reading, given = self.origin.get("reading", {}), self.origin.get("data")
        if self.data:
            space = self.model.action_space if self.has_codes else None
            return read_like(self.data, self.encoder if self.has_encoder else self.model, space, **reading)
        if not given and self.kind != "run":
            raise Missing(f"The {self.kind} does not say which recordings it learned from; give them with --data.")
        learned = self.encoder if self.has_encoder else self.model if self.has_codes else None
        try:
            data = own_recordings(self.run, learned, self.origin)
        except RecordingsGone as error:
            raise Missing(str(error)) from error
        stored = self.kind == "encoder" and learned_from(self.path)
        if stored and stored != fingerprint(summary_of(data, self.origin.get("environments_from", "environment"))):
            raise Missing(f"{given} has changed since the encoder learned from it; give it as --data to use it anyway.")
        return data

    @cached_property
    def transitions(self) -> Transitions:
        return held_out_transitions(self.model, self.recordings, self.encoder if self.has_encoder else None, self.rng())


def _kind(path: Path) -> Kind:
    if (path / CONFIG).is_file():
        kinds: dict[str, Kind] = {"latent-actions/encoder": "encoder", "latent-actions/model": "model"}
        with suppress(ValueError, KeyError, TypeError):
            return kinds[json.loads((path / CONFIG).read_bytes())["format"]]
        return "run"  # Opening it as one says what is wrong with anything else.
    if any(Unfinished(path).fingerprints(task) for task in ("data", "encoder")):
        return "begun"
    raise InputError(f"{path} is not a run, an encoder or a model; give a folder that train or train-encoder wrote.")
