"""Collecting as the command line describes it."""

from latent_actions.agents.settings import Recording
from latent_actions.data import Trajectories
from latent_actions.envs import collect


def record(env: str, steps: int, recording: Recording, seed: int, progress: bool) -> Trajectories:
    demonstrator = None
    if recording.policy is not None:
        from latent_actions.agents.checkpoints import load_demonstrator  # Only a checkpoint needs torch.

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
