"""`latent-actions train`"""

import sys
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from latent_actions.agents.runs.settings import RunSettings
from latent_actions.ranks import rank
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
        from latent_actions.agents.runs.folder import REPORT
        from latent_actions.agents.runs.pipeline import train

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
        if (self.out / "agent.zip").exists():
            print(f"The agent is {self.out / 'agent.zip'}.")
        elif self.env is None and "decoder" not in run.stages and self.until in ("decoder", "finetune"):
            print("To decode the codes to actions, run this again with --env, --labels or --labelled.")
        if (self.out / REPORT).is_file():
            print(f"The report is {self.out / REPORT}.")


def _print_returns(metrics: dict[str, Any], env: str | None) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    from latent_actions.agents.returns import normalised

    returns = metrics["returns"]
    means = {name: result["mean"] for name, result in returns.items()}
    scaled = means.get("demonstrator", means["random"]) > means["random"]
    scored = returns["random"].get("score") is not None
    table = Table(box=box.SIMPLE_HEAD, title=f"{env}, {returns['random']['episodes']} unseen episodes")
    table.add_column("")
    for heading in ("return", "95% ±", *["normalised"] * scaled, *["score"] * scored, "labels", "own steps"):
        table.add_column(heading, justify="right")
    for name, result in returns.items():
        cells = [f"{means[name]:.2f}", f"{result['interval'][1] - means[name]:.2f}"]
        if scaled:
            cells.append(f"{normalised(means[name], means['random'], means['demonstrator']):.2f}")
        if scored:
            cells.append(f"{result['score']:.2f}")
        if stage := {"decoded": "decoder", "fine-tuned": "finetune"}.get(name):
            cells += [f"{metrics['decoder']['labels']:,}", f"{metrics[stage]['environment_steps']:,}"]
        table.add_row(name, *cells)
    Console().print(table)


if __name__ == "__main__":
    sys.exit(execute(Command))
