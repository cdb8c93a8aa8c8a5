"""An encoder's codes by environment, and traversals of them."""

from functools import partial
from typing import Any

import numpy as np

from latent_actions.agents.reports import charts
from latent_actions.agents.reports.markup import Html, figure, joined, note, number, tag
from latent_actions.agents.reports.pictures import picture, strip
from latent_actions.agents.reports.subject import Missing, Subject
from latent_actions.data.drawing import rgb
from latent_actions.ebvae.anchors import in_order
from latent_actions.ebvae.samples import environment_of
from latent_actions.ebvae.verdict import WEAK

VECTORS, IMAGES = 150, 40
"""Points for each environment."""
MOST_DIMENSIONS, MOST_LINES, STOPS = 8, 8, 7


def codes_by_environment(subject: Subject) -> Html:
    encoder = subject.encoder
    anchored, verdict = bool(encoder.anchor_environments), encoder.verdict
    try:
        groups, source = _recorded(subject), "The codes of recorded observations."
    except Missing as absence:
        groups = _from_priors(subject)
        source = f"These are draws from the encoder's priors, not observations. {absence}"
    labels = list(groups)[: len(charts.COLOURS)]
    size, figures = min(encoder.latent_dim, MOST_DIMENSIONS), []
    for first in range(0, size, 2):
        if size == 1:
            points = [np.column_stack([groups[c], np.full(len(groups[c]), n)]) for n, c in enumerate(labels)]
            axes = "dimension 0", "environments, in the legend's order"
        else:
            pair = [first, first + 1] if first + 1 < size else [first - 1, first]
            points, axes = [groups[c][:, pair] for c in labels], (f"dimension {pair[0]}", f"dimension {pair[1]}")
        figures.append(charts.scatter(points, *axes, "Codes, by environment"))
    return joined(
        note(source, len(groups) > len(labels) and f" Shown are {len(labels)} of {len(groups)} environments."),
        charts.legend(enumerate(f"environment {c}" + " (anchor)" * (c in encoder.anchor_environments) for c in labels)),
        tag("div.panels.large", figures),
        _cut(encoder.latent_dim),
        _separation(encoder.separation) if anchored and encoder.settings.family != "tilted" else None,
        tag("p.warning" if verdict.warning else "p", str(verdict)) if anchored and verdict else None,
    )


def traversals(subject: Subject) -> Html:
    encoder, codes = subject.encoder, np.concatenate(list(_from_priors(subject).values()))
    figures, images = [], encoder.preprocessing.image_size is not None
    centre = np.median(codes, 0)
    for dimension in range(min(encoder.latent_dim, MOST_DIMENSIONS)):
        low, high = np.percentile(codes[:, dimension], [2, 98])
        values = np.linspace(low, high, STOPS if images else 3 * STOPS)
        path = np.tile(centre, (len(values), 1))
        path[:, dimension] = values
        decoded = encoder.decode(path)
        title = f"dimension {dimension}, from {number(values[0], 1)} to {number(values[-1], 1)}"
        if images:
            figures.append(tag("div.traversal", figure(title, picture(strip([rgb(f) for f in decoded]), title))))
        else:
            entries = decoded.reshape(len(values), -1).T[:MOST_LINES]
            series = {index: np.column_stack([values, entry]) for index, entry in enumerate(entries)}
            figures.append(figure(title, charts.lines(series, "code", title)))
    explanation = note("What the encoder's decoder makes of one dimension, with the others held at their medians.")
    if images:
        return joined(explanation, figures, _cut(encoder.latent_dim))
    size = encoder.preprocessing.frame_shape[0]
    return joined(
        explanation,
        charts.legend((entry, f"entry {entry}") for entry in range(min(size, MOST_LINES))),
        tag("div.panels", figures),
        size > MOST_LINES and note(f"Shown are the first {MOST_LINES} of an observation's {size} entries."),
        _cut(encoder.latent_dim),
    )


def _recorded(subject: Subject) -> dict[Any, np.ndarray]:
    data, rng, groups = subject.recordings, subject.rng(), {}
    named = partial(environment_of, label=subject.encoder.settings.environments_from)
    labels = in_order([label for label in map(named, data.episodes) if label is not None])
    if not labels:
        raise Missing("The recordings do not say which environment they are from.")
    count = VECTORS if data.preprocessing.image_size is None else IMAGES
    history = subject.encoder.preprocessing.history
    for label in labels:
        episodes = [episode.observations for episode in data.episodes if named(episode) == label]
        chosen = (episodes[index] for index in rng.integers(len(episodes), size=count))
        stacks = np.stack([frames[_window(len(frames), history, rng)] for frames in chosen])
        groups[label] = subject.encoder.encode(stacks if history > 1 else stacks[:, 0])
    return groups


def _window(length: int, history: int, rng: np.random.Generator) -> np.ndarray:
    return (rng.integers(min(history, length) - 1, length) + np.arange(1 - history, 1)).clip(0)


def _from_priors(subject: Subject) -> dict[Any, np.ndarray]:
    encoder, rng = subject.encoder, subject.rng()
    return {
        label: encoder.sample_codes(label, VECTORS, seed=int(rng.integers(2**31))) for label in encoder.environments
    }


def _separation(separation: np.ndarray) -> Html:
    spans = ", ".join(map(number, separation))
    measured = f"Along their principal directions, the anchors' held-out codes differ by {spans} deviations."
    if separation.min() >= WEAK:
        return tag("p", measured)
    advice = f"Less than {WEAK} does not pin a direction down: choose anchors that differ more, or lower --latent-dim."
    return tag("p.warning", f"{measured} {advice}")


def _cut(size: int) -> Html | None:
    return note(f"Shown are the first {MOST_DIMENSIONS} of {size} dimensions.") if size > MOST_DIMENSIONS else None
