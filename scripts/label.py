"""`latent-actions label`"""

import sys
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated

import tyro

from latent_actions.data.options import ReadOptions
from latent_actions.errors import InputError
from latent_actions.scripts.shell import execute


@dataclass(frozen=True, kw_only=True)
class Command:
    """Write a CSV file of episode or file, step, action and code. The action is empty until there is a decoder.

    An action of several numbers takes the columns action_0, action_1 and so on.
    """

    source: Annotated[tyro.conf.Positional[Path], tyro.conf.arg(metavar="RUN")]
    """A run folder or a saved model."""
    data: Annotated[tyro.conf.Positional[Path], tyro.conf.arg(metavar="DATA")]
    """The recordings to label. They are cropped, resized and skipped as the run's own were."""
    out: Path
    """The CSV file to write."""
    seed: int = 0
    """Accepted by every command; labelling involves no chance."""
    device: str = "auto"
    """auto uses a CUDA GPU where there is one."""
    force: bool = False
    """Replace --out if it exists, unless it is an input."""
    reading: ReadOptions = field(default_factory=ReadOptions)

    def run(self) -> None:
        from latent_actions import LAPO
        from latent_actions.agents.runs.encoded import read_for
        from latent_actions.data.label_files import HEADING, write_labels
        from latent_actions.scripts.outputs import is_foreign

        foreign = is_foreign(self.out, [self.source, self.data], HEADING)
        if self.out.exists() and not self.force:
            found = "exists, and is not a file of labels" if foreign else "exists"
            raise InputError(f"{self.out} {found}; choose another --out, or add --force to replace it.")
        model = LAPO.load(self.source, device=self.device)
        data = read_for(self.source, model, self.data, **asdict(self.reading))
        codes, actions = (model.label(data), None) if model.action_space is None else model.codes_and_actions(data)
        write_labels(self.out, data, codes, actions)
        print(f"{len(data):,} transitions → {self.out}")


if __name__ == "__main__":
    sys.exit(execute(Command))
