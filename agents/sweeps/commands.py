"""The commands that a grid can run, and all in which a sweep of one differs from a sweep of the other."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

from latent_actions.agents.encoder_pipeline import train_encoder
from latent_actions.agents.encoders.origin import encoder_metrics, task_of
from latent_actions.agents.encoders.settings import EncoderRunSettings
from latent_actions.agents.methods import METHODS
from latent_actions.agents.pipeline import train
from latent_actions.agents.reports.summary import print_summary
from latent_actions.agents.reports.sweep import OF_AGENTS
from latent_actions.agents.runs.finetuning import STEPS
from latent_actions.agents.runs.folder import RunFolder
from latent_actions.agents.runs.migration import upgraded_finetuning
from latent_actions.agents.runs.recording import record, recording_fingerprint
from latent_actions.agents.runs.results import latest, results_of
from latent_actions.agents.runs.settings import STAGES, RunSettings, default_settings
from latent_actions.agents.runs.user_code import code_digests, environment_digest
from latent_actions.agents.sweeps.schema import Schema
from latent_actions.envs.factory import make_env
from latent_actions.errors import InputError
from latent_actions.lapo.settings import upgraded_settings
from latent_actions.storage.resuming import fingerprint

Json = dict[str, Any]
RETURNS = {"random": "random", "demonstrator": "demonstrator", "decoded": "decoded", "fine-tuned": "finetuned"}
ACTION_SCORES = ("determinism", "disentanglement", "informativeness", "informativeness_when_random", "state_only")
STATE_SCORES = ("affine_r2", "mcc")


class Command(Schema, ABC):
    figures: ClassVar[tuple[str, ...]]
    """The columns that are averaged over the seeds."""
    details: ClassVar[tuple[str, ...]] = ()
    """The other columns of a run's row."""
    extending: ClassVar[tuple[str, ...]] = ()
    """The settings that it can change in a folder without redoing a stage."""
    naming_code: ClassVar[tuple[str, ...]] = ("env", "env_kwargs")
    """The settings that decide its `code`."""

    @abstractmethod
    def run(self, settings: Any, out: Path, device: str, force: bool) -> None: ...

    @abstractmethod
    def finished(self, out: Path, settings: Any, identity: Json) -> Json | None:
        """The metrics, if it would have nothing to do. `identity` has the settings that are not paths."""

    @abstractmethod
    def row(self, metrics: Json) -> Json:
        """Those of its `figures` and `details` that were measured."""

    def completed(self, stored: Json) -> Json:
        """Stored settings by today's full names. One that a run is too old to have is at its default."""
        settings = default_settings(self.kind) | self._upgraded({key.rpartition(".")[2]: stored[key] for key in stored})
        return {name: settings[self.short_name(name)] for name in self.types}

    def extent(self, identity: Json) -> tuple[int, int]:
        """How far a run goes. It can be extended to one that goes at least as far in both."""
        return 0, 0

    def code(self, settings: Any) -> list[str]:
        """Digests of the user's own code that a run depends on."""
        with suppress(InputError):  # The run's own job will say what is wrong with its environment.
            return list(filter(None, self._digests(settings)))
        return []

    def try_environment(self, settings: Any, tried: set[str]) -> None:
        """Unless it is among those `tried`, which it is added to."""
        if (key := fingerprint(settings.env, settings.env_kwargs)) not in tried:
            tried.add(key)
            make_env(settings.env, settings.env_kwargs).close()

    def _digests(self, settings: Any) -> Iterable[str | None]:
        return [settings.env and environment_digest(settings.env, settings.env_kwargs)]

    def _upgraded(self, stored: Json) -> Json:
        return stored


class Train(Command):
    name, kind = "train", RunSettings
    figures = (*OF_AGENTS, *ACTION_SCORES, "codes_in_use", "action_affine_r2", "action_mcc", *STATE_SCORES)
    details = ("environment_steps", "verdict")
    extending = ("finetune_steps", "until", "episodes", "test_levels", "acting")
    naming_code = (
        *("env", "env_kwargs", "policy", "method", "decoder"),
        *("lapo.dynamics", "lapo.network", "lapo.extra_loss"),
    )

    def run(self, settings: RunSettings, out: Path, device: str, force: bool) -> None:
        print_summary(train(**settings.flat(), out=out, device=device, force=force, progress=True))

    def finished(self, out: Path, settings: RunSettings, identity: Json) -> Json | None:
        run, asked = RunFolder.open(out), settings.to_json()
        same = identity.items() <= self.completed(self.flattened(run.settings)).items()
        measured = not (settings.env and "decoder" in run.planned(asked)) or run.evaluated_as(asked)
        return run.metrics if same and measured and not run.due(asked) and not run.discarding else None

    def row(self, metrics: Json) -> Json:
        actions = metrics.get("actions", {})
        row = {"verdict": actions.get("verdict"), **actions.get("scores", {})}
        if not (results := results_of(metrics)):
            return row
        row |= {column: results[name].mean for name, column in RETURNS.items() if name in results}
        agent = latest(results)
        row |= {"likeness": metrics.get("behaviour", {}).get("likeness"), "success_rate": agent.success_rate}
        return row | {"normalised": agent.scaled, "score": agent.score, "environment_steps": agent.steps}

    def extent(self, identity: Json) -> tuple[int, int]:
        steps = identity["finetune_steps"]
        return STEPS if steps is None else steps, STAGES.index(identity["until"])

    def try_environment(self, settings: Any, tried: set[str]) -> None:
        """With its scripted demonstrator. Loading a checkpoint as the demonstrator is slow, and left to the jobs."""
        super().try_environment(settings, tried)
        scripted = not (settings.data or settings.policy or "data" not in METHODS[settings.method].stages)
        if scripted and (key := recording_fingerprint(settings.env, 1, settings, 0)) not in tried:
            tried.add(key)
            record(settings.env, len(settings.environments) or 1, settings, seed=0, progress=False)

    def _digests(self, settings: RunSettings) -> Iterable[str | None]:
        return code_digests(settings).values()

    def _upgraded(self, stored: Json) -> Json:
        return upgraded_finetuning(upgraded_settings(stored))


class TrainEncoder(Command):
    name, kind = "train-encoder", EncoderRunSettings
    figures = ("agreement", *STATE_SCORES, "explained", "dimensions")

    def run(self, settings: EncoderRunSettings, out: Path, device: str, force: bool) -> None:
        train_encoder(settings, out, device=device, force=force)

    def finished(self, out: Path, settings: EncoderRunSettings, identity: Json) -> Json | None:
        return encoder_metrics(out) or None if task_of(out) else None

    def row(self, metrics: Json) -> Json:
        return metrics["scores"]


TRAIN = Train()
COMMANDS: dict[str, Command] = {command.name: command for command in (TRAIN, TrainEncoder())}
