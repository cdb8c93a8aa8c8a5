"""Collecting as the command line describes it."""

from latent_actions.agents.runs.folder import CONFIG, RunFolder
from latent_actions.agents.runs.settings import Recording
from latent_actions.data import Trajectories
from latent_actions.envs import collect
from latent_actions.storage.files import file_digest
from latent_actions.storage.resuming import fingerprint


def recording_fingerprint(env: str | None, steps: int, recording: Recording, seed: int) -> str:
    """A hash of all that `record` depends on. A demonstrator counts by its contents, wherever it is kept."""
    r, policy = recording, recording.policy
    if policy is not None and policy.is_dir():
        policy = RunFolder.open(policy).latest_agent() / CONFIG  # It names the weights by their checksum.
    elif policy is not None and not policy.exists():
        policy = policy.with_name(policy.name + ".zip")
    demonstrator = policy and policy.is_file() and file_digest(policy)
    return fingerprint(env, r.env_kwargs, steps, demonstrator, r.epsilon, r.temperature, r.environments, seed)


def record(env: str, steps: int, recording: Recording, seed: int, progress: bool) -> Trajectories:
    demonstrator = None
    if recording.policy is not None:
        from latent_actions.agents.sb3.checkpoints import load_demonstrator  # Only a checkpoint needs torch.

        demonstrator = load_demonstrator(recording.policy)
    return collect(
        env,
        steps,
        policy=demonstrator,
        epsilon=recording.epsilon,
        temperature=recording.temperature,
        environments=recording.environments,
        env_kwargs=recording.env_kwargs,
        seed=seed,
        progress=progress,
    )
