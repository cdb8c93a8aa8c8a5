"""`diagnose`: can these latent actions be trusted?"""

import json
import textwrap
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from latent_actions.data import Trajectories
from latent_actions.errors import InputError
from latent_actions.identifiability.checks import Measurements, measure
from latent_actions.identifiability.findings import DECISIVE, Finding, findings_of
from latent_actions.identifiability.fit import Fit
from latent_actions.identifiability.labelled import Comparison, compare
from latent_actions.identifiability.measuring import measure_fit
from latent_actions.lapo.decoders.cross_validation import cross_validate
from latent_actions.lapo.decoders.ensemble import Choice
from latent_actions.lapo.decoders.features import Features
from latent_actions.lapo.decoders.selection import FEWEST_LABELS, choices_for
from latent_actions.lapo.decoding import features_of, training_set
from latent_actions.lapo.demonstrations import Labels
from latent_actions.lapo.learned import Learned
from latent_actions.lapo.model import LAPO, learned_by
from latent_actions.training import threads_for

UNKNOWABLE = (
    "Without labels it cannot be known which action a code stands for, whether two actions with the same effect "
    "share a code, whether a rare action is missing, or whether the codes follow something other than the agent."
)
UNCHECKED = (
    "Recordings alone do not pin down actions of several numbers (Example 2), so there is nothing to check without "
    "a few dozen known actions."
)
CURE = "Give 256 labels, or an environment to act in: then a decoder is measured, and needs no codes."
WIDTH = 110
SHOWN_CODES = 24


@dataclass(frozen=True)
class Diagnosis:
    """`print` it for the report in plain words.

    Attributes:
        measurements: The numbers that need no labels. They are about codes, so None for actions of several numbers.
        comparison: The scores, the code-to-action table and the entanglement map, where Discrete actions are known.
        fit: Where other actions are known, how well they are decoded.
    """

    measurements: Measurements | None
    comparison: Comparison | None = None
    fit: Fit | None = None

    @property
    def findings(self) -> tuple[Finding, ...]:
        return findings_of(self.measurements) if self.measurements else ()

    @property
    def warnings(self) -> tuple[Finding, ...]:
        """The findings that speak against the codes. Labels play no part in them."""
        return tuple(finding for finding in self.findings if finding.warning)

    @property
    def cautions(self) -> list[str]:
        """What a run warns of. A decoder's score tells more than the checks without labels can."""
        if self.fit:
            return list(filter(None, [self.fit.warning]))
        return [f"{finding.statement} {finding.advice}" for finding in self.warnings]

    @property
    def verdict(self) -> str:
        if self.fit:
            return "\n".join(labelled(label, text) for label, text in self.fit.lines.items())
        return self.without_labels

    @property
    def without_labels(self) -> str:
        """What the checks alone can say."""
        if self.measurements is None:
            return UNCHECKED
        count = f"{len(self.warnings)} of {sum(finding.value is not None for finding in self.findings)} checks warn"
        if any(finding.name in DECISIVE for finding in self.warnings):
            return f"The codes may not be the actions: {count}. {CURE}"
        if self.warnings:
            return f"The checks cannot tell whether the codes are the actions: {count}, none decisively. {CURE}"
        return f"No check speaks against these {self.measurements.codes_in_use} codes being the actions."

    def to_json(self) -> dict[str, Any]:
        """Plain values, with None for what was not measured."""
        found = {name: getattr(self, name) for name in ("verdict", "findings", "measurements", "fit")}
        found["scores"] = self.comparison.summary if self.comparison else None
        return json.loads(json.dumps(found, default=asdict), parse_constant=lambda _: None)

    def __str__(self) -> str:
        lines = [self.verdict if self.fit else textwrap.fill(self.verdict, WIDTH), ""]
        if self.measurements is None:
            return lines[0]
        for finding in self.findings:
            mark = "WARNING" if finding.warning else "-" if finding.value is None else "ok"
            lines.append(
                textwrap.fill(finding.statement, WIDTH, initial_indent=f"{mark:<9}", subsequent_indent=" " * 9)
            )
            if finding.warning:
                lines.append(textwrap.indent(textwrap.fill(finding.advice, WIDTH - 9), " " * 9))
        lines += ["", textwrap.fill(UNKNOWABLE, WIDTH)]
        return "\n".join(lines + (_describe(self.comparison) if self.comparison else []))


def diagnose(model: LAPO | Trajectories, videos: Trajectories | None = None, **options: Any) -> Diagnosis:
    """Check a model's latent actions on the tenth of `videos` that `learn` held out. Known actions add the scores.

    `diagnose(videos)` first learns latent actions on the other nine tenths, with `LAPO(**options)`.
    """
    if isinstance(model, Trajectories) and videos is None:
        videos, model = model, LAPO(**options).learn_actions(model)
    elif not isinstance(model, LAPO) or not isinstance(videos, Trajectories) or options:
        raise InputError("These arguments cannot be diagnosed; call diagnose(model, videos) or diagnose(videos).")
    learned = learned_by(model)
    actions = learned.require_dynamics("diagnose")
    training, held_out = (actions.windows(part) for part in videos.without_actions().split(seed=model.seed))
    with learned.trainer as trainer, threads_for(model.preprocessing):
        measurements = None if actions.settings.action_size else measure(actions, trainer, training, held_out)
        if not videos.labelled.any():
            return Diagnosis(measurements)
        if videos.actions.ndim == 1:
            return Diagnosis(measurements, compare(actions, trainer, videos))
        labels = Labels.of(videos, model.action_space, model.device)
        return Diagnosis(measurements, fit=_fit_of(learned, labels))


def _fit_of(learned: Learned, labels: Labels) -> Fit | None:
    """Of the kinds of decoder that the model has or, if it has none yet, of those that it would try."""
    if len(labels.rows) < FEWEST_LABELS:
        return None
    if learned.actor:
        decoder = learned.require_decoder("diagnose")
        features = Features(labels.data, decoder.sources)
        choices = [Choice(type(member.decoder), member.source) for member, _ in decoder.weighted]
    else:
        features = features_of(learned, labels.data)
        choices = choices_for("auto", features.sources, labels.spec, len(labels.rows))
    return measure_fit(cross_validate(training_set(learned, labels, features), choices))


def labelled(label: str, text: str) -> str:
    return textwrap.fill(text, WIDTH, initial_indent=f"{label + ':':<13}", subsequent_indent=" " * 13)


def _describe(comparison: Comparison) -> list[str]:
    def both(overall: float | None, when_random: float | None) -> str:
        if overall is None:
            return "too few labels"
        return f"{overall:.3f}" + ("" if when_random is None else f"  ({when_random:.3f} on random steps)")

    def cell(shares: np.ndarray) -> str:
        if not shares.size or np.isnan(shares).any():
            return "-"
        return f"{comparison.codes[shares.argmax()]} ({shares.max():.0%})"

    scores, actions = comparison.scores, range(comparison.table.shape[1])
    heading = "".join(f"{f'action {action}':>11}" for action in actions)
    return [
        "",
        f"Against {comparison.labels:,} known actions, with {scores.codes_in_use} codes in use:",
        f"  determinism           {scores.determinism:.3f}",
        f"  disentanglement       {scores.disentanglement:.3f}",
        f"  informativeness       {both(scores.informativeness, scores.informativeness_when_random)}",
        f"  state-only predictor  {both(comparison.state_only, comparison.state_only_when_random)}",
        "",
        "Share of the transitions, by code and action:",
        " " * 12 + heading,
        *(
            f"{f'  code {code}':<12}" + "".join(f"{share:>11.3f}" for share in shares)
            for code, shares in zip(comparison.codes[:SHOWN_CODES], comparison.table, strict=False)
        ),
        "",
        "Entanglement map: each action's commonest code, by region of the states. A column should keep its code.",
        " " * 12 + heading,
        *(
            f"{f'  region {region}':<12}" + "".join(f"{cell(shares):>11}" for shares in by_action)
            for region, by_action in enumerate(comparison.entanglement)
        ),
    ]
