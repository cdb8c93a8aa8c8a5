"""`latent-actions train`"""

import sys
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from latent_actions.agents.runs.settings import RunSettings
from latent_actions.runtime.ranks import rank
from latent_actions.scripts.shell import execute


@dataclass(frozen=True, kw_only=True)
class Command(RunSettings):
    """Turn recordings into a Stable-Baselines3 agent. The same command again resumes; a later stage extends."""

    out: Path
    """The run folder."""
    device: str = "auto"
    """auto uses a CUDA GPU where there is one."""
    mixed_precision: bool = False
    """Train wide convolutions in bfloat16."""
    force: bool = False
    """Redo the stages in --out that were made from other settings or data."""

    def run(self) -> None:
        from latent_actions.agents.pipeline import train
        from latent_actions.agents.runs.folder import EXPORT, REPORT

        settings = RunSettings(**{field.name: getattr(self, field.name) for field in fields(RunSettings)})
        run = train(
            settings,
            self.out,
            device=self.device,
            force=self.force,
            progress=True,
            mixed_precision=self.mixed_precision,
        )
        if rank():
            return
        if verdict := run.metrics.get("actions", {}).get("verdict"):
            print(f"{verdict} See `latent-actions diagnose {self.out}`.")
        if "returns" in run.metrics:
            _print_returns(run.metrics, self.env)
        print(f"Finished stages in {self.out}: {', '.join(run.stages)}.")
        if (self.out / EXPORT).exists():
            print(f"The agent is {self.out / EXPORT}.")
        elif self.env is None and "decoder" not in run.stages and self.until in ("decoder", "finetune"):
            print("To decode the codes to actions, run this again with --env, --labels or --labelled.")
        if (self.out / REPORT).is_file():
            print(f"The report is {self.out / REPORT}.")


def _print_returns(metrics: dict[str, Any], env: str | None) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    from latent_actions.agents.reports.markup import counted
    from latent_actions.agents.runs.results import caveats, results_of

    results = results_of(metrics)
    rows = []
    for name, result in results.items():
        figures = {
            "return": result.mean,
            "95% ±": result.interval[1] - result.mean if result.interval else None,
            "normalised": result.scaled,
            "score": result.score,
        }
        row = {"": name} | {heading: f"{value:.2f}" for heading, value in figures.items() if value is not None}
        rows.append(
            row | ({"labels": f"{result.labels:,}", "own steps": f"{result.steps:,}"} if result.is_agent else {})
        )
    # A table's own title would wrap at the table's width.
    print(f"\n{env}, {counted(results['random'].stored['episodes'], 'unseen episode')}")
    table = Table(box=box.SIMPLE_HEAD)
    for heading in rows[-1]:  # An agent's row has every column.
        table.add_column(heading, justify="right" if heading else "left")
    for row in rows:
        table.add_row(*row.values())
    Console().print(table)
    for caveat in caveats(results):
        print(caveat)


if __name__ == "__main__":
    sys.exit(execute(Command))
