"""The tables of `benchmarks.outside`. A job that has not been run leaves a dash."""

from collections.abc import Callable, Iterator
from statistics import mean, median
from typing import Any

from benchmarks.harness import Row, table
from benchmarks.outside_tasks import TASKS
from latent_actions.identifiability.checks import Measurements
from latent_actions.identifiability.diagnosis import Diagnosis
from latent_actions.identifiability.fit import Fit

NOISY, SOUND = 0.3, 0.8
Rows = dict[str, Row]


def report(rows: Rows) -> str:
    return "\n\n".join(part(rows) for part in (_reading, _returns, _landers, _costs, _summary, _verdicts))


def _cell(value: Callable[[], Any], form: str = ".2f") -> str:
    try:
        return format(value(), form)
    except KeyError:
        return "–"


def _by_task(columns: dict[str, Callable[[str], Any]], forms: dict[str, str] | None = None) -> str:
    lines = (
        [name + "†" * task.held_back]
        + [_cell(lambda: value(name), (forms or {}).get(title, ".2f")) for title, value in columns.items()]  # noqa: B023
        for name, task in TASKS.items()
    )
    return table(["", *columns], (line for line in lines if set(line[1:]) != {"–"}))


def _over_tasks(value: Callable[[str], float]) -> list[float]:
    return [float(cell) for name in TASKS if (cell := _cell(lambda: value(name), ".6f")) != "–"]  # noqa: B023


def _of_the_way(rows: Rows, task: str, accuracy: float) -> float:
    """From the commonest action to the plain IDM on all labels."""
    plain = rows[f"{task}/noisy/plain"]
    return (accuracy - plain["commonest"]) / (plain["all"] - plain["commonest"])


def _normalised(rows: Rows, task: str, job: str) -> float:
    ends = rows[f"{task}/bounds"]
    return (rows[f"{task}/{job}"]["return"] - ends["random"]) / (ends["demonstrator"] - ends["random"])


def _reading(rows: Rows) -> str:
    def of(job: str, key: str) -> Callable[[str], float]:
        return lambda task: rows[f"{task}/noisy/{job}"][key]

    columns = {
        "commonest action": of("plain", "commonest"),
        "our codes, no labels": of("codes", "accuracy"),
        "ours, 32 labels": of("few", "accuracy"),
        "plain IDM, 256 labels": of("plain", "256"),
        "ours, 256 labels": of("ours", "accuracy"),
        "plain IDM, all labels": of("plain", "all"),
    }
    return _by_task(columns)


def _returns(rows: Rows) -> str:
    def of(job: str) -> Callable[[str], float]:
        return lambda task: _normalised(rows, task, job)

    columns = {
        "random": lambda task: rows[f"{task}/bounds"]["random"],
        "demonstrator": lambda task: rows[f"{task}/bounds"]["demonstrator"],
        "noisy: ours, 256 labels": of("noisy/ours"),
        "noisy: cloning, all labels": of("noisy/cloning"),
        "deterministic: ours, no labels": of("deterministic/own"),
        "deterministic: cloning, all labels": of("deterministic/cloning"),
    }
    return _by_task(columns, {"random": ".4g", "demonstrator": ".4g"})


def _landers(rows: Rows) -> str:
    lines = (
        [f"{noise}, {title}"]
        + [_cell(lambda: rows[f"LunarLander{seed}/{noise}/{job}"]["return"], ".0f") for seed in ("", " 1", " 2")]  # noqa: B023
        for noise in ("noisy", "deterministic")
        for job, title in (("ours", "256 labels"), ("own", "no labels"))
    )
    return table(["LunarLander's return", "recording 1", "recording 2", "recording 3"], lines)


def _costs(rows: Rows) -> str:
    def of(job: str, key: str) -> Callable[[str], float]:
        return lambda task: rows[f"{task}/{job}"][key]

    columns = {
        "stage 1": of("noisy/codes", "model"),
        "policy": lambda task: "{network}, {history}".format(**rows[f"{task}/noisy/ours"]),
        "256 labels: seconds": of("noisy/ours", "cpu seconds"),
        "GB": of("noisy/ours", "gigabytes"),
        "no labels: seconds": of("deterministic/own", "cpu seconds"),
        "own steps": of("deterministic/own", "steps"),
        "return": of("deterministic/own", "return"),
    }
    return _by_task(columns, dict(zip(columns, ("", "", ".0f", ".1f", ".0f", ",", ".4g"), strict=True)))


def _summary(rows: Rows) -> str:
    def ours(task: str, job: str = "ours") -> float:
        return rows[f"{task}/noisy/{job}"]["accuracy"]

    def plain(task: str, key: str = "256") -> float:
        return rows[f"{task}/noisy/plain"][key]

    def count(values: list[float], least: float) -> str:
        return f"{sum(value >= least for value in values)} of {len(values)}"

    def returns(noise: str, job: str) -> str:
        scaled = _over_tasks(lambda task: _normalised(rows, task, f"{noise}/{job}"))
        margins = _over_tasks(
            lambda task: _normalised(rows, task, f"{noise}/{job}") - 0.9 * _normalised(rows, task, f"{noise}/cloning")
        )
        return f"{count(margins, 0)}; {median(scaled):.2f}"

    gains = _over_tasks(lambda task: ours(task) - plain(task))
    room = _over_tasks(lambda task: plain(task, "all") - ours(task))
    few = _over_tasks(lambda task: ours(task, "few") - plain(task))
    codes = _over_tasks(lambda task: _of_the_way(rows, task, ours(task, "codes")))
    lines = [
        ("256 labels: accuracy less the plain IDM's, at worst", "-0.02", f"{min(gains):+.3f}"),
        (
            "256 labels: the mean gain, as a share of all labels' gain",
            "0.5",
            f"{sum(gains) / (sum(gains) + sum(room)):.2f}",
        ),
        ("32 labels: mean accuracy less the plain IDM's with 256", "-0.03", f"{mean(few):+.3f}"),
        ("No labels: codes 0.8 of the way from the commonest action to all labels", "two thirds", count(codes, SOUND)),
        ("256 labels: 0.9 of cloning's return; median return", "all; 0.8", returns("noisy", "ours")),
        ("Deterministic, no labels: the same", "all; 0.8", returns("deterministic", "own")),
    ]
    return table(["", "aim", "measured"], lines)


def _judged(rows: Rows, kind: str) -> Iterator[tuple[bool, bool, bool | None]]:
    """Whether each run is sound, whether it got a warning, and whether its interval holds its accuracy."""
    for task in TASKS:
        try:
            if kind == "no labels":
                row = rows[f"{task}/noisy/codes"]
                doubted = bool(Diagnosis(Measurements(**row["checks"])).warnings)
                yield _of_the_way(rows, task, row["accuracy"]) >= SOUND, doubted, None
                continue
            if kind == "own steps":
                row, cloned = rows[f"{task}/deterministic/own"], _normalised(rows, task, "deterministic/cloning")
                sound = _normalised(rows, task, "deterministic/own") >= SOUND * cloned
            else:
                row = rows[f"{task}/noisy/{'few' if kind == '32 labels' else 'ours'}"]
                sound = _of_the_way(rows, task, row["accuracy"]) >= SOUND
        except KeyError:
            continue
        fit = Fit.from_json(row["fit"])
        yield sound, fit.warning is not None, fit.interval[0] <= row["accuracy"] <= fit.interval[1] + 1e-4


def _verdicts(rows: Rows) -> str:
    def share(values: list[bool]) -> str:
        return f"{sum(values)} of {len(values)}" if values else "–"

    def line(kind: str) -> list[str]:
        runs = list(_judged(rows, kind))
        warned = [share([warning for sound, warning, _ in runs if sound is which]) for which in (True, False)]
        return [kind, share([held for *_, held in runs if held is not None]), *warned]

    kinds = ("256 labels", "32 labels", "own steps", "no labels")
    return table(["", "interval holds the accuracy", "sound runs warned", "broken runs warned"], map(line, kinds))
