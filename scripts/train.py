"""`latent-actions train`"""

import json
import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal

from latent_actions.agents.runs.settings import RunSettings
from latent_actions.errors import InputError
from latent_actions.runtime.ranks import rank, world_size
from latent_actions.scripts.brief_help import Groups
from latent_actions.scripts.shell import execute

USUAL_FLAGS = {
    "The run": {
        "--out DIR": "The run folder. Required.",
        "--env ID": "A Gymnasium id, package:id or module:factory. Without one, nothing is played.",
        "--env-kwargs JSON": "Settings for the environment.",
        "--seed N": "Fixes the recording, the labels and the training. 0 by default.",
        "--from RUN": "Keep an earlier run's latent actions and decoder, or with --keep-training go on from them.",
        "--force": "Redo the stages in --out that were made from other settings or data.",
        "--device NAME": "By default a CUDA GPU where there is one.",
        "--import MODULE": "First import a module that you trust.",
    },
    "Your own recordings": {
        "--data PATH...": "Videos, images, arrays, state logs or datasets. Any actions in them are used as labels.",
        "--dynamics-data PATH...": "Recordings that are not to be cloned, such as play or other tasks.",
        "--keys NAME...": "The arrays, columns or entries that hold the observations.",
        "--crop T L H W": "Keep this part of each frame: top, left, height and width.",
        "--resize H W": "The size of the frames. By default videos shrink to at most 96 pixels a side.",
        "--frame-skip N": "Keep one frame in this many.",
    },
    "Or record a demonstrator": {
        "--policy PATH": "A checkpoint, Zoo folder, run or module:factory. By default a built-in script.",
        "--steps N": "Transitions to record: 30,000, or up to 120,000 of small images.",
        "--epsilon P": "Its chance of a random action. By default as much as its return bears, up to 0.3.",
    },
    "Labels": {
        "--labels N": "Use the true actions of only this many transitions.",
        "--labelled PATH": "A CSV file of labels for --data, or other recordings with known actions.",
        "--no-actions": "Leave out the actions in --data.",
        "--code-names FILE": "In place of labels, the action that each latent action stands for.",
        "--explore-steps N": "With no labels, the agent learns what its actions do from this many steps of its own.",
    },
    "Models": {
        "--method NAME": "lapo, or a baseline: bc, bc-all, idm or ppo.",
        "--dynamics NAME": "The model of latent actions. By default one that suits the observations.",
        "--decoder NAME": "auto labels the recordings and clones them. code takes the paper's route.",
        "--network NAME": "The policy's backbone. By default one that suits the observations.",
        "--history N": "Frames in a state. By default the agent gets as many as it needs.",
        "--encoder DIR": "Learn on the latent states of an encoder from train-encoder.",
        "--budget N": "Buy a better agent with N times as much fine-tuning.",
    },
    "Fine-tuning and evaluation": {
        "--finetune-steps N": "Steps of reinforcement learning, or 0 for none. By default as many as help.",
        "--reward NAME": "environment, imitation or both. By default the environment's, if that says anything.",
        "--algorithm NAME": "ppo, a2c, sac, td3, dqn, tqc, qrdqn or maskable-ppo. By default one that suits the task.",
        "--hyperparams JSON": "Settings of the algorithm, such as its gamma.",
        "--until STAGE": "Stop after data, actions, policy or decoder.",
        "--episodes N": "Episodes in each evaluation: 100 by default.",
    },
}


@dataclass(frozen=True, kw_only=True)
class Command(RunSettings):
    """Turn recordings into a Stable-Baselines3 agent. The same command again resumes; a later stage extends."""

    usual_flags: ClassVar[Groups] = USUAL_FLAGS
    out: Path
    """The run folder."""
    encoder_from: Literal["shifts", "environment", "source", "folder", "level"] | None = None
    """First learn an encoder, as train-encoder does, and use it as --encoder. shifts: from shifted copies of --env.
    Otherwise from --data, whose environments this tells apart as --environments-from does."""
    device: str = "auto"
    """auto uses a CUDA GPU where there is one."""
    mixed_precision: bool = False
    """Train wide convolutions in bfloat16."""
    force: bool = False
    """Redo the stages in --out that were made from other settings or data."""

    def run(self) -> None:
        from latent_actions.agents import train
        from latent_actions.agents.reports.summary import print_summary

        settings = {name: value for name, value in self.flat().items() if name != "encoder_from"}
        if self.encoder_from:
            settings["encoder"] = self._learn_encoder()
        run = train(**settings, progress=True)
        if not rank():
            print_summary(run)

    def _learn_encoder(self) -> Path:
        """Where the run keeps its encoder. One that these settings have already made is used again."""
        from latent_actions import Trajectories
        from latent_actions.agents.encoders.origin import code_changed, learned_from, read_origin, summary_of
        from latent_actions.agents.encoders.shifted import Shifted
        from latent_actions.agents.runs.folder import ENCODER, RunFolder
        from latent_actions.agents.runs.user_code import environment_digest
        from latent_actions.scripts import train_encoder
        from latent_actions.storage.resuming import fingerprint

        if (
            self.encoder
            or self.from_run
            or world_size() > 1
            or (len(self.sources) > 1 and self.encoder_from != "shifts")
        ):
            raise InputError(
                "--encoder-from is for one process and one --data, with no --encoder or --from; use train-encoder, "
                "then --encoder."
            )
        shifts, out = self.encoder_from == "shifts", self.out / ENCODER
        if not (self.env if shifts else self.data):
            raise InputError(
                f"--encoder-from {self.encoder_from} learns from --{'env' if shifts else 'data'}; give it."
            )
        run = RunFolder.open_or_new(self.out)  # Nothing is written into a folder that is not a run.
        source: dict[str, Any] = {"data": self.data, "reading": self.reading, "environments_from": self.encoder_from}
        if shifts:
            seen = Trajectories.load(self.sources[0], **asdict(self.reading)) if self.data else None
            source = {"env": self.env, "env_kwargs": self.env_kwargs}
            source["render"] = seen is not None and seen.capture.source == "frames"
            shape = Shifted(**source, transitions=2).record(self.seed)[0].observation_shape
            if seen and seen.observation_shape != shape:
                raise InputError(
                    f"The recordings have shape {seen.observation_shape} and {self.env} gives {shape}; read them "
                    "without --crop, --resize or --keys, or use train-encoder and --encoder."
                )
        command = train_encoder.Command(out=out, seed=self.seed, device=self.device, force=self.force, **source)
        made, wanted = read_origin(out), json.loads(json.dumps(asdict(command), default=str))
        compared = ("env", "env_kwargs", "render", "reading", "environments_from", "seed")
        same = all(made.get(name) == wanted[name] for name in compared)
        if same and command.data:
            data = Trajectories.load(command.data, **asdict(self.reading))
            same = learned_from(out) == fingerprint(summary_of(data, self.encoder_from))
        elif same and command.env:
            same = not code_changed(out, environment_digest(command.env, command.env_kwargs))
        if not same:
            if set(run.stages) - {"data"}:
                raise InputError(f"{self.out} has an encoder from other settings, data or code; choose another --out.")
            command.run()
        return out


if __name__ == "__main__":
    sys.exit(execute(Command))
