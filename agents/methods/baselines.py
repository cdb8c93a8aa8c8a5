"""What LAPO has to beat, with the same networks and the same training code."""

import copy
from contextlib import closing
from dataclasses import replace

import gymnasium as gym
import torch

from latent_actions.agents.methods.base import Method
from latent_actions.agents.methods.exploration import DRAFT_STEPS, explore
from latent_actions.agents.wrappers.capturing import captured
from latent_actions.data import Trajectories
from latent_actions.envs import collect
from latent_actions.envs.recorder import as_vector
from latent_actions.lapo.actor import Actor
from latent_actions.lapo.demonstrations import Demonstrations, Labels
from latent_actions.lapo.policies.base import Policy
from latent_actions.lapo.policies.behaviour_cloning import behaviour_cloning, standalone_network, states_of
from latent_actions.lapo.settings import Settings
from latent_actions.spaces import action_spec
from latent_actions.training import Trainer


class BehaviourCloning(Method):
    """On the labelled transitions alone."""

    title = "behaviour cloning on the labels"

    def learn(self) -> Actor:
        return self.clone(self.known.data, self.known.rows, self.known.actions, self.known.spec)


class BehaviourCloningOnAllLabels(BehaviourCloning):
    title, labels = "behaviour cloning on every true action", "all"


class SupervisedInverseDynamics(Method):
    """Train an inverse dynamics model on the labels or its own steps, label the recordings with it, and clone."""

    title, labels = "behaviour cloning through an inverse dynamics model", "optional"

    def learn(self) -> Actor:
        if self.labelled is not None:
            return self._relabel_and_clone(self.known)
        model = self.model
        draft = replace(self, model=copy.copy(model))
        steps = min(2 * DRAFT_STEPS, model.settings.policy_steps or 2 * DRAFT_STEPS)
        draft.model.settings = replace(model.settings, policy_steps=steps)  # Twice LAPO's, as both start from nothing.
        with closing(self.make_env(self.own_steps)) as env:
            vector = as_vector(captured(self.videos.preprocessing, env) if isinstance(env, gym.Env) else env)
            own = explore(vector, self.own_steps, draft._from_own_steps, model.seed)
        return self._from_own_steps(own)

    @property
    def own_steps(self) -> int:
        return self.explore_steps

    def _from_own_steps(self, own: Trajectories) -> Actor:
        own = Trajectories(own.episodes, action_space=own.action_space, capture=self.videos.capture)
        return self._relabel_and_clone(Labels.of(own, self.action_space, self.model.device))

    def _relabel_and_clone(self, labels: Labels) -> Actor:
        model, spec = self.model, labels.spec
        inverse_model = supervised(model.trainer, labels, model.settings, inverse=True)
        frames = states_of(self.videos, model.settings, model.device, inverse=True)
        return self.clone(
            self.videos, frames.rows, spec.distribution(inverse_model.outputs(frames, frames.rows)).mode, spec
        )


class PPOFromScratch(Method):
    """A nearly uniform policy, which takes the scale of its inputs from a few random steps."""

    title, agent_name = "PPO from scratch", "untrained"
    stages = ("decoder", "finetune")
    labels, from_scratch = "unused", True
    own_steps = 1024

    def learn(self) -> Actor:
        trainer, settings = self.model.trainer, self.model.settings
        with closing(self.make_env(None)) as env:
            steps = collect(env, self.own_steps, epsilon=1, seed=trainer.seed, **self.settings.observing)
        frames, spec = states_of(steps, settings, trainer.device), action_spec(steps.action_space)
        network = standalone_network(frames.preprocessing, settings)
        with trainer.seeded("untrained"), torch.no_grad():
            policy = Policy(frames.preprocessing, spec.size, network, settings.for_policy().width).to(trainer.device)
            policy.trunk.fit(frames.past(frames.rows))
            for _ in range(50):  # Settles any batch statistics.
                policy(frames.past(torch.randint(self.own_steps, (64,)).numpy()))
            for parameter in policy.head.parameters():
                parameter.mul_(0.01)
        return Actor.of(policy, spec)


def supervised(trainer: Trainer, labels: Labels, settings: Settings, *, inverse: bool = False) -> Policy:
    """Predict the known actions from the state or, as an `inverse` dynamics model, from the transition."""
    frames = states_of(labels.data, settings, trainer.device, inverse=inverse)
    shown = Demonstrations(frames, labels.rows, labels.actions, labels.spec)
    return behaviour_cloning(trainer, "inverse model" if inverse else "cloning", shown, settings, inverse=inverse)
