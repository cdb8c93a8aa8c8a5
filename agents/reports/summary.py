"""What `train` prints when it ends, and a sweep's job leaves in its log."""

from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from latent_actions.agents.reports.hints import command_line
from latent_actions.agents.reports.markup import counted
from latent_actions.agents.runs.behaviour import behaviour_lines
from latent_actions.agents.runs.folder import EXPORT, REPORT, RunFolder
from latent_actions.agents.runs.results import caveats, diagnosis_of, recordings_lines, results_of
from latent_actions.agents.sb3.algorithms import ALGORITHMS
from latent_actions.identifiability.diagnosis import labelled


def print_summary(run: RunFolder) -> None:
    out, env = run.path, run.settings["env"]
    if (diagnosis := diagnosis_of(run.metrics)) and diagnosis.fit:
        print(f"\n{diagnosis.verdict}")
    elif verdict := run.metrics.get("actions", {}).get("verdict"):
        print(f"{verdict} See `{command_line('diagnose', out)}`.")
    for label, text in recordings_lines(run).items():
        print(labelled(label, text))
    if "returns" in run.metrics:
        _print_returns(run.metrics, env)
    print(f"Finished stages in {out}: {', '.join(run.stages)}.")
    if (out / EXPORT).exists():
        print(f"The agent is {out / EXPORT}, which opens with {ALGORITHMS[run.algorithm].title}.load.")
    elif env is None and "decoder" not in run.stages and run.settings["until"] in ("decoder", "finetune"):
        print("To decode the codes to actions, run this again with --env, --labels, --labelled or --code-names.")
    if (out / REPORT).is_file():
        print(f"The report is {out / REPORT}.")


def _print_returns(metrics: dict[str, Any], env: str | None) -> None:
    results = results_of(metrics)
    rows = []
    for name, result in results.items():
        figures = {
            "return": result.mean,
            "95% ±": result.interval[1] - result.mean if result.interval else None,
            "normalised": result.scaled,
            "score": result.score,
            "success": result.success_rate,
        }
        row = {"": "recordings" if result.stored.get("recorded") else name} | {
            heading: f"{value:.2f}" for heading, value in figures.items() if value is not None
        }
        rows.append(
            row | ({"labels": f"{result.labels:,}", "own steps": f"{result.steps:,}"} if result.is_agent else {})
        )
    # A table's own title would wrap at the table's width.
    print(f"\n{env}, {counted(results['random'].stored['episodes'], 'unseen episode')}")
    table = Table(box=box.SIMPLE_HEAD)
    for heading in rows[-1]:  # An agent's row has every column.
        table.add_column(heading, justify="right" if heading else "left")
    for row in rows:
        table.add_row(*(row.get(heading, "") for heading in rows[-1]))
    Console().print(table)
    for caveat in caveats(results):
        print(caveat)
    for label, text in behaviour_lines(metrics).items():
        print(labelled(label, text))
