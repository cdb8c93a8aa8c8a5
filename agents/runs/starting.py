"""The earlier run that --from names. It is only ever read."""

from dataclasses import dataclass, replace
from pathlib import Path

import torch

from latent_actions.agents.runs.folder import MODEL, RunFolder, encoder_of
from latent_actions.agents.runs.settings import RunSettings
from latent_actions.data import Preprocessing, Trajectories
from latent_actions.data.joining import require_alike
from latent_actions.envs.factory import require_allowed
from latent_actions.errors import InputError
from latent_actions.lapo.model import LAPO, learned_by
from latent_actions.spaces import ActionSpec
from latent_actions.storage.files import file_digest
from latent_actions.storage.weights import CONFIG


def inherited(asked: RunSettings, out: Path) -> RunSettings:
    """With the earlier run's encoder and, if none is named, its environment, whose reward may be for another task."""
    if (path := asked.from_run) is None:
        return asked
    if out.resolve().is_relative_to(path.resolve()) or path.resolve().is_relative_to(out.resolve()):
        raise InputError(f"--from {path} is never changed, and --out {out} overlaps it; choose another --out.")
    if not (path / CONFIG).is_file():
        raise InputError(f"--from {path} is not a run or a saved model; give a folder that train or LAPO.save wrote.")
    if asked.encoder:
        raise InputError(
            f"The latent actions of {path} hold only for the observations that it saw; leave out --encoder."
        )
    stored = _run_at(path).settings
    if not (asked.env or asked.data or stored.get("env")):
        raise InputError(f"There are no recordings for the model in {path} to label; give them as --data.")
    if asked.env or not stored.get("env"):
        return replace(asked, encoder=encoder_of(path))
    require_allowed(stored["env"], stored["env_kwargs"], path, f"give --env {stored['env']}")
    reward = "imitation" if asked.reward == "auto" and asked.data else asked.reward
    settings = stored["env_kwargs"] | asked.env_kwargs
    return replace(asked, encoder=encoder_of(path), env=stored["env"], env_kwargs=settings, reward=reward)


@dataclass(frozen=True)
class Start:
    path: Path
    model: LAPO
    digest: str
    frame_rate: float | None

    @classmethod
    def open(cls, path: Path, device: torch.device) -> "Start":
        model, run = LAPO.load(path, device=device), _run_at(path)
        learned = learned_by(model)
        if learned.decoder_score is None:
            learned.decoder_score = run.metrics.get("decoder", {}).get("fit", {}).get("score")
        config = (path / MODEL if run.settings else path) / CONFIG
        return cls(path, model, file_digest(config), run.inputs.get("frame rate"))

    @property
    def decodes(self) -> bool:
        return learned_by(self.model).can_label

    def require_alike(
        self, settings: RunSettings, own: Preprocessing, learned: Preprocessing, given: Trajectories | None
    ) -> None:
        name, rate = (settings.sources[0], given.frame_rate) if given else (settings.env, None)
        require_alike(str(name), own, f"the model in {self.path}", learned, (rate, self.frame_rate))

    def actions_beside(self, settings: RunSettings, actions: ActionSpec | None) -> ActionSpec | None:
        """The run's. With no environment, the model's own hold, as labels need not show the whole space."""
        learned = learned_by(self.model)
        own, size = learned.actor and learned.actor.config.actions, learned.models[0].settings.action_size
        if own is None or actions is None:
            fits = not (actions and size) or (not actions.categorical and actions.vector_size == size)
        else:
            alike = (actions.continuous, actions.shape) == (own.continuous, own.shape)
            fits = actions.space == own.space if settings.env else alike
        if actions and not fits:
            name = settings.env or settings.labelled or settings.sources[0]
            theirs = own.space if own else f"{size} numbers"
            raise InputError(
                f"{name} has the actions {actions.space} and the model in {self.path} has {theirs}; give a model of "
                "this world, or leave out --from."
            )
        return own or actions


def _run_at(path: Path) -> RunFolder:
    """An empty one for a saved model."""
    return RunFolder.open(path) if (path / MODEL).is_dir() else RunFolder(path)
