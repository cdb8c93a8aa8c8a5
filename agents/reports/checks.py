"""The diagnosis that `train` stored, and what to do about it."""

from latent_actions.agents.reports.hints import command_line
from latent_actions.agents.reports.markup import Html, joined, note, tag
from latent_actions.agents.reports.subject import Missing, Subject
from latent_actions.identifiability.diagnosis import UNKNOWABLE
from latent_actions.identifiability.findings import Finding


def checks(subject: Subject) -> Html:
    subject.require_codes()
    command = command_line("diagnose", subject.path)
    if (diagnosis := subject.diagnosis) is None:
        data = " --data RECORDINGS" * (subject.kind == "model")
        raise Missing(f"No diagnosis is stored here. To print one, run: {command}{data}")
    if diagnosis.measurements is None:
        return tag("p", diagnosis.without_labels)
    return joined(
        tag("p", diagnosis.without_labels),
        tag("ul.checks", map(_finding, sorted(diagnosis.findings, key=lambda finding: not finding.warning))),
        note(UNKNOWABLE),
        note("Where true actions are known, ", tag("code", command), " also scores the codes against them."),
    )


def _finding(finding: Finding) -> Html:
    if finding.warning:
        return tag("li", tag("b.warning", "warning"), tag("b", finding.statement), tag("p", finding.advice))
    return tag("li", tag("small", "–" if finding.value is None else "ok"), tag("span", finding.statement))
