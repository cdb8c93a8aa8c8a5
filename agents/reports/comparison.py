"""Several folders side by side. Returns share a chart only where they were measured in the same environment."""

import json
from collections.abc import Sequence

from latent_actions.agents.reports import charts
from latent_actions.agents.reports.command import flat_settings, words
from latent_actions.agents.reports.curves import TRAINING_RETURN
from latent_actions.agents.reports.film import film
from latent_actions.agents.reports.logs import scalars
from latent_actions.agents.reports.markup import Html, counted, figure, joined, note, number, row, table, tag
from latent_actions.agents.reports.parts import or_why_not
from latent_actions.agents.reports.returns import INTERVALS, cost_of, margin_of, procgen_note, returns_table, title_of
from latent_actions.agents.reports.subject import Missing, Subject
from latent_actions.agents.reports.verdict import facts, sentence
from latent_actions.agents.runs.folder import LOGS
from latent_actions.agents.runs.results import latest

AMONG_FACTS = ("env", "env_kwargs", "method", "seed")


def ranking(subjects: Sequence[Subject]) -> Html:
    groups = _by_environment(subjects)
    measured = [subject for group in groups.values() for subject in group]
    if len(measured) < 2:
        text = f"{'Only one' if measured else 'None'} of these has returns, so they are not ranked."
    elif len(groups) > 1:
        text = f"These were evaluated in {len(groups)} different environments or settings, so they are not ranked."
    else:
        first, second, *_ = sorted(measured, key=lambda subject: -latest(subject.results).mean)
        best, following = latest(first.results), latest(second.results)
        why = "their intervals overlap" if best.interval and following.interval else "one episode is too few to tell"
        doubt = "" if best.exceeds(following) else f", but {why}"
        text = (
            f"The highest return is {number(best.mean)}, from {first.name}, "
            f"before {number(following.mean)} from {second.name}{doubt}."
        )
    return tag("p.verdict", text)


def returns(subjects: Sequence[Subject]) -> Html:
    if not (groups := _by_environment(subjects)):
        raise Missing("None of these has returns.")
    parts = []
    for title, group in groups.items():
        references, agents, listed = [], [], []
        for subject in group:
            for name, result in subject.results.items():
                player = title_of(name, subject)
                if result.is_agent:
                    agents.append((f"{subject.name}, {player}", result, subject.colour))
                elif (name, result.stored) not in listed:
                    listed.append((name, result.stored))
                    shared = all(result.stored in other.run.metrics["returns"].values() for other in group)
                    references.append((player if shared else f"{player} ({subject.name})", result, subject.colour))
        parts += [tag("h3", title), returns_table(references + agents), note(procgen_note(agents[0][1]))]
    lacking = ", ".join(subject.name for subject in subjects if not subject.results)
    return joined(
        parts,
        note(INTERVALS, " A run is normalised by its own random play and demonstrator."),
        bool(lacking) and tag("p.missing", f"Without returns: {lacking}."),
    )


def differences(subjects: Sequence[Subject]) -> Html:
    summaries = [_summary(subject) for subject in subjects]
    settings = [flat_settings(subject) if subject.origin else {} for subject in subjects]
    rows = [
        row(name, (tag("td", summary.get(name, "–")) for summary in summaries))
        for name in dict.fromkeys(name for summary in summaries for name in summary)
    ]
    for name in dict.fromkeys(name for flags in settings for name in flags if name not in AMONG_FACTS):
        if len({json.dumps(flags[name]) for flags in settings if name in flags}) > 1:
            cells = (tag("td", "–" if f.get(name) in (None, []) else " ".join(words(f[name]))) for f in settings)
            rows.append(row(tag("code", f"--{name.replace('_', '-')}"), cells))
    return joined(table(["", *map(_label, subjects)], rows, "words"), note("Flags are listed only where they differ."))


def films(subjects: Sequence[Subject]) -> Html:
    if not (runs := [subject for subject in subjects if subject.kind == "run"]):
        raise Missing("None of these is a run with an agent.")
    return tag("div.panels", (figure(_label(run), or_why_not(film, run)) for run in runs))


def fine_tuning(subjects: Sequence[Subject]) -> Html:
    figures = []
    for title, group in _by_environment(subjects).items():
        logs = {subject.colour: scalars(subject.path / LOGS / "finetune") for subject in group}
        if lines := {index: logged[TRAINING_RETURN] for index, logged in logs.items() if TRAINING_RETURN in logged}:
            names = charts.legend((index, subjects[index].name) for index in lines)
            figures.append(
                figure(f"{title}: return in training", charts.lines(lines, "steps of fine-tuning", title), names)
            )
    if not figures:
        raise Missing("None of the evaluated runs has logs of fine-tuning.")
    return tag("div.panels.large", figures)


def _label(subject: Subject) -> Html:
    return charts.swatch(subject.colour, subject.name)


def _summary(subject: Subject) -> dict[str, str]:
    found = facts(subject)
    if subject.results:
        result = latest(subject.results)
        mean = f"{number(result.mean)} {margin_of(result)}".rstrip()
        found |= {"Return": f"{mean} over {counted(result.stored['episodes'], 'episode')}", "Used": cost_of(result)}
    else:
        found["State"] = sentence(subject)
    if (diagnosis := subject.diagnosis) and diagnosis.fit:
        found["Diagnosis"] = f"held-out {diagnosis.fit.name} {diagnosis.fit.score:.3f}"
    elif diagnosis and diagnosis.measurements:
        codes = counted(diagnosis.measurements.codes_in_use, "code")
        found["Diagnosis"] = f"{codes}, {counted(len(diagnosis.warnings), 'warning')}"
    return found


def _by_environment(subjects: Sequence[Subject]) -> dict[str, list[Subject]]:
    groups: dict[str, list[Subject]] = {}
    for subject in subjects:
        if subject.results:
            groups.setdefault(environment_of(subject), []).append(subject)
    return groups


def environment_of(subject: Subject) -> str:
    """All that must be the same for two runs' returns to be compared."""
    settings = subject.run.settings
    options = settings["env_kwargs"] | {"test_levels": settings.get("test_levels")}
    given = (f"{name} {value}" for name, value in sorted(options.items()) if value is not None)
    return ", ".join([settings["env"], *given])
