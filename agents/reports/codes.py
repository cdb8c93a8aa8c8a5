"""What each code does: clips, example transitions, and the same state under every code."""

import numpy as np

from latent_actions.agents.reports import charts
from latent_actions.agents.reports.clips import clips, naming
from latent_actions.agents.reports.markup import Html, counted, figure, joined, note, row, shaded, table, tag
from latent_actions.agents.reports.pictures import differences, picture, strip
from latent_actions.agents.reports.subject import Subject
from latent_actions.agents.reports.transitions import Transitions
from latent_actions.data.drawing import rgb

EXAMPLES, IMAGE_STATES = 3, 2
PLOTTED, MOVES, MOST_DIMENSIONS = 400, 120, 8
EXAMPLES_TITLE, SAME_STATE_TITLE = "Example transitions", "The same state under every code"


def codes(subject: Subject) -> Html:
    found = subject.transitions
    source = "the recordings given as --data" if subject.elsewhere else "the held-out recordings"
    rest = 1 - sum(map(found.share, found.shown))
    summary = tag(
        "p",
        f"{counted(len(found.codes), 'transition')} drawn from {source} fall into ",
        f"{counted(len(set(found.codes.tolist())), 'code')}.",
        rest > 1e-9 and f" Shown are the commonest {len(found.shown)}; the others hold {rest:.1%} of the transitions.",
        bool(found.model.settings.action_size) and " The latent action is continuous, so its codes are clusters.",
        subject.has_encoder and " States are the encoder's outputs.",
    )
    details = _of_vectors(found) if found.frames.preprocessing.image_size is None else _of_images(found)
    return joined(summary, clips(found), details, naming(subject))


def _of_images(found: Transitions) -> Html:
    def pixels(frame: np.ndarray) -> np.ndarray:
        frame = frame[: found.frames.preprocessing.picture_channels]
        return rgb((255 * np.nan_to_num(frame).clip(0, 1)).round().astype(np.uint8).transpose(1, 2, 0))

    def examples(code: int) -> Html:
        pairs = zip(*(map(pixels, part) for part in found.observed(found.of_code(code)[:EXAMPLES])), strict=True)
        strips = (picture(strip([a, b, *differences(a, [b])]), f"A transition with code {code}") for a, b in pairs)
        return tag("div.examples", tag("div", f"code {code}", tag("small", f"{found.share(code):.1%}")), strips)

    def under_every_code(state: np.ndarray, outcomes: np.ndarray) -> Html:
        now, afters = pixels(state), [pixels(outcome) for outcome in outcomes]
        tiles = (
            figure(f"code {code}", picture(strip([after, change], 0), f"Predicted for code {code}"))
            for code, after, change in zip(found.shown, afters, differences(now, afters), strict=True)
        )
        return tag("div.tiles", figure(tag("b", "the state"), picture(now, "The state")), tiles)

    indices = np.arange(len(found.rows))[:IMAGE_STATES]
    return joined(
        tag("h3", EXAMPLES_TITLE),
        note(
            "Each is a frame, the frame after, and their difference: orange turned brighter, and blue darker. ",
            "A difference that lies in one small part of the frame is shown close up.",
        ),
        map(examples, found.shown),
        tag("h3", SAME_STATE_TITLE),
        note("The frame that the forward model predicts, above its difference from the state."),
        map(under_every_code, found.observed(indices)[0], found.predicted(indices)),
    )


def _of_vectors(found: Transitions) -> Html:
    indices = np.arange(len(found.rows))[:PLOTTED]
    (before, after), predicted = found.observed(indices), found.predicted(indices)
    # Most of a step may be drift, which hides what the codes add to it.
    effects = after - (predicted.mean(1) if len(found.shown) > 1 else before)
    usual = np.abs(after - before).mean(0) + 1e-12
    dimensions = np.argsort(-predicted.std(1).mean(0) / usual, kind="stable")[:MOST_DIMENSIONS]
    pair = np.sort(np.resize(dimensions, 2))
    x, y = (f"dimension {dimension}" for dimension in pair)
    members = [found.codes[indices] == code for code in found.shown]
    steps = np.stack([before, after], 1)[:MOVES, :, pair]
    moves = charts.scatter([steps[chosen[:MOVES]] for chosen in members], x, y, "Transitions, by code")
    far = _outliers(effects[:, pair])
    changes = charts.scatter([effects[chosen & ~far][:, pair] for chosen in members], x, y, "Changes, by code")
    left_out = bool(far.any()) and note(f"Off the chart: {far.sum()} of {len(far)}.")
    labels = (joined(f"code {code} ", tag("small", f"{found.share(code):.1%}")) for code in found.shown)
    beyond = "Their change, less the mean prediction of all codes" if len(found.shown) > 1 else "Their change"
    return joined(
        tag("h3", EXAMPLES_TITLE),
        before.shape[1] > 2 and note(f"In the two of {before.shape[1]} dimensions on which the codes differ most."),
        charts.legend(enumerate(labels)),
        tag(
            "div.panels.large", figure("From a state to the next, at the dot", moves), figure(beyond, changes, left_out)
        ),
        tag("h3", SAME_STATE_TITLE),
        note("The change that the forward model predicts. Blue is above the codes' mean, and orange below it."),
        _changes(found, before[0], predicted[0] - before[0], np.sort(dimensions), usual),
    )


def _outliers(points: np.ndarray) -> np.ndarray:
    """A few collisions would otherwise squeeze all other points into one."""
    low, high = np.percentile(points, [2, 98], axis=0)
    return ((points < low - (high - low)) | (points > high + (high - low))).any(1)


def _changes(
    found: Transitions, state: np.ndarray, changes: np.ndarray, dimensions: np.ndarray, usual: np.ndarray
) -> Html:
    apart = changes - changes.mean(0)
    strengths = apart / np.maximum(np.abs(apart).max(0), usual)
    rows = [row("the state", (tag("td", f"{state[d]:.3g}".replace("-", "−")) for d in dimensions))]
    for rank, code in enumerate(found.shown):
        cells = (shaded(f"{changes[rank, d]:+.3g}".replace("-", "−"), strengths[rank, d]) for d in dimensions)
        rows.append(row(charts.swatch(rank, f"code {code}"), cells))
    return table(["dimension", *dimensions], rows)
