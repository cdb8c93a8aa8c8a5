"""Finding the decoded policy in whatever holds one, and putting an encoder inside it."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch

from latent_actions.data import Preprocessing
from latent_actions.data.capture import Capture
from latent_actions.ebvae.model import EBVAE
from latent_actions.ebvae.networks import Encoder
from latent_actions.ebvae.settings import EncoderSettings
from latent_actions.errors import InputError
from latent_actions.lapo.actor import Actor, ActorConfig
from latent_actions.lapo.model import LAPO, learned_by


def new_actor(config: ActorConfig) -> Actor:
    """To be filled with stored weights."""
    encoder = config.encoder and Encoder(config.preprocessing, EncoderSettings(**config.encoder)).requires_grad_(False)
    return Actor(config, encoder=encoder or None)


def actor_in(agent: Any) -> Actor | None:
    """The decoded policy inside a `LAPO`, a `LatentPolicy` or an algorithm that has one. Other agents have none."""
    if isinstance(agent, LAPO):
        return learned_by(agent).require_actor("An agent")
    policy = getattr(agent, "policy", agent)
    places = (agent, getattr(policy, "actor", None), getattr(policy, "clone", None))
    return next((actor for actor in places if isinstance(actor, Actor)), None)


def preprocessing_of(agent: Any) -> Preprocessing | None:
    return actor.config.preprocessing if (actor := actor_in(agent)) else None


def actor_of(source: Any) -> Actor:
    """`actor_in` for what must hold one, which may also be a saved model, a run folder or a checkpoint."""
    if isinstance(source, str | Path):
        from latent_actions.agents import load_agent  # The one import upwards: any public function takes a run.

        source = LAPO.load(source, device="cpu") if _is_saved_model(source) else load_agent(source, device="cpu")
    if (actor := actor_in(source)) is None:
        raise InputError(f"A {type(source).__name__} holds no latent policy; give a LAPO model or a run folder.")
    return actor


def model_of(source: Any) -> LAPO | None:
    """The `LAPO` that `source` is or holds, if any."""
    if isinstance(source, str | Path) and (_is_saved_model(source) or Path(source, "lapo").is_dir()):
        return LAPO.load(source, device="cpu")
    return source if isinstance(source, LAPO) else None


def _is_saved_model(path: str | Path) -> bool:
    return any(Path(path).glob("weights-*"))


def with_encoder(actor: Actor, encoder: EBVAE, capture: Capture | None = None) -> Actor:
    """A copy of an actor that learned on codes, which takes observations and has `encoder` in place of any other.

    Args:
        capture: How the observations are taken from an environment. By default, as the encoder's were.
    """
    config, learned = actor.config, encoder.learned
    if config.seen.observation_shape != (encoder.latent_dim,):
        raise InputError(
            f"The agent learned on inputs of shape {config.seen.observation_shape} and this encoder's codes have "
            f"{encoder.latent_dim} dimensions; give an agent that was trained with an encoder of that size."
        )
    capture = capture or replace(
        encoder.preprocessing.capture, action_repeat=config.preprocessing.capture.action_repeat
    )
    capture = replace(capture, parts=encoder.preprocessing.capture.parts)
    history = config.seen.history + encoder.preprocessing.history - 1
    preprocessing = replace(encoder.preprocessing, history=history, capture=capture)
    with torch.random.fork_rng([]):
        joined = new_actor(replace(config, preprocessing=preprocessing, encoder=asdict(learned.settings)))
    weights = {name: tensor for name, tensor in actor.state_dict().items() if not name.startswith("encoder.")}
    joined.load_state_dict(weights | learned.model.encoder.state_dict(prefix="encoder."))
    return joined
