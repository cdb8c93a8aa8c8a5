"""The contests by which a run chose its stage 1, and its reader of the actions."""

from latent_actions.agents.reports.markup import Html, joined, note, number, row, table, tag
from latent_actions.agents.reports.subject import Subject
from latent_actions.identifiability.fit import Fit


def had_contest(subject: Subject) -> bool:
    fit = subject.diagnosis and subject.diagnosis.fit
    return bool(_held_out_fits(subject) or (fit and fit.contest))


def contest(subject: Subject) -> Html:
    fit = subject.diagnosis and subject.diagnosis.fit
    return joined(_of_readers(fit) if fit and fit.contest else None, _of_stage_1(subject))


def _held_out_fits(subject: Subject) -> dict[str, float]:
    return subject.run.metrics.get("actions", {}).get("held_out_fits", {})


def _of_readers(fit: Fit) -> Html:
    def line(title: str, accuracy: float, *others: str) -> Html:
        return row(title, (tag("td", cell) for cell in (f"{accuracy:.1%}", *others)))

    rows = [
        line(one.title, one.accuracy, f"{one.held_out:,}", f"{one.weight:.0%}" if one.weight else "·")
        for one in fit.contest
    ]
    rows += [line("the state alone", fit.state_only, "", ""), line("the commonest action", fit.commonest or 0, "", "")]
    return joined(
        note(
            f"Each candidate guessed {'own steps' if fit.own_steps else 'labels'} that it was not fitted on. One that "
            "fell clearly behind was dropped, so it guessed fewer. The weights are those of the blend that was kept."
        ),
        table(["reader of the actions", "right", "of", "weight"], rows),
    )


def _of_stage_1(subject: Subject) -> Html | None:
    if not (fits := _held_out_fits(subject)):
        return None
    return joined(
        note(
            "Without any action, stage 1 ranked its models by how much a transition's own code lowers the squared "
            "error on held-out frames. Sprite stays first unless patches does clearly better."
        ),
        table(["stage 1", "error removed"], (row(name, [tag("td", number(fit, 3))]) for name, fit in fits.items())),
    )
