"""Measuring a run's returns. They are reported and never acted on: no stage or checkpoint is chosen by them."""

from contextlib import closing
from typing import Any

from latent_actions.agents.evaluation.evaluate import evaluate
from latent_actions.agents.evaluation.returns import Evaluation
from latent_actions.agents.runs.folder import AGENTS, LOGS
from latent_actions.agents.runs.loading import load_demonstrator
from latent_actions.agents.runs.results import STAGE_OF
from latent_actions.agents.runs.settings import RunSettings, unseen_settings
from latent_actions.agents.runs.stages import Stages
from latent_actions.agents.sb3.checkpoints import actor_config, read_agent
from latent_actions.envs.factory import make_env
from latent_actions.envs.scripted import scripted_demonstrator
from latent_actions.training import Trainer, agent_device


def played(player: Any, settings: RunSettings, greedy: bool = True) -> Evaluation:
    """Every player of a run gets the same unseen episodes."""
    assert settings.env is not None
    unseen = unseen_settings(settings.env, settings.env_kwargs, settings.test_levels)
    return evaluate(
        player, settings.env, settings.episodes, deterministic=greedy, seed=settings.seed, env_kwargs=unseen
    )


def measure_returns(stages: Stages, random_play: Evaluation) -> None:
    """Play the demonstrator and the run's agents, and store their returns beside those of `random_play`."""
    settings, folder = stages.settings, stages.folder
    returns = {"random": random_play.summary()}
    if (demonstrator := _demonstrator(settings)) is not None:
        returns["demonstrator"] = played(demonstrator, settings).summary()
    greedy = not folder.samples(actor_config(folder.latest_agent()).preprocessing)
    for name, stage in STAGE_OF.items():
        if stage in folder.stages:
            with closing(stages.make_env()) as env:
                agent = read_agent(
                    folder.path / AGENTS[stage], env, folder.algorithm, device=agent_device(stages.device)
                )
                returns[name] = played(agent, settings, greedy).summary() | {"deterministic": greedy}
    folder.metrics["returns"] = returns
    folder.save()
    with Trainer(settings.seed, stages.device, folder.path / LOGS) as trainer:
        trainer.log("returns", {name: summary["mean"] for name, summary in returns.items()})


def _demonstrator(settings: RunSettings) -> Any:
    """Whoever this run recorded. Of recordings that were brought in, nothing is known."""
    if settings.data is not None or settings.env is None:
        return None
    if settings.policy is not None:
        return load_demonstrator(settings.policy)
    with closing(make_env(settings.env, settings.env_kwargs)) as env:
        return scripted_demonstrator(env)
