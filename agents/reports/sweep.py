"""A sweep's folder: the tables that its last command wrote, and its best agents playing."""

import base64
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import quote

from latent_actions.agents.reports.comparison import environment_of
from latent_actions.agents.reports.film import playing
from latent_actions.agents.reports.markup import Html, counted, joined, note, number, row, table, tag
from latent_actions.agents.reports.parts import or_why_not
from latent_actions.agents.reports.returns import returns_table
from latent_actions.agents.reports.subject import Missing, Subject
from latent_actions.agents.runs.folder import REPORT
from latent_actions.agents.runs.results import Result
from latent_actions.errors import InputError
from latent_actions.storage.files import reading
from latent_actions.storage.tables import read_csv

MANIFEST, TABLE, RUN_ROWS, PLOT = "sweep.json", "table.csv", "runs.csv", "table.plot.svg"
OF_AGENTS = ("random", "demonstrator", "decoded", "finetuned", "normalised", "score", "likeness", "success_rate")
"""The table's figures that need an agent. The last four are of the latest one."""
MOST_FILMS = 3
Row = dict[str, str]


@dataclass(frozen=True)
class Setting:
    """A row of the table that has returns, and the first of its runs that finished."""

    name: str
    figures: Row
    run: Subject

    def result(self, player: str) -> Result | None:
        """The mean over seeds of one of the table's returns."""
        if not self.figures.get(player):
            return None
        ends = [self.figures[player + end] for end in ("_low", "_high")]
        stored = {"mean": float(self.figures[player]), "interval": [*map(float, ends)] if all(ends) else None}
        stored["episodes"] = int(self.figures["finished"])
        if player in ("random", "demonstrator"):
            return Result(stored, None)
        scaled, score = (float(cell) if (cell := self.figures[name]) else None for name in ("normalised", "score"))
        return Result(stored | {"score": score}, scaled, steps=0)

    @property
    def agent(self) -> Result:
        latest = self.result("finetuned") or self.result("decoded")
        assert latest is not None
        return latest


@dataclass(frozen=True)
class Sweep:
    """
    Attributes:
        labels: The columns that say which settings a row is for.
        linked: Whether the page is in the sweep's folder, from where it can link to those of the runs.
    """

    path: Path
    labels: list[str]
    table: list[Row]
    runs: list[Row]
    seed: int
    linked: bool

    @classmethod
    def open(cls, path: Path, seed: int, page: Path) -> "Sweep":
        if not ((path / TABLE).is_file() and (path / RUN_ROWS).is_file()):
            raise InputError(f"The sweep {path} has no tables yet; let its command end, or report on one of its runs.")
        with reading(path / TABLE):
            rows = read_csv(path / TABLE)
            labels = list(rows[0])[: list(rows[0]).index("runs")]
        with reading(path / RUN_ROWS):
            runs = read_csv(path / RUN_ROWS)
        return cls(path, labels, rows, runs, seed, page.resolve().parent == path.resolve())

    def name_of(self, figures: Row, *, without: str = "") -> str:
        given = ((label, figures[label]) for label in self.labels if figures[label] and label != without)
        return ", ".join(f"{label} {value}" for label, value in given)

    @cached_property
    def by_environment(self) -> dict[str, list[Setting]]:
        """The highest return comes first."""
        finished = {self.name_of(run): run["run"] for run in reversed(self.runs) if run["status"] == "finished"}
        groups = defaultdict(list)
        for figures in self.table:
            if figures.get("decoded"):
                run = Subject.open(self.path / finished[self.name_of(figures)], self.seed)
                name = self.name_of(figures, without="env") or "the agent"
                groups[environment_of(run)].append(Setting(name, figures, run))
        return {title: sorted(group, key=lambda setting: -setting.agent.mean) for title, group in groups.items()}


def is_sweep(path: Path) -> bool:
    return (path / MANIFEST).is_file()


def verdict(sweep: Sweep) -> Html:
    statuses = [run["status"] for run in sweep.runs]
    text = f"{statuses.count('finished'):,} of {counted(len(statuses), 'run')} finished."
    rankings = [(title, _ranking(*group[:2])) for title, group in sweep.by_environment.items() if len(group) > 1]
    alone = len(sweep.by_environment) == len(rankings) == 1
    return joined(
        tag("p.verdict", f"{text} The {rankings[0][1]}" if alone else text),
        not alone and [tag("p", f"In {title}, the {ranking}") for title, ranking in rankings],
        "failed" in statuses and tag("p.warning", f"{counted(statuses.count('failed'), 'run')} failed; see below."),
    )


def plot(sweep: Sweep) -> Html:
    if not (path := sweep.path / PLOT).is_file():
        raise Missing("The grid has no axis, or its runs have no figures to draw against one.")
    source = f"data:image/svg+xml;base64,{base64.b64encode(path.read_bytes()).decode()}"
    pdf = tag("a", name := path.with_suffix(".pdf").name, href=f"./{name}") if sweep.linked else "a PDF"
    return joined(
        tag("img.plot", src=source, alt="The table's figures against an axis of the grid"),
        note("Means over the seeds, with 95% intervals. The sweep's folder has it as ", pdf, "."),
    )


def scores(sweep: Sweep) -> Html:
    """The figures that are not of an agent."""

    def cell(figures: Row, name: str) -> Html:
        mean, high = figures[name], figures[f"{name}_high"]
        return tag("td", number(float(mean)) if mean else "–", high and f" ± {number(float(high) - float(mean))}")

    names = [name for name in sweep.table[0] if f"{name}_high" in sweep.table[0] and name not in OF_AGENTS]
    if not (names := [name for name in names if any(figures[name] for figures in sweep.table)]):
        raise Missing("None of the runs knows its true actions or states.")
    lines = (row(sweep.name_of(figures), (cell(figures, name) for name in names)) for figures in sweep.table)
    return joined(
        table(["", *(name.replace("_", " ") for name in names)], lines),
        note("Means over the seeds, with 95% intervals."),
    )


def films(sweep: Sweep) -> Html:
    best = [(title, group[0]) for title, group in sweep.by_environment.items()]
    shown = ((tag("h3", f"{title}: {one.name}"), or_why_not(playing, one.run)) for title, one in best[:MOST_FILMS])
    cut = len(best) > MOST_FILMS and f" Shown are {MOST_FILMS} of {len(best)} environments."
    return joined(note("The first seed of the settings with the highest return.", cut), shown)


def returns(sweep: Sweep) -> Html:
    parts = []
    for title, group in sweep.by_environment.items():
        references = []
        for player, name in (("random", "random play"), ("demonstrator", "demonstrator")):
            distinct = {one.figures[player]: (one.name, result) for one in group if (result := one.result(player))}
            references += [(f"{name} ({of})" if len(distinct) > 1 else name, r, 0) for of, r in distinct.values()]
        agents = [(f"{one.name} ({counted(int(one.figures['finished']), 'seed')})", one.agent, 0) for one in group]
        parts += [tag("h3", title), returns_table(references + agents)]
    for figures in sweep.table:
        if figures["score"] and not figures["decoded"]:
            low, high = figures["score_low"], figures["score_high"]
            interval = f", from {number(float(low))} to {number(float(high))}" if low else ""
            name = sweep.name_of(figures).replace("env ", "")
            parts.append(tag("p", f"{name}: a score of {number(float(figures['score']))}{interval}."))
    return joined(parts, note("Each run's latest agent. Bars are 95% intervals of the mean over training seeds."))


def runs(sweep: Sweep) -> Html:
    def line(run: Row) -> Html:
        name, page, mean = Path(run["run"]).name, f"{run['run']}/{REPORT}", run.get("finetuned") or run.get("decoded")
        linked = sweep.linked and (sweep.path / page).is_file()
        remark = f"{run['status']}: {run['cause']}" if run["cause"] else run.get("verdict") or run["status"]
        cells = [tag("td", number(float(mean)) if mean else "–")] * played
        cells.append(tag("td.warning" if run["cause"] else "td", remark))
        return row(tag("a", name, href=f"./{quote(page)}") if linked else name, cells)

    played = bool(sweep.by_environment)
    return table(["run", *["return"] * played, "state"], map(line, sweep.runs), "words")


def _ranking(first: Setting, second: Setting) -> str:
    best, following = first.agent, second.agent
    why = "their intervals overlap" if best.interval and following.interval else "one seed is too few to tell"
    return (
        f"highest mean return is {number(best.mean)}, from {first.name}, before {number(following.mean)} from "
        f"{second.name}{'' if best.exceeds(following) else f', but {why}'}."
    )
