"""A run's model card: the README.md that the Hugging Face Hub shows. It names no path of the machine."""

import re
from collections.abc import Iterable
from pathlib import Path

from latent_actions.agents.reports.markup import number
from latent_actions.agents.reports.returns import margin_of, title_of
from latent_actions.agents.reports.subject import Subject
from latent_actions.agents.reports.verdict import facts, remarks, sentence
from latent_actions.agents.runs.folder import CARD, EXPORT
from latent_actions.agents.runs.settings import paths_in
from latent_actions.agents.sb3.algorithms import ALGORITHMS
from latent_actions.storage.files import replacing

OPENING, CLOSING = b"<!-- latent-actions: it rewrites what is between these marks -->", b"<!-- /latent-actions -->"
HEADER = b"""---
library_name: stable-baselines3
pipeline_tag: reinforcement-learning
tags:
- latent-actions
- imitation-learning
---

"""
PATH = re.compile(r'"(?:[A-Za-z]:|~)?[\\/][^"]*[\\/]([^"\\/]*)"')
"""An absolute one, in JSON."""


def write_card(subject: Subject) -> None:
    if not (path := subject.path / CARD).exists():
        with replacing(path) as file:
            file.write(HEADER + OPENING + CLOSING + b"\n")
    _fill(path, "\n\n".join(["", *_blocks(subject), ""]))


def clear_card(run: Path) -> None:
    """Before a run changes, so that a kill cannot leave it with the old scores."""
    if (run / CARD).is_file():
        _fill(run / CARD, "\n")


def _fill(path: Path, text: str) -> None:
    """What the user wrote around the marks stays, and so does all of a file that has none."""
    before, _, rest = (old := path.read_bytes()).partition(OPENING)
    _, closed, after = rest.partition(CLOSING)
    if closed and (new := before + OPENING + text.encode(errors="replace") + CLOSING + after) != old:
        with replacing(path) as file:
            file.write(new)


def _blocks(subject: Subject) -> Iterable[str]:
    run = subject.run
    yield f"# {_text(subject.name)}"
    yield _text(sentence(subject))
    yield from (f"**{label}:** {_text(text)}" for label, text in remarks(subject))
    found = {name: PATH.sub(r'"\1"', value) for name, value in facts(subject).items()}
    for title, name in (("Demonstrations", "data"), ("Only for the dynamics", "dynamics_data"), ("From", "from_run")):
        found[title] = ", ".join(path.name for path in paths_in(run.settings.get(name)))
    found["Versions"] = ", ".join(f"{package} {version}" for package, version in run.versions.items())
    yield "\n".join(f"- **{name}:** {_text(value)}" for name, value in found.items() if value)
    if subject.results:
        rows = [["", "Return", "Normalised", "Success rate", "Episodes"], ["---"] * 5]
        for name, result in subject.results.items():
            shares = ("" if value is None else number(value) for value in (result.scaled, result.success_rate))
            mean = f"{number(result.mean)} {margin_of(result)}".strip()
            rows.append([_text(title_of(name, subject)), mean, *shares, str(result.stored["episodes"])])
        yield "## Scores\n\n" + "\n".join(f"| {' | '.join(row)} |" for row in rows)
    uses = []
    if (run.path / EXPORT).exists():
        uses.append(f"latent-actions evaluate RUN  # {EXPORT} also opens with {ALGORITHMS[run.algorithm].title}.load")
    if "actions" in run.stages:
        uses.append("latent-actions train --from RUN --data more/ --out next  # another task in the same world")
    if uses:
        yield "## Use\n\nWith the package `latent-actions`, where `RUN` is this folder:\n\n" + "\n".join(
            ["```sh", *uses, "```"]
        )


def _text(text: str) -> str:
    """On one line, and with nothing that Markdown would read as markup."""
    return re.sub(r"([\\`*_\[\]<>|&#~$@]|:(?=\S))", r"\\\1", " ".join(text.split()))
