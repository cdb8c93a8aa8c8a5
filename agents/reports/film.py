"""The agent playing. The frames are one tall image that the style sheet steps through, so it can be paused."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from latent_actions.agents.reports.charts import colour, legend
from latent_actions.agents.reports.markup import Html, counted, joined, note, number, tag
from latent_actions.agents.reports.pictures import picture
from latent_actions.agents.reports.rollout import Rollout, roll_out
from latent_actions.agents.reports.subject import Missing, Subject

MOST_PARTS = 6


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
    if np.ndim(played.actions) == 1:
        marks, names = _bars(played), {action: subject.action_name(action) for action in sorted(set(played.actions))}
    else:
        marks = _bands(np.array(played.actions, float)[:, :MOST_PARTS])
        names = {part: f"part {part}" for part in range(len(marks))}
    return joined(
        _player(played, marks),
        legend(names.items()),
        note(whole if played.ended else start, " The strip shows the action at each step."),
        played.render_error
        and tag("p.missing", f"{instead}, as the environment drew no frames. {played.render_error}"),
    )


def _bars(played: Rollout) -> list[Html]:
    bars, step = [], 0
    for action, repeats in groupby(played.actions):
        length = len(list(repeats))
        bars.append(tag("rect", x=step, width=length, height=1, fill=colour(action)))
        step += length
    return bars


def _bands(actions: np.ndarray) -> list[Html]:
    """A band for each part, which is the stronger the higher that part is."""
    levels, height = (actions - actions.min(0)) / np.maximum(np.ptp(actions, axis=0), 1e-12), 1 / actions.shape[1]

    def band(part: int) -> Iterator[Html]:
        for step, level in enumerate(levels[:, part]):
            yield tag("rect", x=step, y=part * height, width=1, height=height, opacity=f"{0.1 + 0.9 * level:.2f}")

    return [tag("g", band(part), fill=colour(part)) for part in range(actions.shape[1])]


def _player(played: Rollout, bars: list[Html]) -> Html:
    sizing = {"viewBox": f"0 0 {len(played.actions)} 1", "preserveAspectRatio": "none", "shape_rendering": "crispEdges"}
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
