"""The tables of `benchmarks.outside`. A job that has not been run leaves a dash."""

from collections.abc import Callable, Iterator
from statistics import mean, median
from typing import Any

from benchmarks.harness import Row, pooled, table
from benchmarks.outside_tasks import TASKS
from latent_actions.identifiability.checks import Measurements
from latent_actions.identifiability.diagnosis import Diagnosis
from latent_actions.identifiability.fit import Fit

NOISY, SOUND = 0.3, 0.8
JUDGED = {
    "256 labels": "noisy/ours",
    "32 labels": "noisy/few",
    "own steps, without images": "deterministic/own",
    "no labels": "noisy/codes",
}
Rows = dict[str, Row]


def report(rows: Rows) -> str:
    """Own steps on images take too long to be rerun with the rest, so they have their own table and are in no total."""
    slow = {key for key, row in rows.items() if "/deterministic/" in key and row["network"] != "mlp"}
    rest = {key: row for key, row in rows.items() if key not in slow}
    on_images = {key: row for key, row in rows.items() if key in slow or key.endswith("/bounds")}
    parts = (_reading, _returns, _own_steps, _landers, _costs, _summary, _verdicts)
    return "\n\n".join([*(part(rest) for part in parts), _own_steps(on_images)])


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


def _pooled(rows: Rows, job: str, figure: str) -> str:
    return pooled((rows[key] for task in TASKS if (key := f"{task}/{job}") in rows), figure)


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
        "ours, 256 labels": of("noisy/ours"),
        "cloning, all labels": of("noisy/cloning"),
    }
    return _by_task(columns, {"random": ".4g", "demonstrator": ".4g"})


def _own_steps(rows: Rows) -> str:
    def of(key: str) -> Callable[[str], float]:
        return lambda task: rows[f"{task}/deterministic/own"][key]

    columns = {
        "ours, no labels": lambda task: _normalised(rows, task, "deterministic/own"),
        "cloning, all labels": lambda task: _normalised(rows, task, "deterministic/cloning"),
        "our return": of("return"),
        "own steps": of("steps"),
        "seconds": of("cpu seconds"),
    }
    return _by_task(columns, {"our return": ".4g", "own steps": ",", "seconds": ".0f"})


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
        "seconds": of("noisy/ours", "cpu seconds"),
        "GB": of("noisy/ours", "gigabytes"),
    }
    return _by_task(columns, dict(zip(columns, ("", "", ".0f", ".1f"), strict=True)))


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
        return _pooled(rows, f"{noise}/{job}", f"{count(margins, 0)}; {median(scaled):.2f}")

    gains = _over_tasks(lambda task: ours(task) - plain(task))
    room = _over_tasks(lambda task: plain(task, "all") - ours(task))
    few = _over_tasks(lambda task: ours(task, "few") - plain(task))
    codes = _over_tasks(lambda task: _of_the_way(rows, task, ours(task, "codes")))
    worst = _pooled(rows, "noisy/ours", f"{min(gains):+.3f}")
    share = _pooled(rows, "noisy/ours", f"{sum(gains) / (sum(gains) + sum(room)):.2f}")
    with_few, found = _pooled(rows, "noisy/few", f"{mean(few):+.3f}"), _pooled(rows, "noisy/codes", count(codes, SOUND))
    lines = [
        ("256 labels: accuracy less the plain IDM's, at worst", "-0.02", worst),
        ("256 labels: the mean gain, as a share of all labels' gain", "0.5", share),
        ("32 labels: mean accuracy less the plain IDM's with 256", "-0.03", with_few),
        ("No labels: codes 0.8 of the way from the commonest action to all labels", "two thirds", found),
        ("256 labels: 0.9 of cloning's return; median return", "all; 0.8", returns("noisy", "ours")),
        ("Own steps, without images: the same", "all; 0.8", returns("deterministic", "own")),
    ]
    return table(["", "aim", "measured"], lines)


def _judged(rows: Rows, kind: str) -> Iterator[tuple[bool, bool, bool | None]]:
    """Whether each run is sound, whether it got a warning, and whether its interval holds its accuracy."""
    for task in TASKS:
        try:
            row = rows[f"{task}/{JUDGED[kind]}"]
            if kind == "no labels":
                doubted = bool(Diagnosis(Measurements(**row["checks"])).warnings)
                yield _of_the_way(rows, task, row["accuracy"]) >= SOUND, doubted, None
                continue
            if kind.startswith("own steps"):
                cloned = _normalised(rows, task, "deterministic/cloning")
                sound = _normalised(rows, task, "deterministic/own") >= SOUND * cloned
            else:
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
        held = share([held for *_, held in runs if held is not None])
        return [kind, *(_pooled(rows, JUDGED[kind], cell) for cell in (held, *warned))]

    return table(["", "interval holds the accuracy", "sound runs warned", "broken runs warned"], map(line, JUDGED))
