"""What LAPO has to beat, with the same networks and the same training code."""

import copy
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from latent_actions.agents.methods.base import Method
from latent_actions.agents.methods.exploration import DRAFT_STEPS, Draft, explore, for_drafts
from latent_actions.data import Trajectories
from latent_actions.envs import collect
from latent_actions.errors import InputError
from latent_actions.lapo.actor import Actor
from latent_actions.lapo.demonstrations import Demonstrations, Labels
from latent_actions.lapo.policies.base import Policy
from latent_actions.lapo.policies.behaviour_cloning import standalone_network, states_of
from latent_actions.lapo.policies.inverse import fit_inverse, inverse_outputs
from latent_actions.nn.frames import Frames
from latent_actions.spaces import ActionSpec, action_spec


class BehaviourCloning(Method):
    """On the labelled transitions alone."""

    title = "behaviour cloning on the labels"

    def learn(self) -> Actor:
        return self.clone(self.known.data, self.known.rows, self.known.actions, self.known.spec)


class BehaviourCloningOnAllLabels(BehaviourCloning):
    title, labels = "behaviour cloning on every true action", "all"

    def read(self, videos: Trajectories, states: Frames, spec: ActionSpec) -> Demonstrations:
        known = Labels.of(videos, spec.space, self.model.device)
        return Demonstrations(states, known.rows, known.actions, spec)


class SupervisedInverseDynamics(Method):
    """Train an inverse dynamics model on the labels or its own steps, label the recordings with it, and clone."""

    title, labels = "behaviour cloning through an inverse dynamics model", "optional"

    def learn(self) -> Actor:
        if self.labelled is not None:
            return self._relabel_and_clone(self.known).actor
        model = self.model
        self._dynamics()  # Once, for all the drafts.
        draft = replace(self, model=copy.copy(model))
        # Twice as long as LAPO's, as both networks start from nothing.
        draft.model.settings = replace(
            for_drafts(model.settings, 2 * DRAFT_STEPS), policy_history=model.settings.policy_frames
        )
        with closing(self.make_env(self.explore_steps)) as env:
            steps, seen = self.settings.explore_steps, self.videos.preprocessing
            own = explore(env, seen, self.videos, steps, draft._from_own_steps, model.seed)
        self.explored = len(own)
        return self._from_own_steps(own).actor

    @classmethod
    def require_reader(cls, settings: Any) -> None:
        if not settings.has_labels:
            raise InputError("With --budget, the idm baseline needs labels; give --labels or --labelled.")

    def read(self, videos: Trajectories, states: Frames, spec: ActionSpec) -> Demonstrations:
        actions = spec.distribution(inverse_outputs(self._inverse_model, videos, states.rows)).mode
        return Demonstrations(states, states.rows, actions, spec)

    @cached_property
    def _inverse_model(self) -> Policy:
        model = self.model
        return fit_inverse(model.trainer, "inverse model", self.known, self.videos.preprocessing, model.settings)

    def _from_own_steps(self, own: Trajectories) -> Draft:
        return self._relabel_and_clone(Labels.of(own, self.action_space, self.model.device))

    def _relabel_and_clone(self, labels: Labels) -> Draft:
        model, spec, rows = self.model, labels.spec, np.arange(len(self.videos))
        network = fit_inverse(model.trainer, "inverse model", labels, self.videos.preprocessing, model.settings)
        actions = spec.distribution(inverse_outputs(network, self.videos, rows)).mode
        return Draft(self.clone(self.videos, rows, actions, spec), actions if spec.categorical else None)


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
