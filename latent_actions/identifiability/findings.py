"""From measurements to plain words."""

from collections.abc import Callable
from dataclasses import dataclass

from latent_actions.identifiability.checks import Measurements


@dataclass(frozen=True)
class Finding:
    """
    Attributes:
        name: The measurement that it is about.
        value: None where it could not be measured.
        warning: Whether the value is evidence that the codes are not the actions.
        statement: What was measured, with its number.
        advice: What a warning means, and what to do about it.
    """

    name: str
    value: float | None
    warning: bool
    statement: str
    advice: str


@dataclass(frozen=True)
class _Rule:
    title: str
    statement: str
    warns: Callable[[float], bool]
    advice: str


RULES = {
    "codes_in_use": _Rule(
        "Codes in use",
        "{:.0f}",
        lambda count: not 2 <= count <= 24,
        "One code says nothing, and very many describe states rather than actions. Use the categorical latent, "
        "on recordings in which the demonstrator sometimes does different things in the same state.",
    ),
    "largest_share": _Rule(
        "Collapse",
        "the commonest code takes {:.1%} of the transitions",
        lambda share: share > 0.9,
        "Unless one action really is that common, the others have been missed. Record more varied play, "
        "or raise restarts.",
    ),
    "determinism": _Rule(
        "Determinism",
        "the most likely code has a mean probability of {:.3f}",
        lambda probability: probability < 0.95,
        "The inverse model cannot make up its mind. Raise beta or action_steps, or reduce the sensor's noise.",
    ),
    "improvement": _Rule(
        "Use of the code",
        "it removes {:.1%} of the error of a prediction that is given no code",
        lambda share: share < 0.1,
        "The actions barely show in the observations, or were not found. If their effect is delayed or slight, "
        "raise future or record at fewer frames a second.",
    ),
    "predictability": _Rule(
        "Deterministic behaviour (Example 3)",
        "the state alone tells the code {:.1%} of the time",
        lambda share: share > 0.96,
        "The dynamics can absorb such a policy and ignore the code. Record with some noise, such as epsilon 0.1.",
    ),
    "read_back": _Rule(
        "State in the code (Example 2)",
        "a code applied in another state is read back as itself {:.1%} of the time",
        lambda share: share < 0.9,
        "The codes mean different things in different states. Use the categorical latent or fewer codes, "
        "or decode together with the state.",
    ),
    "same_effect": _Rule(
        "Same effects (Assumption 2)",
        "the two most alike codes are hard to tell apart on {:.1%} of their transitions",
        lambda share: share > 0.15,
        "One action may have two codes, or two actions one effect. Labels will join the first; for the second, "
        "record observations that show the difference.",
    ),
    "pieces": _Rule(
        "Separate pieces (Assumption 3)",
        "one code's states fall into up to {:.0f} piece(s)",
        lambda count: count > 1,
        "Nothing ties a code's meaning in one piece to that in another. Record the states between them, "
        "or label some transitions in each.",
    ),
    "overlap": _Rule(
        "Shared states (Assumption 4)",
        "the two codes that meet least share {:.1%} of their states",
        lambda share: share < 0.06,
        "They may be one action in two regions, and one code may as well be two actions. Record with more noise, "
        "so that every action is tried everywhere.",
    ),
    "unclear": _Rule(
        "Random dynamics",
        "{:.1%} of the transitions end nearly as close to another code's prediction as to their own",
        lambda share: share > 0.15,
        "The noise is about as large as the actions' effects. Reduce it, or raise history if the state is hidden.",
    ),
    "unexplained": _Rule(
        "Unexplained change",
        "given the code, {:.1%} of the error remains in the dimensions that can be predicted",
        lambda share: share > 0.3,
        "The dynamics are random, or a code hides several actions. Raise n_codes, restarts or history.",
    ),
    "residual": _Rule(
        "Other changes",
        "given the code, {:.1%} of the change remains",
        lambda share: share > 0.45,
        "Much changes besides what the actions do, and the codes may follow that. Labels can tell the two apart.",
    ),
}
DECISIVE = ("codes_in_use", "largest_share", "improvement", "unexplained")
"""These seldom warn of codes that are right. The others test assumptions that right codes can do without."""


def findings_of(measurements: Measurements) -> tuple[Finding, ...]:
    def finding(name: str, rule: _Rule) -> Finding:
        value = getattr(measurements, name)
        if value is None:
            why = "one code only" if measurements.codes_in_use == 1 else "it does not apply to this model"
            return Finding(name, None, False, f"{rule.title}: not measured ({why}).", rule.advice)
        return Finding(name, value, rule.warns(value), f"{rule.title}: {rule.statement.format(value)}.", rule.advice)

    asked = (name for name in RULES if name != "residual" or measurements.residual is not None)
    return tuple(finding(name, RULES[name]) for name in asked)
