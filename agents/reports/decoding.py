"""The code-to-action table: as the decoder has it, and as any true actions show it."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from latent_actions.agents.reports.inferred import inferred_actions
from latent_actions.agents.reports.markup import Html, counted, joined, note, row, shaded, table, tag
from latent_actions.agents.reports.parts import or_why_not
from latent_actions.agents.reports.subject import Missing, Subject
from latent_actions.errors import InputError
from latent_actions.lapo.actor import Actor
from latent_actions.lapo.model import learned_by
from latent_actions.spaces import action_spec
from latent_actions.training import in_batches

PER_CODE = 16
"""The transitions over which a decoder that is a network is averaged."""
LEAST_SHARE = 0.005


def decoding(subject: Subject) -> Html:
    subject.require_codes()
    space = subject.model.action_space
    if subject.model.settings.action_size or (space is not None and not action_spec(space).categorical):
        return inferred_actions(subject)
    return tag(
        "div.pair",
        tag("div", tag("h3", "As the agent decodes them"), or_why_not(_decoded, subject)),
        tag("div", tag("h3", "As the true actions show them"), or_why_not(_recorded, subject)),
    )


@torch.no_grad()
def _decoded(subject: Subject) -> Html:
    actor = learned_by(subject.model).actor
    if actor is None or (subject.kind == "run" and "decoder" not in subject.run.stages):
        raise Missing("The codes have not been decoded yet. That takes labels, or steps in an environment.")
    tuned = " It is shown as it was before fine-tuning." * ("finetune" in subject.run.stages)
    if actor.decoder is None:
        return note("This agent does not act through the codes, so it has no code-to-action table.")
    if actor.decoder.n_features or not actor.config.categorical:
        explanation = (
            f"The decoder is a network, so these are its mean probabilities on each code's transitions.{tuned}"
        )
        return joined(note(explanation), _table(subject, _averaged(subject, actor)))
    size = actor.config.latent_size
    probabilities = actor.decoder(torch.zeros(1, 0), torch.eye(size)[None])[0].exp().numpy()
    try:
        shown, unsorted = subject.transitions.shown, ""
    except (Missing, InputError):
        shown, unsorted = list(range(size)), " Without the recordings, codes that are not in use are listed too."
    explanation = f"The decoder's probability of each action, given the code.{tuned}{unsorted}"
    return joined(note(explanation), _table(subject, {code: probabilities[code] for code in shown}))


def _averaged(subject: Subject, actor: Actor) -> dict[int, np.ndarray]:
    found = subject.transitions

    def decode(indices: np.ndarray) -> Tensor:
        assert actor.decoder is not None
        past = found.frames.around(found.rows[indices], np.arange(1 - actor.config.seen.history, 1))
        features = actor.policy.trunk(past)[:, : actor.decoder.n_features]
        return actor.decoder(features, found.latents[indices, None])[:, 0].exp()

    return {code: in_batches(decode, found.of_code(code)[:PER_CODE], PER_CODE).mean(0).numpy() for code in found.shown}


def _recorded(subject: Subject) -> Html:
    found = subject.transitions
    known = {code: found.actions[(found.codes == code) & found.known] for code in found.shown}
    if not (total := sum(map(len, known.values()))):
        raise Missing("These transitions carry no true actions to compare the codes with.")
    space = subject.model.action_space or subject.recordings.action_space
    size = max(action_spec(space).size if space else 0, found.actions.max() + 1)
    shares = {code: np.bincount(seen, minlength=size) / len(seen) for code, seen in known.items() if len(seen)}
    return joined(
        note(f"Each action's share of a code's transitions, from {counted(total, 'recorded action')}."),
        _table(subject, shares, {code: len(seen) for code, seen in known.items()}),
    )


def _table(subject: Subject, shares: Mapping[int, np.ndarray], counts: Mapping[int, int] | None = None) -> Html:
    highest = np.max(list(shares.values()), axis=0)
    actions = np.flatnonzero(highest >= LEAST_SHARE).tolist()
    names = [subject.action_name(action).removeprefix("action ") for action in actions]
    rows = (
        row(
            f"code {code}",
            [
                *(shaded(f"{share:.0%}" if share >= LEAST_SHARE else "·", share) for share in of_code[actions]),
                counts and tag("td", tag("small", f"{counts[code]:,}")),
            ],
        )
        for code, of_code in shares.items()
    )
    others = len(highest) - len(actions)
    return joined(
        table(["action", *names, *["transitions"] * bool(counts)], rows),
        others > 0 and note(f"Left out: {counted(others, 'other action')}, below {LEAST_SHARE:.1%} for every code."),
    )
