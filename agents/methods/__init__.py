"""LAPO and its baselines, each as a way from a run's inputs to a policy."""

from typing import TYPE_CHECKING

from latent_actions.registry import Registry

if TYPE_CHECKING:
    from latent_actions.agents.methods.base import Method

METHODS: Registry[type["Method"]] = Registry(
    "method",
    {
        "lapo": f"{__name__}.lapo:LapoMethod",
        "bc": f"{__name__}.baselines:BehaviourCloning",
        "bc-all": f"{__name__}.baselines:BehaviourCloningOnAllLabels",
        "idm": f"{__name__}.baselines:SupervisedInverseDynamics",
        "ppo": f"{__name__}.baselines:PPOFromScratch",
    },
)
