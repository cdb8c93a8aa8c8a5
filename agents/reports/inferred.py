"""Actions of several numbers: those that the decoder finds in held-out transitions, beside any true ones."""

import numpy as np

from latent_actions.agents.reports import charts
from latent_actions.agents.reports.markup import Html, counted, figure, joined, note, tag
from latent_actions.agents.reports.subject import Missing, Subject
from latent_actions.lapo.model import learned_by

MOST_PARTS, PLOTTED, STEPS = 8, 300, 100


def inferred_actions(subject: Subject) -> Html:
    learned = learned_by(subject.model)
    if learned.actor is None or (subject.kind == "run" and "decoder" not in subject.run.stages):
        raise Missing("The latent actions have not been decoded yet. That takes labels, or steps in an environment.")
    found, spec = subject.transitions, learned.actor.config.actions
    parts = range(min(MOST_PARTS, spec.shape[0]))
    if not found.known.any():
        inferred = learned.stored_actions(found.data, found.frames.rows[:STEPS])
        series = {part: np.column_stack([np.arange(len(inferred)), inferred[:, part]]) for part in parts}
        return joined(
            note("As decoded in the first held-out transitions, which carry no true actions to compare them with."),
            charts.legend((part, f"part {part}") for part in parts),
            tag("div.panels.large", figure("Inferred actions", charts.lines(series, "step", "Inferred actions"))),
        )
    inferred, actions = learned.stored_actions(found.data, found.rows[found.known]), found.actions[found.known]
    score = f"{spec.score_name} of {spec.score(inferred, actions):.3f}"
    pairs = np.stack([actions, inferred], 2)[:PLOTTED]
    panels = (
        figure(f"part {part}", charts.scatter([pairs[:, part]], "true", "inferred", f"Part {part} of the action"))
        for part in parts
    )
    return joined(
        tag("p", f"The agent's decoder has an {score} on {counted(len(actions), 'recorded action')}."),
        spec.continuous and tag("div.panels", panels),
    )
