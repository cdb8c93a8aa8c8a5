"""`latent-actions train`"""

import sys
from dataclasses import dataclass, fields
from pathlib import Path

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
        from latent_actions.agents.pipeline import train_run
        from latent_actions.agents.reports.summary import print_summary

        settings = RunSettings(**{field.name: getattr(self, field.name) for field in fields(RunSettings)})
        run = train_run(
            settings,
            self.out,
            device=self.device,
            force=self.force,
            progress=True,
            mixed_precision=self.mixed_precision,
        )
        if not rank():
            print_summary(run)


if __name__ == "__main__":
    sys.exit(execute(Command))
