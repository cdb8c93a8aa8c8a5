"""The work of each stage of a run. Each writes its files, and returns its metrics."""

import warnings
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym

from latent_actions.agents.actors import actor_of, with_encoder
from latent_actions.agents.methods import METHODS
from latent_actions.agents.methods.base import Method
from latent_actions.agents.methods.grounding import grounding_env
from latent_actions.agents.methods.naming import NamedCodes
from latent_actions.agents.runs.budget import spend
from latent_actions.agents.runs.finetuning import copies_for, finetune
from latent_actions.agents.runs.fingerprints import fingerprints, keeping_finished, resolve
from latent_actions.agents.runs.folder import AGENTS, DATA, ENCODER, EXPORT, LOGS, MODEL, RunFolder, planned
from latent_actions.agents.runs.inputs import RunInputs, read_inputs, settled, spaces_of
from latent_actions.agents.runs.loading import agent_options_of
from latent_actions.agents.runs.migration import migrate
from latent_actions.agents.runs.naming import read_code_names, require_named_codes, resolved_names
from latent_actions.agents.runs.recording import record
from latent_actions.agents.runs.results import diagnosis_of
from latent_actions.agents.runs.settings import STAGES, RunSettings, Stage
from latent_actions.agents.runs.staleness import furthest_agent
from latent_actions.agents.sb3.checkpoints import build_agent, read_agent, save_agent, steps_taken
from latent_actions.agents.sb3.ppo import LatentPPO
from latent_actions.agents.wrappers.adapters import training_env
from latent_actions.agents.wrappers.capturing import captured, make_env_for
from latent_actions.data import Trajectories
from latent_actions.ebvae.model import EBVAE
from latent_actions.ebvae.wrappers import EncodeObservation
from latent_actions.identifiability.diagnosis import Diagnosis, diagnose
from latent_actions.identifiability.measuring import held_out_agreement
from latent_actions.lapo.actor import Actor
from latent_actions.lapo.dynamics import DYNAMICS
from latent_actions.lapo.model import LAPO
from latent_actions.storage.files import replacing
from latent_actions.storage.resuming import checkpointing
from latent_actions.training import Trainer, agent_device
from latent_actions.training.distributed.rank_zero import on_all_ranks


class Stages:
    """One command's settings and inputs, and what each stage does with them. Making it loses nothing.

    Attributes:
        given: What --data holds.
        inputs: Set by `set_recordings`. A method with no data stage has none.
    """

    inputs: RunInputs

    def __init__(self, settings: RunSettings, out: Path, trainer: Trainer) -> None:
        self.trainer, self.device, self.method = trainer, trainer.device, METHODS[settings.method]
        self.folder = RunFolder.open_or_new(out)
        self.settings = settings = settled(settings, self.folder)
        self.given, self.labelled = read_inputs(settings)
        self.encoder = EBVAE.load(settings.encoder, device=self.device) if settings.encoder else None
        seen, actions = spaces_of(settings, self.given, self.labelled, self.encoder)
        self.seen, self.action_space = seen, actions.space if actions else None
        self.lapo = settings.lapo.for_actions(actions)
        resolved = resolve(settings, self.given, self.labelled, seen, actions)
        migrate(self.folder, settings, self.given, self.labelled, resolved)
        self.resolved = keeping_finished(resolved, self.folder.resolved)
        if named := read_code_names(settings, actions):
            self.resolved["decoder"] = resolved_names(named)
            require_named_codes(self.folder, fingerprints(self.resolved)["actions"])
        self.named, self.fingerprints = named, fingerprints(self.resolved)

    def recordings(self, afresh: bool) -> Trajectories:
        """Those that were given, or the run's own, or else new ones, which the data stage then saves."""
        if self.given:
            return self.given
        if "data" in self.folder.stages and not afresh:
            return Trajectories.load(self.folder.path / DATA)
        assert self.settings.steps is not None
        with checkpointing(self.checkpoints("data")):
            return record(self._env_name, self.settings.steps, self.settings, self.settings.seed, self.trainer.progress)

    def set_recordings(self, recordings: Trajectories) -> None:
        self.inputs = RunInputs(self.settings, recordings, self.labelled, self.action_space, self.encoder)

    def checkpoints(self, stage: Stage) -> Path:
        return self.folder.unfinished.folder(stage, self.fingerprints[stage])

    def run(self, stage: Stage) -> None:
        work = (self._data, self._actions, self._policy, self._decoder, self._finetune)[STAGES.index(stage)]
        with checkpointing(self.checkpoints(stage)):
            self.folder.metrics[stage] = work()
        if self.trainer.mixed_precision and stage in ("actions", "policy", "decoder"):
            self.folder.metrics[stage]["mixed_precision"] = True
        self.folder.finish(stage, self.fingerprints[stage], self.resolved[stage])

    def spend_budget(self) -> None:
        """Extend the finished decoder stage. The run's agents stay as they are until there is a new one."""
        folder, method = self.folder, self._method(self.method)
        model, metrics = method.model, folder.metrics["decoder"]
        with checkpointing(self.checkpoints("decoder")):
            start = actor_of(read_agent(folder.path / AGENTS["decoder"], None, device="cpu"))
            actor = spend(method, self.inputs, start, folder.budget)
        folder.discard(["finetune"], keep=self.settings.inputs, recording=self.fingerprints["data"])
        if model.actor:
            model.actor, model.labeller = actor, model.labeller or model.actor.decoder
            model.save(folder.path / MODEL)
            if method.held_out and (metrics.get("fit") or {}).get("cloning") is not None:
                metrics["fit"]["cloning"] = held_out_agreement(model, method.held_out)
        self._save_decoded(actor)
        metrics |= {
            "budget": self.settings.budget,
            **({"mixed_precision": True} if self.trainer.mixed_precision else {}),
        }
        folder.finish("decoder", self.fingerprints["decoder"], self.resolved["decoder"])

    def learn(self, stage: str) -> LAPO:
        """Stage 1 or 2. This is all that the other ranks run, so it must write nothing itself."""
        with on_all_ranks(stage):
            inputs = self.inputs
            if stage == "policy":
                return self._model("policy").learn_policy(inputs.training, hold_out=False)
            uses_labels = DYNAMICS[self.resolved["actions"]["dynamics"]].uses_labels and self.settings.has_labels
            labelled, model = inputs.labelled if uses_labels else None, self._model("actions")
            return model.learn_actions(
                inputs.training, labelled=labelled, action_space=self.action_space, hold_out=False
            )

    def export(self) -> None:
        """Write the latest agent in Stable-Baselines3's format."""
        latest = self.folder.latest_agent()
        size = sum(file.stat().st_size for file in latest.iterdir())
        with closing(self.make_env()) as env, replacing(self.folder.path / EXPORT, size) as file:
            read_agent(latest, env, device="cpu", **agent_options_of(self.folder)).save(file)  # type: ignore[arg-type]

    def make_env(self) -> gym.Env:
        preprocessing = source.preprocessing if (source := self.given or self.encoder) else None
        return make_env_for(preprocessing, self._env_name, self.settings.env_kwargs)

    def _data(self) -> dict[str, Any]:
        if not self.given:
            self.inputs.data.save(self.folder.path / DATA)
            # From here on the frames are mapped from disk, which frees their memory.
            self.set_recordings(Trajectories.load(self.folder.path / DATA))
        return {"transitions": len(self.inputs.data), "held_out": len(self.inputs.held_out)}

    def _actions(self) -> dict[str, Any]:
        model = self.learn("actions")
        model.save(self.folder.path / MODEL)
        # Saving an older one over itself would change the digest by which this run knows it.
        if self.encoder and (self.folder.path / ENCODER).resolve() != Path(self.settings.encoder or "").resolve():
            self.encoder.save(self.folder.path / ENCODER)
        diagnosis = diagnose(model, self.inputs.seen(self.inputs.data.without_actions()))
        if diagnosis.measurements is None:  # The decoder stage measures what can be measured.
            return {}
        if "decoder" not in planned(self.folder.settings):  # Known actions will tell more than these checks can.
            _warn_of(diagnosis)
        compared = {"held_out_fits": model.held_out_fits} if model.held_out_fits else {}
        return {"verdict": diagnosis.verdict, "diagnosis": asdict(diagnosis.measurements), **compared}

    def _policy(self) -> dict[str, Any]:
        self.learn("policy").save(self.folder.path / MODEL)
        return {}

    def _decoder(self) -> dict[str, Any]:
        method = self._method(partial(NamedCodes, names=self.named) if self.named else self.method)
        model, labelled = method.model, method.labelled
        actor = method.learn()
        if "actions" in method.stages:
            model.save(self.folder.path / MODEL)
            if not method.metrics.get("fit") and (diagnosis := diagnosis_of(self.folder.metrics)):
                _warn_of(diagnosis)
        self._save_decoded(actor)
        return method.metrics | {
            "labels": len(method.known.rows) if labelled else 0,
            "environment_steps": method.own_steps * actor.config.preprocessing.capture.action_repeat,
        }

    def _method(self, kind: Callable[..., Method]) -> Method:
        inputs = getattr(self, "inputs", None)
        labelled, videos = inputs and inputs.labelled, inputs and inputs.training.without_actions()
        method = kind(self._model("decoder"), videos, labelled, self.action_space, self._acting_env, self.settings)
        method.held_out = inputs and inputs.held_out.without_actions()
        return method

    def _save_decoded(self, actor: Actor) -> None:
        if self.encoder:
            actor = with_encoder(actor, self.encoder, self.given.capture if self.given else None)
        agent = build_agent(actor, None, device="cpu", seed=self.settings.seed)
        save_agent(agent, self.folder.path / AGENTS["decoder"])

    def _finetune(self) -> dict[str, Any]:
        settings, start = self.settings, furthest_agent(self.folder, self.fingerprints)
        # A run that is resumed or extended must not replay the episodes that it began with.
        seed = int(self.trainer.rng(f"finetune {steps_taken(start)}").integers(2**29))
        actor = actor_of(self.folder.path)
        copies = copies_for(actor.config, self._env_name)
        with closing(training_env(actor, self._env_name, settings.env_kwargs, copies)) as env:
            device = agent_device(self.device)
            agent = read_agent(start, env, device=device, seed=seed, **agent_options_of(self.folder))
            if isinstance(agent, LatentPPO):
                agent.refit_with(self.folder.path)
            finetune(agent, settings.finetune_steps, self._log_dir("finetune"), self.trainer.progress)
        (self.folder.path / EXPORT).unlink(missing_ok=True)  # It must never be older than the agent beside it.
        save_agent(agent, self.folder.path / AGENTS["finetune"])
        repeat = actor.config.preprocessing.capture.action_repeat
        steps = agent.num_timesteps + getattr(agent, "validation_steps", 0)
        return {
            "requested_steps": settings.finetune_steps,
            "environment_steps": self.folder.metrics["decoder"]["environment_steps"] + steps * repeat,
        }

    @property
    def _env_name(self) -> str:
        assert self.settings.env is not None
        return self.settings.env

    def _log_dir(self, stage: Stage) -> Path:
        return self.folder.path / LOGS / stage

    def _model(self, stage: Stage) -> LAPO:
        """With the stages that the run has finished."""
        learned = stage != "actions" and "actions" in self.method.stages
        model = LAPO.load(self.folder.path / MODEL, device=self.device) if learned else LAPO(device=self.device)
        model.settings, model.trainer = self.lapo, replace(self.trainer, log_dir=self._log_dir(stage))
        return model

    def _acting_env(self, steps: int | None = None) -> Any:
        """For the stages that come before any encoder is put inside the agent."""
        if self.encoder:
            return EncodeObservation(
                captured((self.given or self.encoder).preprocessing, self.make_env()), self.encoder
            )
        if steps is None:
            return self.make_env()
        return grounding_env(self.inputs.data.preprocessing, self._env_name, steps, self.settings.env_kwargs)


def _warn_of(diagnosis: Diagnosis) -> None:
    for finding in diagnosis.warnings:
        warnings.warn(f"{finding.statement} {finding.advice}", stacklevel=1)
