"""The parts of a report, in their order."""

import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from latent_actions.agents.reports import comparison, sweep
from latent_actions.agents.reports.checks import checks
from latent_actions.agents.reports.choices import choices, had_choices
from latent_actions.agents.reports.codes import codes
from latent_actions.agents.reports.command import command
from latent_actions.agents.reports.curves import curves
from latent_actions.agents.reports.decoding import decoding
from latent_actions.agents.reports.document import write_document
from latent_actions.agents.reports.encoder import codes_by_environment, traversals
from latent_actions.agents.reports.film import playing
from latent_actions.agents.reports.markup import Html, joined, tag
from latent_actions.agents.reports.parts import Undrawn, or_why_not
from latent_actions.agents.reports.paths import with_relative_paths
from latent_actions.agents.reports.returns import returns
from latent_actions.agents.reports.subject import Subject
from latent_actions.agents.reports.verdict import verdict
from latent_actions.agents.runs.folder import REPORT
from latent_actions.errors import InputError, require_at_least

Parts = Mapping[str, Callable[[Any], Html]]
PLAYING = "The agent playing"
OF_AGENT: Parts = {PLAYING: playing, "Returns": returns}
OF_CODES: Parts = {"What each code does": codes, "Codes and actions": decoding, "Diagnosis": checks}
OF_ENCODER: Parts = {"Encoder codes by environment": codes_by_environment, "Traversals": traversals}
OF_SEVERAL: Parts = {
    "Returns": comparison.returns,
    "Side by side": comparison.differences,
    "The agents playing": comparison.films,
    "Fine-tuning": comparison.fine_tuning,
}
OF_SWEPT_AGENTS: Parts = {"The best agents playing": sweep.films, "Returns": sweep.returns}
OF_SWEEP: Parts = {"Figure": sweep.plot, "Scores": sweep.scores, "Runs": sweep.runs}
SIGNATURE = re.compile(r'"Content-Security-Policy".* · latent-actions</title>'.encode(), re.DOTALL)
"""In the head of every report that any release has written."""


def report(
    *sources: str | Path,
    out: str | Path | None = None,
    data: str | Path | None = None,
    seed: int = 0,
    force: bool = False,
) -> Path:
    """Do what `latent-actions report` does, whose flags these are, and return the page's path."""
    folders, recordings = [Path(source) for source in sources], None if data is None else Path(data)
    require_at_least(0, seed=seed)
    if not folders:
        raise InputError("There is nothing to report on; give a run folder.")
    if len({folder.resolve() for folder in folders}) < len(folders):
        raise InputError("A run was given twice; give each once.")
    path = Path(out or (folders[0] / REPORT if len(folders) == 1 else "comparison.html"))
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise InputError(f"The report {path} would be an HTML file; give a file name that ends in .html.")
    if recordings and not recordings.exists():
        raise InputError(f"There are no recordings at {data}; check the path.")
    if not any(map(sweep.is_sweep, folders)):
        write_report([Subject.open(folder, seed, recordings) for folder in folders], path, force=force)
    elif len(folders) > 1 or recordings:
        raise InputError("A sweep has a page of its own; give it alone and without --data, or give some of its runs.")
    else:
        write_report(sweep.Sweep.open(folders[0], seed, path), path, force=force)
    return path


def is_report(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(SIGNATURE.search(file.read(4096)))


def remove_report(path: Path) -> None:
    """Delete the page if it is one of ours."""
    if is_report(path):
        path.unlink()


def write_report(subjects: Sequence[Subject] | sweep.Sweep, path: Path, *, force: bool = False) -> None:
    """Replaces an earlier report, and any other page only with `force`."""
    if path.is_file() and path.stat().st_size and not (force or is_report(path)):
        raise InputError(f"{path} is not a latent-actions report; move it, or replace it with `report --force`.")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Training has given those of the data and the environment already.
        warnings.simplefilter("default", Undrawn)
        if isinstance(subjects, sweep.Sweep):
            parts = {**(OF_SWEPT_AGENTS if subjects.by_environment else {}), **OF_SWEEP}
            title, body = subjects.path.resolve().name, _body(sweep.verdict, parts, subjects)
        elif len(subjects) == 1:
            title, body = subjects[0].name, _body(verdict, _parts(subjects[0]), subjects[0])
        else:
            title, body = _of_several(subjects)
    folders = [subjects.path] if isinstance(subjects, sweep.Sweep) else [subject.path for subject in subjects]
    write_document(path, title, with_relative_paths(body, folders))


def _body(lead: Callable[[Any], Html], parts: Parts, about: Any) -> Html:
    return joined(or_why_not(lead, about), _contents(parts), _sections(parts, about))


def _of_several(subjects: Sequence[Subject]) -> tuple[str, Html]:
    paths = [subject.path.resolve() for subject in subjects]
    named = [replace(subject, name=_shortest_name(paths[i], paths), colour=i) for i, subject in enumerate(subjects)]
    parts = {**OF_SEVERAL, "Each in full": lambda subjects: joined(map(_folded, subjects))}
    return f"{len(named)} runs side by side", _body(comparison.ranking, parts, named)


def _shortest_name(path: Path, paths: Sequence[Path]) -> str:
    """As much of its end as tells it from the others."""
    for length in range(1, len(path.parts)):
        if sum(other.parts[-length:] == path.parts[-length:] for other in paths) == 1:
            return str(Path(*path.parts[-length:]))
    return str(path)


def _folded(subject: Subject) -> Html:
    subject = replace(subject)  # What a copy loads is freed with it.
    parts = {title: draw for title, draw in _parts(subject).items() if title != PLAYING}
    sections = _sections(parts, subject, linked=False)
    return tag("details", tag("summary", subject.name), or_why_not(verdict, subject), sections)


def _parts(subject: Subject) -> Parts:
    if subject.kind == "begun":
        return {}
    if subject.kind == "model":
        return {**OF_CODES, "Reproduce it": command}
    # A baseline says once that it has no codes.
    of_codes = OF_CODES if subject.has_codes else {"Latent actions": codes}
    of_codes = {"Choosing the decoder": choices, **of_codes} if had_choices(subject) else of_codes
    of_run = {**OF_AGENT, **of_codes} if subject.kind == "run" else {}
    return {**of_run, "Learning curves": curves, **(OF_ENCODER if subject.has_encoder else {}), "Reproduce it": command}


def _contents(parts: Parts) -> Html:
    return tag("nav", (tag("a", title, href=f"#{_anchor(title)}") for title in parts))


def _sections(parts: Parts, about: Any, *, linked: bool = True) -> Html:
    return joined(
        tag("section", tag("h2", title), or_why_not(draw, about), id=_anchor(title) if linked else None)
        for title, draw in parts.items()
    )


def _anchor(title: str) -> str:
    return title.lower().replace(" ", "-")
