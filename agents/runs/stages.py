"""The work of each stage of a run. Each writes its files, and returns its metrics."""

import warnings
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

import gymnasium as gym

from latent_actions.agents.methods import baselines
from latent_actions.agents.methods.grounding import ground, grounding_env
from latent_actions.agents.runs.encoded import with_encoder
from latent_actions.agents.runs.finetuning import finetune, training_env
from latent_actions.agents.runs.folder import AGENTS, DATA, ENCODER, EXPORT, LOGS, MODEL, RunFolder
from latent_actions.agents.runs.inputs import RunInputs, read_inputs, settled
from latent_actions.agents.runs.recording import record
from latent_actions.agents.runs.settings import RunSettings, Stage
from latent_actions.agents.runs.staleness import fingerprints, furthest_agent
from latent_actions.agents.sb3.checkpoints import actor_config, build_agent, read_agent, save_agent, steps_taken
from latent_actions.agents.sb3.presets import ppo_options
from latent_actions.agents.wrappers.adapters import actor_of
from latent_actions.agents.wrappers.capturing import captured, make_env_for
from latent_actions.data import Trajectories
from latent_actions.ebvae.model import EBVAE
from latent_actions.ebvae.wrappers import EncodeObservation
from latent_actions.identifiability.diagnosis import diagnose
from latent_actions.lapo.actor import Actor
from latent_actions.lapo.model import LAPO
from latent_actions.storage.files import replacing
from latent_actions.storage.resuming import checkpointing
from latent_actions.training import Trainer, resolve_device
from latent_actions.training.distributed.rank_zero import on_all_ranks


class Stages:
    """One command's settings and inputs, and what each stage does with them. Making it writes nothing.

    Attributes:
        given: What --data holds.
        inputs: Set by `take_up`. PPO from scratch has none.
    """

    inputs: RunInputs

    def __init__(self, settings: RunSettings, out: Path, device: str, progress: bool, mixed_precision: bool) -> None:
        self.device, self.progress, self.mixed_precision = resolve_device(device), progress, mixed_precision
        self.folder = RunFolder.open_or_new(out)
        self.settings = settings = settled(settings, self.folder)
        self.given, self.labelled = read_inputs(settings)
        self.encoder = EBVAE.load(settings.encoder, device=self.device) if settings.encoder else None
        self.fingerprints = fingerprints(settings, self.given, self.labelled)

    def recordings(self, afresh: bool) -> Trajectories:
        """Those that were given, or the run's own, or else new ones, which the data stage then saves."""
        if self.given:
            return self.given
        if "data" in self.folder.stages and not afresh:
            return Trajectories.load(self.folder.path / DATA)
        assert self.settings.steps is not None
        with checkpointing(self.checkpoints("data")):
            return record(self._env_name, self.settings.steps, self.settings, self.settings.seed, self.progress)

    def take_up(self, recordings: Trajectories) -> None:
        self.inputs = RunInputs(self.settings, recordings, self.labelled, self.encoder)

    def checkpoints(self, stage: Stage) -> Path:
        return self.folder.unfinished.folder(stage, self.fingerprints[stage])

    def run(self, stage: Stage) -> None:
        work = {
            "data": self._data,
            "actions": self._actions,
            "policy": self._policy,
            "decoder": self._decoder,
            "finetune": self._finetune,
        }
        with checkpointing(self.checkpoints(stage)):
            self.folder.metrics[stage] = work[stage]()
        if self.mixed_precision and stage in ("actions", "policy", "decoder"):
            self.folder.metrics[stage]["mixed_precision"] = True
        self.folder.finish(stage, self.fingerprints[stage])

    def learn(self, stage: str) -> LAPO:
        """Stage 1 or 2. This is all that the other ranks run, so it must write nothing itself."""
        with on_all_ranks(stage):
            if stage == "actions":
                return self._model("actions").learn_actions(self.inputs.training)
            return self._model("policy").learn_policy(self.inputs.training)

    def export(self) -> None:
        """Write the latest agent in Stable-Baselines3's format."""
        latest = self.folder.latest_agent()
        size = sum(file.stat().st_size for file in latest.iterdir())
        with closing(self.make_env()) as env, replacing(self.folder.path / EXPORT, size) as file:
            read_agent(latest, env, device="cpu", **self._ppo_options()).save(file)  # type: ignore[arg-type]

    def make_env(self) -> gym.Env:
        preprocessing = self.given.preprocessing if self.given else None
        return make_env_for(preprocessing, self._env_name, self.settings.env_kwargs)

    def _data(self) -> dict[str, Any]:
        if not self.given:
            self.inputs.data.save(self.folder.path / DATA)
            # From here on the frames are mapped from disk, which frees their memory.
            self.take_up(Trajectories.load(self.folder.path / DATA))
        return {"transitions": len(self.inputs.data), "held_out": len(self.inputs.held_out)}

    def _actions(self) -> dict[str, Any]:
        model = self.learn("actions")
        model.save(self.folder.path / MODEL)
        if self.encoder:
            self.encoder.save(self.folder.path / ENCODER)
        diagnosis = diagnose(model, self.inputs.seen(self.inputs.data.without_actions()))
        for finding in diagnosis.warnings:
            warnings.warn(f"{finding.statement} {finding.advice}", stacklevel=1)
        return {"verdict": diagnosis.verdict, "diagnosis": asdict(diagnosis.measurements)}

    def _policy(self) -> dict[str, Any]:
        self.learn("policy").save(self.folder.path / MODEL)
        return {}

    def _decoder(self) -> dict[str, Any]:
        settings = self.settings
        labelled = None if settings.method == "ppo" else self.inputs.labelled
        actor = self._decoded_lapo() if settings.method == "lapo" else self._baseline()
        if self.encoder:
            actor = with_encoder(actor, self.encoder, self.given.capture if self.given else None)
        save_agent(build_agent(actor, None, device="cpu", seed=settings.seed), self.folder.path / AGENTS["decoder"])
        own_steps = baselines.SCRATCH_STEPS if settings.method == "ppo" else settings.explore_steps
        return {
            "labels": int((labelled.actions >= 0).sum()) if labelled else 0,
            "environment_steps": 0 if labelled else own_steps * actor.config.preprocessing.capture.action_repeat,
        }

    def _decoded_lapo(self) -> Actor:
        settings, inputs, model = self.settings, self.inputs, self._model("decoder")
        if inputs.labelled is not None:
            model.learn_decoder(
                inputs.labelled,
                action_space=inputs.action_space,
                head=settings.decoder,
                finetune_policy=settings.finetune_policy,
                videos=inputs.training,
            )
        else:
            with closing(self._grounding_env(model)) as env:
                ground(model, self._encoded(env), settings.explore_steps, head=settings.decoder, videos=inputs.training)
        model.save(self.folder.path / MODEL)
        return actor_of(model)

    def _baseline(self) -> Actor:
        settings, logs = self.settings, self._log_dir("decoder")
        with Trainer(settings.seed, self.device, logs, self.progress, self.mixed_precision) as trainer:
            if settings.method == "ppo":
                with closing(self.make_env()) as env:
                    return baselines.untrained(trainer, self._encoded(env), settings.lapo)
            labelled, space = self.inputs.labelled, self.inputs.action_space
            assert labelled is not None
            videos = self.inputs.training.without_actions()
            finder = baselines.player_finder(trainer, videos, settings.lapo)
            if settings.method == "idm":
                return baselines.clone_through_inverse_model(trainer, videos, labelled, space, settings.lapo, finder)
            return baselines.clone(trainer, labelled, space, settings.lapo, finder)

    def _finetune(self) -> dict[str, Any]:
        settings, start = self.settings, furthest_agent(self.folder, self.fingerprints)
        # A run that is resumed or extended must not replay the episodes that it began with.
        seed = int(Trainer(settings.seed, self.device).rng(f"finetune {steps_taken(start)}").integers(2**29))
        with training_env(actor_of(self.folder.path), self._env_name, settings.env_kwargs) as env:
            agent = read_agent(start, env, device=self.device, seed=seed, **self._ppo_options())
            agent._refit_with(self.folder.path)
            finetune(agent, settings.finetune_steps, self._log_dir("finetune"), self.progress)
        (self.folder.path / EXPORT).unlink(missing_ok=True)  # It must never be older than the agent beside it.
        save_agent(agent, self.folder.path / AGENTS["finetune"])
        repeat = agent.policy.actor.config.preprocessing.capture.action_repeat
        return {
            "requested_steps": settings.finetune_steps,
            "environment_steps": self.folder.metrics["decoder"]["environment_steps"] + agent.num_timesteps * repeat,
        }

    @property
    def _env_name(self) -> str:
        assert self.settings.env is not None
        return self.settings.env

    def _log_dir(self, stage: Stage) -> Path:
        return self.folder.path / LOGS / stage

    def _model(self, stage: Stage) -> LAPO:
        options: dict[str, Any] = {"device": self.device, "progress": self.progress}
        options |= {"tensorboard_log": self._log_dir(stage), "mixed_precision": self.mixed_precision}
        if stage == "actions":
            return LAPO(seed=self.settings.seed, **options, **asdict(self.settings.lapo))
        model = LAPO.load(self.folder.path / MODEL, **options)
        model.settings = self.settings.lapo
        return model

    def _ppo_options(self) -> dict[str, Any]:
        network = actor_config(self.folder.latest_agent()).network
        return ppo_options(network, self.settings.ppo_preset, self.settings.method == "ppo")

    def _grounding_env(self, model: LAPO) -> Any:
        if self.encoder:
            return self.make_env()
        return grounding_env(model.preprocessing, self._env_name, self.settings.explore_steps, self.settings.env_kwargs)

    def _encoded(self, env: Any) -> Any:
        """For the stages that come before the encoder is put inside the agent."""
        if self.encoder is None:
            return env
        return EncodeObservation(captured((self.given or self.encoder).preprocessing, env), self.encoder)
