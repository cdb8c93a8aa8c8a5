"""How long a budget will take, from the speed of a few gradient steps on this machine."""

import time

import numpy as np
import torch

from latent_actions.agents.runs.budget import minutes
from latent_actions.agents.runs.inputs import IMAGE_STEPS
from latent_actions.agents.runs.settings import Stage
from latent_actions.agents.runs.stages import Stages
from latent_actions.agents.sb3.checkpoints import actor_config
from latent_actions.lapo.policies.base import Policy
from latent_actions.lapo.policies.behaviour_cloning import network_for
from latent_actions.lapo.rounds import network_at, round_schedule
from latent_actions.training import threads_for

PROBES = 7
ROUND, FIRST_UNIT = 1.3, 2.0
"""As multiples of the time of a round's gradient steps. The first unit is stages 1 to 3."""


def forecast(stages: Stages, stale: list[Stage]) -> str:
    request, settings, folder, trainer = stages.request, stages.settings, stages.folder, stages.trainer
    begun = "decoder" in folder.stages and "decoder" not in stale
    spent, first = folder.budget if begun else 1, network_for(request.seen, request.lapo, request.dynamics)
    first = actor_config(folder.latest_agent()).network if begun else first
    network, width = network_at(settings.budget, first, request.lapo)
    rounds = settings.budget - spent * (width == network_at(spent, first, request.lapo)[1])
    rows = settings.steps or min(len(request.given or ()), IMAGE_STEPS)
    schedule, seen = (
        round_schedule(trainer, network, rows, request.lapo),
        request.seen.for_policy(request.lapo.policy_frames),
    )
    times = []
    with trainer.seeded("forecast"), threads_for(seen):
        policy = Policy(seen, 2, network, width).to(trainer.device)
        frames = torch.rand(schedule.batch_size, seen.history, *seen.frame_shape[1:], seen.frame_shape[0])
        frames = frames.movedim(-1, 2).to(trainer.device)
        for _ in range(PROBES):
            start = time.perf_counter()
            with trainer.autocast(policy.trunk.autocasts):
                features = policy.trunk(frames)
            policy.head(features.float()).sum().backward()
            policy.head.weight.grad.sum().item()  # type: ignore[union-attr]
            times.append(time.perf_counter() - start)
    seconds = float(np.median(times)) * schedule.steps * (ROUND * rounds + FIRST_UNIT * (not begun))
    return (
        f"Budget {settings.budget}: {rounds:,} x {schedule.steps:,} more gradient steps on {rounds:,} x {rows:,} "
        f"transitions. That is roughly {minutes(seconds)} on this machine, before any fine-tuning."
    )
