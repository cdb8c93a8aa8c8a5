"""Collecting as the command line describes it."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from latent_actions.agents.checkpoints.files import CheckpointFiles, is_factory, is_run_folder
from latent_actions.agents.runs.folder import CONFIG, RunFolder
from latent_actions.agents.runs.settings import Recording
from latent_actions.data import Trajectories
from latent_actions.envs import collect
from latent_actions.envs.demonstrators import Noise
from latent_actions.spaces import ActionSpec
from latent_actions.storage.files import file_digest
from latent_actions.storage.resuming import as_stored, fingerprint


def resolved_recording(
    env: str | None, steps: int | None, recording: Recording, seed: int, actions: ActionSpec | None = None
) -> dict[str, Any]:
    """All that `record` depends on.

    A demonstrator counts by its contents, wherever it is kept. A noise that is left to the trial counts as the usual
    one, from which the trial starts.
    """
    return {
        "env": env,
        "env_kwargs": recording.env_kwargs,
        "steps": steps,
        "policy": recording.policy and _digest(recording.policy),
        **asdict(Noise.of(recording.epsilon, recording.temperature, recording.noise, actions)),
        "environments": recording.environments,
        "seed": seed,
        "keys": recording.observing["keys"] or None,
        "symbols": recording.observing["symbols"],
    }


def _digest(policy: Path) -> str | bool:
    if is_factory(policy):  # It counts by its name, as an environment's does.
        return str(policy)
    if is_run_folder(policy):
        return file_digest(RunFolder.open(policy).latest_agent() / CONFIG)  # It names the weights by their checksum.
    files = CheckpointFiles.at(policy)
    digest = files.archive.is_file() and file_digest(files.archive)
    behind = [files.statistics and file_digest(files.statistics), files.wrappers, files.config.get("frame_stack")]
    return fingerprint(digest, *behind) if any(behind) else digest


def recording_fingerprint(env: str | None, steps: int, recording: Recording, seed: int) -> str:
    return fingerprint(as_stored(resolved_recording(env, steps, recording, seed)))


def record(env: str, steps: int, recording: Recording, seed: int, progress: bool, **more: Any) -> Trajectories:
    """`more` is for `collect`, in place of what `recording` says."""
    demonstrator = None
    if recording.policy is not None:
        from latent_actions.agents.runs.loading import load_demonstrator  # Only a checkpoint needs torch.

        demonstrator = load_demonstrator(recording.policy)
    noise = {"epsilon": recording.epsilon, "temperature": recording.temperature, "noise": recording.noise}
    options: dict[str, Any] = {"policy": demonstrator} | noise | more
    return collect(
        env,
        steps,
        environments=recording.environments,
        env_kwargs=recording.env_kwargs,
        **recording.observing,
        seed=seed,
        progress=progress,
        **options,
    )
