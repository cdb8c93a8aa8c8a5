"""What one command asks of a run, with its inputs read and checked. Making it changes nothing on disk."""

from dataclasses import replace
from typing import Any

import torch

from latent_actions.agents.methods import METHODS
from latent_actions.agents.methods.lapo import LapoMethod
from latent_actions.agents.runs.dependencies import dependencies, fingerprints
from latent_actions.agents.runs.finetuning import require_buildable
from latent_actions.agents.runs.folder import planned
from latent_actions.agents.runs.inputs import count_labels, read_inputs, spaces_of, with_steps
from latent_actions.agents.runs.naming import read_code_names
from latent_actions.agents.runs.recording import resolved_recording
from latent_actions.agents.runs.settings import RunSettings, paths_in
from latent_actions.agents.runs.starting import Start
from latent_actions.agents.runs.user_code import code_digests
from latent_actions.data.trajectories import digest
from latent_actions.ebvae.model import EBVAE
from latent_actions.errors import InputError
from latent_actions.lapo.decoders.features import sources_of
from latent_actions.lapo.decoders.selection import choices_for, sigma_for
from latent_actions.lapo.dynamics import DYNAMICS
from latent_actions.lapo.dynamics.selection import alternatives_to, model_class
from latent_actions.lapo.model import learned_by
from latent_actions.lapo.policies import BACKBONES
from latent_actions.lapo.policies.behaviour_cloning import network_for
from latent_actions.lapo.policies.good_episodes import Outcomes
from latent_actions.lapo.reusing import settings_after
from latent_actions.storage.files import file_digest
from latent_actions.storage.resuming import fingerprint
from latent_actions.storage.weights import CONFIG


class Request:
    """
    Attributes:
        asked: The settings as the run stores them.
        settings: Those, with a number of steps to record.
        sources, given, labelled: What each path of recordings holds, all of them joined, and what --labelled holds.
        n_shown: How many of the episodes are demonstrations, if not all are.
        start, decoded: What --from names, and whether its decoder is kept.
        seen, actions: What the stages will see, and how they will act.
        dynamics: The first model that stage 1 trains.
        plan: The stages to have finished, in order.
        inputs: The digests that the run stores, and the number of steps that it records.
    """

    def __init__(self, asked: RunSettings, device: torch.device) -> None:
        self.asked, self.method = asked.to_json(), METHODS[asked.method]
        self.settings = settings = with_steps(asked)
        self.encoder = EBVAE.load(settings.encoder, device=device) if settings.encoder else None
        self.start = start = Start.open(settings.from_run, device) if settings.from_run else None
        self.sources, self.given, self.labelled = read_inputs(settings, start and (self.encoder or start.model))
        shown = sum(len(self.sources[path].episodes) for path in paths_in(settings.data))
        self.n_shown = shown if settings.dynamics_data else None
        if start and self.encoder and self.given:
            start.require_alike(settings, self.given.preprocessing, self.encoder.preprocessing, self.given)
        self.seen, self.actions = spaces_of(settings, self.given, self.labelled, self.encoder)
        self.lapo = settings.lapo
        if start:
            start.require_alike(settings, self.seen, start.model.preprocessing, self.given)
            self.actions = start.actions_beside(settings, self.actions)
            self.lapo = settings_after(start.model.settings, self.lapo, str(start.path))
        self.lapo = self.lapo.for_actions(self.actions)
        self.named = read_code_names(settings, self.actions)
        self.dynamics = type(learned_by(start.model).models[0]) if start else model_class(self.seen, self.lapo)
        self.decoded = bool(start and start.decodes and not (settings.keep_training or self.named))
        if self.decoded and (settings.decoder != "auto" or settings.explore_steps):
            raise InputError(
                "--from keeps its decoder; leave out --decoder and --explore-steps, or add --keep-training."
            )
        labels = count_labels(settings, self.given, self.labelled)
        self._refuse_what_cannot_work(labels > 0)

        self.plan = planned(self.asked, labels > 0 or self.decoded)
        if self.method is LapoMethod:
            sigma = sigma_for(settings.decoder, self.dynamics.categorical, self.actions, labels or asked.explore_steps)
            if "decoder" in self.plan and (self.decoded or not (sigma or self.named)):
                self.plan.remove("policy")  # Only the paper's route acts through a latent policy.
                self._require_suitable_decoders(labels)
        self.inputs = self._digests(labels > 0)
        self.dependencies = dependencies(self.asked, self.inputs)
        self.fingerprints = fingerprints(self.dependencies)

    def _refuse_what_cannot_work(self, labelled: bool) -> None:
        self.settings.require_labels(labelled)
        network = network_for(self.seen, self.lapo, self.dynamics)
        if BACKBONES[network].chunked and not (self.actions and self.actions.continuous):
            raise InputError(f"The {network} network needs continuous actions; use network 'auto'.")
        if self.actions and self.settings.env:
            require_buildable(self.settings, self.seen, self.actions)

    def _require_suitable_decoders(self, labels: int) -> None:
        """What a decoder suits does not depend on stage 1's weights, so untrained models can tell."""
        if self.settings.decoder == "auto" or self.actions is None:
            return
        seen = replace(self.seen, history=self.lapo.history or 1)
        kinds = [self.dynamics, *(DYNAMICS[name] for name in alternatives_to(seen, self.lapo, labels > 0))]
        with torch.random.fork_rng([]):
            sources = sources_of([kind(seen, self.lapo) for kind in kinds], seen)
        choices_for(self.settings.decoder, sources, self.actions, labels)

    def _digests(self, labelled: bool) -> dict[str, Any]:
        """Actions count apart from observations, so that labels can be added to a run that had none."""
        settings, given, named = self.settings, self.given, self.named
        return code_digests(settings) | {
            "steps": settings.steps,
            "observations": digest(given.without_actions()) if given else None,
            "demonstrator": resolved_recording(settings.env, None, settings, 0)["policy"],
            "encoder": settings.encoder and file_digest(settings.encoder / CONFIG),
            "kind of actions": self.lapo.action_size,
            "action_space": self.actions and self.actions.to_json(),
            "model of --from": self.start and self.start.digest,
            "decoded": self.decoded,
            "demonstrations": self.n_shown,
            "outcomes": fingerprint(found.values.astype(str).tolist())
            if given and (found := Outcomes.of(given))
            else None,
            "frame rate": given and given.frame_rate,
            "labelled": labelled,
            "labels in stage 1": labelled and self.dynamics.uses_labels and "actions" in self.method.stages,
            "labelled recordings": digest(self.labelled) if self.labelled else None,
            "actions in the data": fingerprint(given.actions.tolist()) if given and labelled else None,
            "code_names": named and {str(code): action for code, action in named.actions.items()},
        }
