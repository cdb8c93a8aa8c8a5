"""Runs that learn on an encoder's codes, and whose agents carry that encoder inside."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym

from latent_actions.agents.actors import actor_in, with_encoder
from latent_actions.agents.runs.folder import DATA, RunFolder, encoder_of
from latent_actions.agents.sb3.algorithms import name_of
from latent_actions.agents.sb3.checkpoints import build_agent
from latent_actions.agents.wrappers.capturing import captured, make_env_for
from latent_actions.data import Trajectories
from latent_actions.ebvae.model import EBVAE
from latent_actions.ebvae.wrappers import EncodeObservation
from latent_actions.errors import InputError
from latent_actions.lapo.model import LAPO


def swapped(agent: Any, path: Path, env: str, env_kwargs: Mapping[str, Any]) -> tuple[Any, str | gym.Env]:
    """The agent and environment that show how `agent`, otherwise untouched, does with the encoder at `path`."""
    encoder = EBVAE.load(path, device=agent.device)
    if (actor := actor_in(agent)) and actor.encoder is not None:
        options = {name: value for name, value in agent.policy_kwargs.items() if name not in ("config", "use_sde")}
        joined = with_encoder(actor, encoder)
        new = build_agent(joined, None, name_of(type(agent)), device=agent.device, policy_kwargs=options)
        own = ("mlp_extractor.actor.encoder.", "clone.encoder.")
        kept = {name: tensor for name, tensor in agent.policy.state_dict().items() if not name.startswith(own)}
        new.policy.load_state_dict(new.policy.state_dict() | kept)
        return new, env
    if agent.observation_space.shape != (encoder.latent_dim,):
        raise InputError(
            f"The agent takes {agent.observation_space} and not this encoder's {encoder.latent_dim}-dimensional "
            "codes; give one that was trained with --encoder, or under EncodeObservation."
        )
    source = make_env_for(encoder.preprocessing, env, env_kwargs)
    return agent, EncodeObservation(captured(encoder.preprocessing, source), encoder)


def read_for(run: Path, model: LAPO, data: Path | None, **options: Any) -> Trajectories:
    """Recordings, by default the run's own, as its `model` takes them: captured alike, and through any encoder."""
    return recorded_and_seen(run, model, data, **options)[1]


def recorded_and_seen(run: Path, model: LAPO, data: Path | None, **options: Any) -> tuple[Trajectories, Trajectories]:
    """What `read_for` gives, before and after any encoder."""
    encoder = EBVAE.load(stored, device=model.device) if (stored := encoder_of(run)) else None
    if data is None:
        settings = RunFolder.open(run).settings
        like = learned if (learned := encoder or model).preprocessing.capture.parts else None
        recordings = Trajectories.load(settings["data"] or run / DATA, like=like, **settings.get("reading", {}))
    else:
        recordings = Trajectories.load(data, like=encoder or model, **options)
    return recordings, encoder.encode_episodes(recordings) if encoder else recordings
