"""The agent playing. The frames are one tall image that the style sheet steps through, so it can be paused."""

from itertools import groupby

import numpy as np

from latent_actions.agents.reports.charts import colour, legend
from latent_actions.agents.reports.markup import Html, counted, joined, note, number, tag
from latent_actions.agents.reports.pictures import picture
from latent_actions.agents.reports.rollout import Rollout, roll_out
from latent_actions.agents.reports.subject import Missing, Subject


def film(subject: Subject) -> Html:
    if "decoder" not in subject.run.stages:
        raise Missing("There is no agent to play yet.")
    if not subject.run.settings["env"]:
        raise Missing("The run has no environment to play in.")
    played = roll_out(subject.run, subject.seed)
    steps, reward = counted(len(played.actions), "step"), number(played.total_reward)
    whole = f"One unseen episode: {steps}, with a return of {reward}."
    start = f"The first {steps} of an unseen episode, with a return of {reward} so far."
    instead = "These are the agent's observations" if played.frames else "There is no film"
    return joined(
        _player(played),
        legend((action, subject.action_name(action)) for action in sorted(set(played.actions))),
        note(whole if played.ended else start, " The strip shows the action at each step."),
        played.render_error
        and tag("p.missing", f"{instead}, as the environment drew no frames. {played.render_error}"),
    )


def _player(played: Rollout) -> Html:
    bars, step = [], 0
    for action, repeats in groupby(played.actions):
        length = len(list(repeats))
        bars.append(tag("rect", x=step, width=length, height=1, fill=colour(action)))
        step += length
    sizing = {"viewBox": f"0 0 {step} 1", "preserveAspectRatio": "none", "shape_rendering": "crispEdges"}
    actions = tag("svg", bars, role="img", aria_label="The action at each step", **sizing)
    if not (count := len(played.frames)):
        return tag("div.player", tag("div.timeline", actions))
    height, width = played.frames[0].shape[:2]
    return tag(
        "div.player",
        picture(np.concatenate(played.frames), "The agent playing", f"aspect-ratio:{width}/{height}"),
        tag("div.timeline", actions, tag("b")),
        tag("label", tag("input", type="checkbox"), " Pause"),
        style=f"--frames:{max(2, count)};--seconds:{count * played.seconds_a_frame:.2f}s",
    )
