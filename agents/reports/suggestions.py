"""The page on which a person sees the transitions that `label --suggest` asks about."""

from pathlib import Path

import numpy as np

from latent_actions.agents.reports.document import write_document
from latent_actions.agents.reports.markup import Html, counted, figure, joined, note, row, table, tag
from latent_actions.agents.reports.pictures import clip, differences, pausable, picture, strip
from latent_actions.data import Trajectories
from latent_actions.data.drawing import rgb
from latent_actions.data.label_files import places_of, scope_of
from latent_actions.data.windows import Windows

MOST_ENTRIES = 8


def write_suggestions(path: Path, table_name: str, data: Trajectories, rows: np.ndarray) -> None:
    """No code is shown, so that the model's guess cannot sway the answer."""
    windows, images = Windows(data, history=2), data.preprocessing.image_size is not None
    scope = scope_of(data)

    def draw(window: np.ndarray) -> Html:
        return _pictures(data.capture.pictures(window)) if images else _numbers(window)

    entries = (
        figure(joined(tag("b", index + 1), f" {scope} {name}, step {step}"), draw(windows[rows[index, None]][0]))
        for index, (name, step) in enumerate(places_of(data, rows))
    )
    explanation = (
        "Each clip is one step, and pales before it starts again. Beside it are the frame before, the step's first "
        "frame, its last, and the difference of those two: orange turned brighter, and blue darker."
        if images
        else f"Each table has the entries of the state that change most in the step, up to {MOST_ENTRIES}."
    )
    body = joined(
        tag("p.verdict", f"Put the action of each step in the row of {table_name} that has its number."),
        note(explanation, " The first are worth the most. Leave empty any that you cannot tell."),
        pausable(tag("div.panels.large", entries)) if images else tag("div.panels", entries),
    )
    write_document(path, f"{counted(len(rows), 'transition')} to label", body)


def _pictures(window: np.ndarray) -> Html:
    earlier, before, after = map(rgb, window)
    stills = strip([strip([earlier, before]), strip([after, *differences(before, [after])])], 0)
    return tag("div.step", clip([before, after], "The step"), picture(stills, "The frames around the step"))


def _numbers(window: np.ndarray) -> Html:
    earlier, before, after = window.reshape(3, -1).astype(float)
    entries = np.sort(np.argsort(-np.abs(after - before), kind="stable")[:MOST_ENTRIES])
    columns = (before, before - earlier, after - before)
    lines = (row(entry, (tag("td", f"{c[entry]:+.3g}".replace("-", "−")) for c in columns)) for entry in entries)
    return table(["entry", "state", "change before", "change"], lines)
