"""`latent-actions export`"""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro

from latent_actions.errors import InputError
from latent_actions.scripts.shell import execute


@dataclass(frozen=True, kw_only=True)
class Command:
    """Write an agent as an ONNX file, with its preprocessing, which runs without this package."""

    source: Annotated[tyro.conf.Positional[Path], tyro.conf.arg(metavar="RUN")]
    """A run folder, a saved model, or a checkpoint of an agent that started from one."""
    out: Path
    """The .onnx file to write."""
    batch_size: int = 1
    """How many observations the graph takes at once."""
    image_shape: tuple[int, int, int] | None = None
    """For an agent that learned from videos: the height, width and channels of the frames that it will be given.
    By default those of the run's environment, or else of the videos."""
    sample: bool = False
    """Let the graph draw its actions. By default it acts as the agent is evaluated."""
    greedy: bool = False
    """Let it take the most likely actions."""
    seed: int = 0
    """Accepted by every command; exporting involves no chance."""
    force: bool = False
    """Replace --out if it exists."""

    def run(self) -> None:
        from latent_actions.agents import export_onnx
        from latent_actions.agents.exporting.graph import described
        from latent_actions.scripts.outputs import refuse_inputs

        if self.out.suffix.lower() != ".onnx" or self.out.is_dir():
            raise InputError(f"{self.out} would be an ONNX file; give a file name that ends in .onnx.")
        if self.sample and self.greedy:
            raise InputError("Both --sample and --greedy were given; choose one way to act.")
        refuse_inputs([self.out], [self.source])
        if self.out.exists() and not self.force:
            raise InputError(f"{self.out} exists; choose another --out, or add --force to replace it.")
        greedy = self.greedy if self.sample or self.greedy else None
        export_onnx(
            self.source, self.out, batch_size=self.batch_size, image_shape=self.image_shape, deterministic=greedy
        )
        print(f"The agent is {self.out}.\n{described(self.out)}")


if __name__ == "__main__":
    sys.exit(execute(Command))
