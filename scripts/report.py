"""`latent-actions report`"""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro

from latent_actions.scripts.shell import execute


@dataclass(frozen=True, kw_only=True)
class Command:
    """Write one self-contained HTML page about a run, or about several side by side."""

    source: Annotated[tyro.conf.Positional[tuple[Path, ...]], tyro.conf.arg(metavar="RUN")]
    """A run folder, an encoder, a saved model, or one sweep's folder."""
    out: Path | None = None
    """The .html file to write. By default RUN/report.html or, for several, comparison.html."""
    data: Path | None = None
    """The recordings to show the codes on. By default each folder's own."""
    seed: int = 0
    """Picks the examples and the episode that are shown."""
    force: bool = False
    """Replace --out even if it is not a report."""

    def run(self) -> None:
        from latent_actions.agents import report
        from latent_actions.scripts.outputs import refuse_inputs

        refuse_inputs(filter(None, [self.out]), [*self.source, self.data])
        out = report(*self.source, out=self.out, data=self.data, seed=self.seed, force=self.force)
        print(f"The report is {out}.")


if __name__ == "__main__":
    sys.exit(execute(Command))
