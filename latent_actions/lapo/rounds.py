"""Going on with behaviour cloning, a round of recordings at a time. Only one round is ever held."""

from dataclasses import replace

from latent_actions.lapo.actor import Actor
from latent_actions.lapo.demonstrations import Demonstrations
from latent_actions.lapo.dynamics.base import LatentActionModel
from latent_actions.lapo.policies import BACKBONES
from latent_actions.lapo.policies.base import Policy
from latent_actions.lapo.policies.behaviour_cloning import schedule_for, sharpen
from latent_actions.lapo.settings import Settings
from latent_actions.training import Schedule, Trainer, threads_for
from latent_actions.training.schedules import Round

LONGER = 2
"""A round has this many times the gradient steps of its backbone's own schedule."""
WIDENING = 32
"""The width doubles at this budget, and again at eight times that."""


def network_at(budget: int, network: str, settings: Settings) -> tuple[str, int | None]:
    """The backbone and width that a `budget` goes on with. Those that the settings name are kept."""
    if settings.network == "auto":
        network = BACKBONES[network].larger or network
    width, doublings = settings.for_policy().width, (budget >= WIDENING) + (budget >= 8 * WIDENING)
    return network, width or (BACKBONES[network].size * 2**doublings if doublings else None)


def grown(trainer: Trainer, actor: Actor, budget: int, settings: Settings) -> tuple[Policy, bool]:
    """A policy over real actions, and whether it has the weights of `actor`'s, as it does unless it is wider."""
    old, size = actor.policy, actor.config.actions.size
    with trainer.seeded("budget/weights"):
        policy = Policy(old.preprocessing, size, *network_at(budget, old.network, settings)).to(trainer.device)
    shapes = {name: tensor.shape for name, tensor in policy.trunk.state_dict().items()}
    if any(shapes.get(name) != tensor.shape for name, tensor in old.trunk.state_dict().items()):
        return policy, False
    policy.trunk.load_state_dict(old.trunk.state_dict(), strict=False)
    if actor.decoder is None:
        policy.head.load_state_dict(old.head.state_dict())
        sharpen(policy, actor.config.actions, -1)
    return policy, True


def round_schedule(trainer: Trainer, network: str, rows: int, settings: Settings) -> Schedule:
    own = settings.for_policy()
    first = schedule_for(own.applied_to(trainer).scheduled(BACKBONES[network].schedule), rows, own.policy_steps)
    return replace(first, steps=LONGER * first.steps)


def clone_round(
    trainer: Trainer,
    policy: Policy,
    shown: Demonstrations,
    settings: Settings,
    dynamics: LatentActionModel | None,
    rounds: range,
    number: int,
) -> None:
    """One learning-rate schedule spans all the `rounds`. Round 0 is that of a policy which has learned nothing."""
    name, usual = f"budget/round {number + 1}", round_schedule(trainer, policy.network, len(shown.rows), settings)
    schedule = Round(**vars(usual), number=rounds.index(number), count=len(rounds))
    with settings.for_policy().applied_to(trainer) as trainer, threads_for(policy.preprocessing):
        if not number:
            policy.trunk.fit(shown.frames.typical(trainer.rng(name))[:, : policy.preprocessing.history])
        policy.trunk.clone(policy, trainer, name, shown, schedule, dynamics)
