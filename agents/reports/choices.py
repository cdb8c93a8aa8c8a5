"""How a run chose its decoder, and its stage 1."""

from latent_actions.agents.reports.markup import Html, joined, note, number, row, table, tag
from latent_actions.agents.reports.subject import Subject
from latent_actions.identifiability.fit import Fit


def had_choices(subject: Subject) -> bool:
    fit = subject.diagnosis and subject.diagnosis.fit
    return bool(_errors_removed(subject) or (fit and fit.decoders))


def choices(subject: Subject) -> Html:
    fit = subject.diagnosis and subject.diagnosis.fit
    return joined(_of_decoders(fit) if fit and fit.decoders else None, _of_stage_1(subject))


def _errors_removed(subject: Subject) -> dict[str, float]:
    return subject.run.metrics.get("actions", {}).get("held_out_fits", {})


def _of_decoders(fit: Fit) -> Html:
    def line(title: str, score: float, *others: str) -> Html:
        return row(title, (tag("td", cell) for cell in (fit.shown(score), *others)))

    rows = [
        line(one.title, one.score, f"{one.held_out:,}", f"{one.weight:.0%}" if one.weight else "·")
        for one in fit.decoders
    ]
    rows.append(line("the state alone", fit.state_only, "", ""))
    if fit.commonest is not None:
        rows.append(line("the commonest action", fit.commonest, "", ""))
    return joined(
        note(
            f"Each decoder was scored on {'own steps' if fit.own_steps else 'labels'} that it was not fitted on. One "
            "that fell clearly behind was dropped early, and so was scored on fewer. The weights are the ensemble's."
        ),
        table(["decoder", fit.name, "held out", "weight"], rows),
    )


def _of_stage_1(subject: Subject) -> Html | None:
    if not (shares := _errors_removed(subject)):
        return None
    return joined(
        note(
            "Without any action, stage 1 ranked its models by how much a transition's own code lowers the squared "
            "error on held-out frames. Sprite stays first unless patches does clearly better."
        ),
        table(["stage 1", "error removed"], (row(name, [tag("td", number(one, 3))]) for name, one in shares.items())),
    )
