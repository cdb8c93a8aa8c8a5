"""The scoreboard's tables of people's demonstrations, of mixed quality, and of a model that is used again."""

from benchmarks.harness import succeeded
from benchmarks.manual import table
from benchmarks.scoreboard.cells import formatted
from benchmarks.scoreboard.entries import LABELS, OURS, PEOPLE, REUSED, SECOND_TASKS, TUNED, Entry
from benchmarks.scoreboard.finetuning import Cells
from benchmarks.tasks import MIXED


def people(cells: Cells) -> str:
    def line(task: str, method: str) -> list[object]:
        cell = cells[Entry(task, method, 0)]
        seeds = ", ".join(formatted(row["return"]) if succeeded(row) else "failed" for row in cell.rows)
        figures = [cell.raw_return(), seeds, cell.figure("success rate"), cell.figure("cpu seconds", ".0f")]
        return [task, "yes" if method == TUNED else "no", *figures]

    return table(
        ["task", "fine-tuned", "best coverage", "by seed", "success rate", "seconds"], (line(*row) for row in PEOPLE)
    )


def mixed(cells: Cells) -> str:
    def line(task: str) -> list[object]:
        both, good = (cells[Entry(f"{task}-{part}", OURS, LABELS)] for part in ("mixed", "good"))
        counts = (f"{cell.figure('counted', '.0f')} of {cell.figure('episodes', '.0f')}" for cell in (both, good))
        return [task, both.normalised_return(), both.seeds(), next(counts), good.normalised_return(), next(counts)]

    return table(["task", "both halves", "by seed", "counted", "the good half alone", "counted"], map(line, MIXED))


def reused(cells: Cells) -> str:
    def line(task: str) -> list[object]:
        kept, whole = cells[Entry(task, REUSED, 0)], cells[Entry(task, OURS, LABELS)]
        seconds = (cell.figure("cpu seconds", ".0f") for cell in (kept, whole))
        return [task, kept.normalised_return(), kept.seeds(), next(seconds), whole.normalised_return(), next(seconds)]

    return table(["task", "`--from`", "by seed", "seconds", "a whole run", "seconds"], map(line, SECOND_TASKS))
