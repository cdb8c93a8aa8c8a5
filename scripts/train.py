"""`latent-actions train`"""

import sys
from dataclasses import dataclass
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
        from latent_actions.agents import train
        from latent_actions.agents.reports.summary import print_summary

        run = train(**self.flat(), progress=True)
        if not rank():
            print_summary(run)


if __name__ == "__main__":
    sys.exit(execute(Command))
