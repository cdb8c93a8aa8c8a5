"""Recorded clips of each code, and the file in which a reader can name the codes after them."""

import numpy as np

from latent_actions.agents.reports.markup import Html, joined, note, tag
from latent_actions.agents.reports.pictures import clip, pausable
from latent_actions.agents.reports.subject import Subject
from latent_actions.agents.reports.transitions import Transitions
from latent_actions.data.drawing import rgb

CLIPS, CONSIDERED, LONGEST = 3, 16, 4


def clips(found: Transitions) -> Html | None:
    """One step moves a player by a few pixels, so the longest stretches of a code are shown."""
    if found.source.image_size is None:
        return None

    def frames(row: int, steps: int) -> list[np.ndarray]:
        recorded = found.recorded.around(np.array([row]), np.arange(steps + 1))[0]
        return [rgb(frame) for frame in found.source.capture.pictures(recorded)]

    def of_code(code: int) -> Html:
        shown = (clip(frames(*stretch), f"Code {code}") for stretch in stretches(found, code))
        return tag("figure", tag("figcaption", f"code {code} ", tag("small", f"{found.share(code):.1%}")), shown)

    return joined(
        tag("h3", "Clips of each code"),
        note(f"Recorded stretches of up to {LONGEST} steps of the code. Each pales before it starts again."),
        pausable(tag("div.clips", map(of_code, found.shown))),
    )


def stretches(found: Transitions, code: int) -> list[tuple[int, int]]:
    """The first row and the length of a few that do not overlap."""
    starts = found.rows[found.of_code(code)[:CONSIDERED]]
    lengths, ahead = np.ones(len(starts), int), found.frames.windows.neighbours(starts, np.arange(LONGEST))
    for step in range(1, LONGEST):
        if (going := (lengths == step) & (ahead[:, step] >= 0)).any():
            lengths[going] += found.model.codes_and_latents(found.frames, ahead[going, step])[0].numpy() == code
    chosen: list[tuple[int, int]] = []
    for index in np.argsort(-lengths, kind="stable"):
        if all(abs(starts[index] - row) >= LONGEST for row, _ in chosen):
            chosen.append((int(starts[index]), int(lengths[index])))
    return chosen[:CLIPS]


def naming(subject: Subject) -> Html | None:
    """For a run that has codes and no way yet to decode them."""
    if subject.kind != "run" or "decoder" in subject.run.stages or subject.model.settings.action_size:
        return None
    return joined(
        tag("h3", "Name the codes"),
        tag(
            "p",
            "To get an agent with no labels, save this as ",
            tag("code", "names.csv"),
            ", type each code's action after its comma, and add ",
            tag("code", "--code-names names.csv"),
            " to the command that made this run.",
        ),
        tag("pre.file", "code,action\n", (f"{code},\n" for code in sorted(subject.transitions.shown))),
    )
