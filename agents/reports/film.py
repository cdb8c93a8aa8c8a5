"""The agent beside its demonstrator. A film is one tall image that the style sheet steps through, so it can pause."""

from collections.abc import Iterator
from contextlib import closing
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from latent_actions.agents.checkpoints.files import is_factory
from latent_actions.agents.reports.charts import colour, legend
from latent_actions.agents.reports.markup import Html, counted, figure, joined, note, number, tag
from latent_actions.agents.reports.parts import or_why_not
from latent_actions.agents.reports.pictures import picture
from latent_actions.agents.reports.rollout import Rollout, replay, roll_out
from latent_actions.agents.reports.subject import Missing, Subject
from latent_actions.agents.runs.loading import load_demonstrator
from latent_actions.envs.factory import make_env, require_allowed
from latent_actions.envs.scripted import scripted_demonstrator
from latent_actions.runtime.trust import trusted_object

MOST_PARTS = 6


def playing(subject: Subject) -> Html:
    agent = figure("The agent", film(subject))  # It refuses an environment that neither may play in.
    return tag("div.panels.films", agent, figure("Its demonstrator", or_why_not(_demonstration, subject)))


def film(subject: Subject) -> Html:
    if "decoder" not in subject.run.stages:
        raise Missing("There is no agent to play yet.")
    if not subject.run.settings["env"]:
        raise Missing("The run has no environment to play in.")
    if not subject.trusted:
        require_allowed(subject.run.settings["env"], subject.run.settings["env_kwargs"], subject.name)
    played = roll_out(subject.run, subject.seed)
    return _shown(subject, played, _account(played, "an unseen episode"))


def _demonstration(subject: Subject) -> Html:
    """On the agent's episode or, where the demonstrator cannot be asked, as it was recorded."""
    try:
        played = roll_out(subject.run, subject.seed, _demonstrator(subject))
    except Missing as absence:
        if "data" not in subject.method.stages or subject.recordings.preprocessing.image_size is None:
            raise
        data = subject.recordings
        recorded = replay(data.episodes[subject.rng().integers(len(data.episodes))], data.capture)
        return _shown(subject, recorded, f"{absence} This is the start of a recorded episode.")
    return _shown(subject, played, _account(played, "the same episode, without added noise"))


def _demonstrator(subject: Subject) -> Any:
    settings = subject.run.settings
    if settings["data"]:
        raise Missing("The recordings were brought in, so whoever made them cannot play here.")
    if policy := settings["policy"]:
        if is_factory(policy):
            if not subject.trusted:
                module, _, name = policy.partition(":")
                trusted_object(module, name, f"{subject.name} names the demonstrator {policy}, which would run code")
        elif not (Path(policy).exists() or Path(f"{policy}.zip").exists()):
            raise Missing(f"The demonstrator is no longer at {policy}.")
        demonstrator = load_demonstrator(policy)
        return getattr(demonstrator, "checkpoint", demonstrator)
    with closing(make_env(settings["env"], settings["env_kwargs"])) as env:
        if (script := scripted_demonstrator(env)) is None:
            raise Missing("This environment has no demonstrator to play.")
    return script


def _account(played: Rollout, episode: str) -> str:
    steps, reward = counted(len(played.actions), "step"), number(played.total_reward)
    if played.ended:
        return f"All of {episode}: {steps}, with a return of {reward}."
    return f"The start of {episode}: {steps}, with a return of {reward} so far."


def _shown(subject: Subject, played: Rollout, account: str) -> Html:
    instead = "These are the observations" if played.frames else "There is no film"
    if np.ndim(played.actions) == 1:
        marks, names = _bars(played), {action: subject.action_name(action) for action in sorted(set(played.actions))}
    else:
        marks = _bands(np.array(played.actions, float)[:, :MOST_PARTS])
        names = {part: f"part {part}" for part in range(len(marks))}
    return joined(
        _player(played, marks),
        legend(names.items()),
        note(account, bool(marks) and " The strip shows the action at each step."),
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
    steps = len(played.actions) or 1
    sizing = {"viewBox": f"0 0 {steps} 1", "preserveAspectRatio": "none", "shape_rendering": "crispEdges"}
    actions = tag("svg", bars, role="img", aria_label="The action at each step", **sizing)
    if not (count := len(played.frames)):
        return tag("div.player", tag("div.timeline", actions))
    height, width = played.frames[0].shape[:2]
    return tag(
        "div.player",
        picture(np.concatenate(played.frames), "An episode", f"aspect-ratio:{width}/{height}"),
        tag("div.timeline", actions, tag("b")),
        tag("label", tag("input", type="checkbox"), " Pause"),
        style=f"--frames:{max(2, count)};--seconds:{count * played.seconds_a_frame:.2f}s",
    )
