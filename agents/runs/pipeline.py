"""From recordings to an agent, stage by stage, into a run folder."""

import json
import os
import warnings
from contextlib import closing, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from latent_actions.agents import baselines
from latent_actions.agents.adapters import actor_of
from latent_actions.agents.capturing import captured, make_env_for
from latent_actions.agents.checkpoints import build_agent, read_agent, save_agent, steps_taken
from latent_actions.agents.evaluation import Evaluation, evaluate
from latent_actions.agents.finetuning import CHECKPOINT, finetune, rollout_size, training_env
from latent_actions.agents.grounding import ground, grounding_env
from latent_actions.agents.presets import ppo_options
from latent_actions.agents.recording import record
from latent_actions.agents.report.page import write_report
from latent_actions.agents.report.parts import cause
from latent_actions.agents.report.subject import Subject
from latent_actions.agents.runs.encoded import ENCODER, with_encoder
from latent_actions.agents.runs.folder import EXPORT, REPORT, RunFolder, planned
from latent_actions.agents.runs.inputs import RunInputs, demonstrator_of, fingerprints, read_inputs, settled
from latent_actions.agents.runs.settings import RunSettings, Stage
from latent_actions.data import Trajectories
from latent_actions.ebvae.model import EBVAE
from latent_actions.ebvae.wrappers import EncodeObservation
from latent_actions.envs.procgen.games import game_of
from latent_actions.envs.procgen.levels import on_test_levels
from latent_actions.errors import InputError
from latent_actions.files import remove, replacing
from latent_actions.identifiability.diagnosis import diagnose
from latent_actions.lapo.actor import Actor
from latent_actions.lapo.model import LAPO
from latent_actions.locks import locked
from latent_actions.ranks import rank
from latent_actions.resuming import checkpointing
from latent_actions.training import Trainer, resolve_device
from latent_actions.training.leading import leading, summoning, summonses


def train(
    settings: RunSettings,
    out: Path,
    *,
    device: str = "auto",
    force: bool = False,
    progress: bool = False,
    mixed_precision: bool = False,
) -> RunFolder:
    """Run what `out` lacks, from its checkpoints on. Work from other settings or data is redone only with `force`."""
    if rank():
        pipeline = None
        for stage in summonses():
            pipeline = pipeline or _Pipeline(settings, out, device, progress, mixed_precision).as_follower()
            pipeline.learn(stage)
        return RunFolder.open_or_new(out)
    with leading():
        RunFolder.open_or_new(out)  # Not even a lock is put in a folder that is not ours.
        with locked(out):
            return _Pipeline(settings, out, device, progress, mixed_precision).run(force)


class _Pipeline:
    def __init__(self, settings: RunSettings, out: Path, device: str, progress: bool, mixed_precision: bool) -> None:
        self.progress, self.device = progress, resolve_device(device)
        self.folder, self.mixed_precision = RunFolder.open_or_new(out), mixed_precision
        self.asked_steps = settings.steps
        self.settings = settings = settled(settings, self.folder)
        self.given, self.labelled = read_inputs(settings)
        self.encoder = EBVAE.load(settings.encoder, device=self.device) if settings.encoder else None
        self.fingerprints = fingerprints(settings, self.given, self.labelled)

    def run(self, force: bool) -> RunFolder:
        settings, folder = self.settings, self.folder
        stale = self._stale(force)
        stored = json.loads(json.dumps(asdict(settings) | {"steps": self.asked_steps}, default=os.path.abspath))
        stored = folder.to_store(stored)
        evaluated = not stale and folder.evaluated_as(stored) and not folder.due(stored)
        # Before anything is replaced: these two find a wrong environment and wrong data.
        random_play = self._evaluate("random") if settings.env and not evaluated else None
        if settings.method != "ppo":
            self.inputs = RunInputs(settings, self._recordings(stale), self.labelled, self.encoder)

        if not evaluated:
            with suppress(OSError):
                (folder.path / REPORT).unlink()
            folder.forget_returns()
        folder.settings = stored
        inputs = [path for path in (settings.data, settings.labelled, settings.policy, settings.encoder) if path]
        folder.discard(stale, keep=inputs, recording=self.fingerprints["data"])
        if "actions" in folder.stages and "decoder" not in folder.stages:
            self._trim_model()
        for stage in planned(stored):
            if stage in folder.due(stored):
                with checkpointing(self._checkpoints(stage)):
                    folder.metrics[stage] = getattr(self, f"_{stage}")()
                folder.finish(stage, self.fingerprints[stage])
            elif stage != "finetune" or self._furthest_agent() == folder.latest_agent():
                # Checkpoints outlive their stage only if a kill came just as it finished.
                remove(self._checkpoints(stage))
                folder.unfinished.tidy()
        if random_play and "decoder" in folder.stages:
            self._export()
            self._measure(random_play)
        elif evaluated and not (folder.path / EXPORT).exists():
            self._export()
        self._report()
        return folder

    def as_follower(self) -> "_Pipeline":
        """Take up the recordings that the first rank has settled on."""
        data = self.given or Trajectories.load(self.folder.path / "data")
        self.inputs = RunInputs(self.settings, data, self.labelled, self.encoder)
        return self

    def learn(self, stage: str) -> LAPO:
        """Stage 1 or 2. This is all that the other ranks run, so it must write nothing itself."""
        with summoning(stage):
            if stage == "actions":
                return self._model("actions").learn_actions(self.inputs.training)
            return self._model("policy").learn_policy(self.inputs.training)

    def _finetuned(self) -> int:
        return self.folder.metrics.get("finetune", {}).get("requested_steps", 0)

    def _checkpoints(self, stage: Stage) -> Path:
        return self.folder.unfinished.folder(stage, self.fingerprints[stage])

    def _furthest_agent(self) -> Path:
        """The latest finished agent, or a checkpoint that has gone beyond it."""
        return max(self.folder.latest_agent(), self._checkpoints("finetune") / CHECKPOINT, key=steps_taken)

    def _overshot(self) -> bool:
        """Whether fine-tuning is already past the steps that are asked for."""
        folder, steps = self.folder, self.settings.finetune_steps
        if self.settings.until != "finetune" or "decoder" not in folder.stages or "finetune" in folder.discarding:
            return False
        # A checkpoint that this command has no need of is left for the one that made it.
        agent = self._furthest_agent() if self._finetuned() < steps else folder.latest_agent()
        if self._finetuned() > steps or steps_taken(agent) <= steps or self.settings.env is None:
            return self._finetuned() > steps
        rollout = rollout_size(actor_of(folder.path), self.settings.env, self.settings.ppo_preset)
        return steps_taken(agent) >= steps + rollout

    def _stale(self, force: bool) -> list[Stage]:
        stale = self.folder.stale(self.fingerprints)
        if not stale and self._overshot():
            stale = ["finetune"]
        if stale and not force:
            raise InputError(
                f"{self.folder.path} holds a different run, whose stages {', '.join(stale)} do not match these "
                "settings and data; choose another --out, or add --force to redo them."
            )
        return stale

    def _trim_model(self) -> None:
        """One file holds all three stages, so those that are not finished have to be cut out of it."""
        model = LAPO.load(self.folder.path / "lapo", device="cpu")
        model._actor = model._head = None
        if "policy" not in self.folder.stages:
            model._policy = None
        model.save(self.folder.path / "lapo")

    def _recordings(self, stale: list[Stage]) -> Trajectories:
        if self.given:
            return self.given
        if "data" in self.folder.stages and "data" not in stale:
            return Trajectories.load(self.folder.path / "data")
        assert self.settings.env is not None and self.settings.steps is not None
        with checkpointing(self._checkpoints("data")):
            return record(self.settings.env, self.settings.steps, self.settings, self.settings.seed, self.progress)

    def _log_dir(self, stage: Stage) -> Path:
        return self.folder.path / "tensorboard" / stage

    def _model(self, stage: Stage) -> LAPO:
        options: dict[str, Any] = {"device": self.device, "progress": self.progress}
        options |= {"tensorboard_log": self._log_dir(stage), "mixed_precision": self.mixed_precision}
        if stage == "actions":
            return LAPO(seed=self.settings.seed, **options, **asdict(self.settings.lapo))
        model = LAPO.load(self.folder.path / "lapo", **options)
        model.settings = self.settings.lapo
        return model

    def _data(self) -> dict[str, Any]:
        if not self.given:
            self.inputs.data.save(self.folder.path / "data")
            # From here on the frames are mapped from disk, which frees their memory.
            self.inputs = replace(self.inputs, data=Trajectories.load(self.folder.path / "data"))
        return {"transitions": len(self.inputs.data), "held_out": len(self.inputs.held_out)}

    def _actions(self) -> dict[str, Any]:
        model = self.learn("actions")
        model.save(self.folder.path / "lapo")
        if self.encoder:
            self.encoder.save(self.folder.path / ENCODER)
        diagnosis = diagnose(model, self.inputs.seen(self.inputs.data.without_actions()))
        for finding in diagnosis.warnings:
            warnings.warn(f"{finding.statement} {finding.advice}", stacklevel=1)
        return {"verdict": diagnosis.verdict, "diagnosis": asdict(diagnosis.measurements)}

    def _policy(self) -> dict[str, Any]:
        self.learn("policy").save(self.folder.path / "lapo")
        return {}

    def _decoder(self) -> dict[str, Any]:
        settings = self.settings
        labelled = None if settings.method == "ppo" else self.inputs.labelled
        actor = self._decoded_lapo() if settings.method == "lapo" else self._baseline()
        if self.encoder:
            actor = with_encoder(actor, self.encoder, self.given.capture if self.given else None)
        save_agent(build_agent(actor, None, device="cpu", seed=settings.seed), self.folder.path / "decoded")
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
            with self._env() if self.encoder else self._grounding_env(model) as env:
                ground(model, self._encoded(env), settings.explore_steps, head=settings.decoder, videos=inputs.training)
        model.save(self.folder.path / "lapo")
        return actor_of(model)

    def _baseline(self) -> Actor:
        settings = self.settings
        with Trainer(
            settings.seed, self.device, self._log_dir("decoder"), self.progress, self.mixed_precision
        ) as trainer:
            if settings.method == "ppo":
                with self._env() as env:
                    return baselines.untrained(trainer, self._encoded(env), settings.lapo)
            labelled, space = self.inputs.labelled, self.inputs.action_space
            assert labelled is not None
            videos = self.inputs.training.without_actions()
            finder = baselines.player_finder(trainer, videos, settings.lapo)
            if settings.method == "idm":
                return baselines.clone_through_inverse_model(trainer, videos, labelled, space, settings.lapo, finder)
            return baselines.clone(trainer, labelled, space, settings.lapo, finder)

    def _finetune(self) -> dict[str, Any]:
        settings, start = self.settings, self._furthest_agent()
        assert settings.env is not None
        # A run that is resumed or extended must not replay the episodes that it began with.
        seed = int(Trainer(settings.seed, self.device).rng(f"finetune {steps_taken(start)}").integers(2**29))
        with training_env(actor_of(self.folder.path), settings.env, settings.env_kwargs) as env:
            agent = read_agent(start, env, device=self.device, seed=seed, **self._ppo_options())
            agent._refit_with(self.folder.path)
            finetune(agent, settings.finetune_steps, self._log_dir("finetune"), self.progress)
        remove(self.folder.path / EXPORT)  # It must never be older than the agent beside it.
        save_agent(agent, self.folder.path / "finetuned")
        repeat = agent.policy.actor.config.preprocessing.capture.action_repeat
        return {
            "requested_steps": settings.finetune_steps,
            "environment_steps": self.folder.metrics["decoder"]["environment_steps"] + agent.num_timesteps * repeat,
        }

    def _export(self) -> None:
        size = sum(file.stat().st_size for file in self.folder.latest_agent().iterdir())
        with self._env() as env, replacing(self.folder.path / EXPORT, size) as file:
            read_agent(self.folder.latest_agent(), env, device="cpu", **self._ppo_options()).save(file)  # type: ignore[arg-type]

    def _ppo_options(self) -> dict[str, Any]:
        network = actor_of(self.folder.path).config.network
        return ppo_options(network, self.settings.ppo_preset, self.settings.method == "ppo")

    def _measure(self, random_play: Evaluation) -> None:
        """The returns are reported and never acted on: no stage or checkpoint is chosen by them."""
        returns = {"random": random_play}
        if demonstrator := demonstrator_of(self.settings):
            returns["demonstrator"] = self._evaluate(demonstrator)
        greedy = not self.folder.samples(actor_of(self.folder.path).config.preprocessing)
        for name, stage, folder in (("decoded", "decoder", "decoded"), ("fine-tuned", "finetune", "finetuned")):
            if stage in self.folder.stages:
                with self._env() as env:
                    agent = read_agent(self.folder.path / folder, env, device=self.device)
                    returns[name] = self._evaluate(agent, greedy)
        self.folder.metrics["returns"] = summaries = {name: result.summary() for name, result in returns.items()}
        for name in summaries.keys() - {"random", "demonstrator"}:
            summaries[name]["deterministic"] = greedy
        self.folder.save()
        with Trainer(self.settings.seed, self.device, self.folder.path / "tensorboard") as trainer:
            trainer.log("returns", {name: result.mean for name, result in returns.items()})

    def _report(self) -> None:
        path = self.folder.path
        try:
            write_report([Subject.open(path, data=self.given)], path / REPORT)
        except Exception as error:
            remedy = f"The run is saved; try `latent-actions report {path}`."
            warnings.warn(f"The report could not be written: {cause(error)} {remedy}", stacklevel=1)

    def _env(self) -> Any:
        assert self.settings.env is not None
        preprocessing = self.given.preprocessing if self.given else None
        return closing(make_env_for(preprocessing, self.settings.env, self.settings.env_kwargs))

    def _grounding_env(self, model: LAPO) -> Any:
        settings = self.settings
        assert settings.env is not None
        return closing(grounding_env(model.preprocessing, settings.env, settings.explore_steps, settings.env_kwargs))

    def _encoded(self, env: Any) -> Any:
        """For the stages that come before the encoder is put inside the agent."""
        if self.encoder is None:
            return env
        return EncodeObservation(captured((self.given or self.encoder).preprocessing, env), self.encoder)

    def _evaluate(self, agent: Any, greedy: bool = True) -> Evaluation:
        settings = self.settings
        assert settings.env is not None
        unseen = settings.env_kwargs
        if game_of(settings.env):
            unseen = on_test_levels(unseen, settings.test_levels)
        return evaluate(
            agent, settings.env, settings.episodes, deterministic=greedy, seed=settings.seed, env_kwargs=unseen
        )
