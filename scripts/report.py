"""`latent-actions report`"""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro

from latent_actions.errors import InputError, require_at_least
from latent_actions.scripts.shell import execute


@dataclass(frozen=True, kw_only=True)
class Command:
    """Write one self-contained HTML page about a run, or about several side by side."""

    source: Annotated[tyro.conf.Positional[tuple[Path, ...]], tyro.conf.arg(metavar="RUN")]
    """A run folder, an encoder or a saved model."""
    out: Path | None = None
    """The .html file to write. By default RUN/report.html or, for several, comparison.html."""
    data: Path | None = None
    """The recordings to show the codes on. By default each folder's own."""
    seed: int = 0
    """Picks the examples and the episode that are shown."""
    force: bool = False
    """Replace --out even if it is not a report."""

    def run(self) -> None:
        require_at_least(0, seed=self.seed)
        if not self.source:
            raise InputError("There is nothing to report on; give a run folder.")
        if len({path.resolve() for path in self.source}) < len(self.source):
            raise InputError("A run was given twice; give each once.")
        if self.out and (self.out.suffix.lower() not in (".html", ".htm") or self.out.is_dir()):
            raise InputError(f"The report {self.out} would be an HTML file; give a file name that ends in .html.")
        if self.data and not self.data.exists():
            raise InputError(f"There are no recordings at {self.data}; check the path.")

        from latent_actions.agents.reports.page import write_report
        from latent_actions.agents.reports.subject import Subject
        from latent_actions.agents.runs.folder import REPORT

        out = self.out or (self.source[0] / REPORT if len(self.source) == 1 else Path("comparison.html"))
        write_report([Subject.open(path, self.seed, self.data) for path in self.source], out, force=self.force)
        print(f"The report is {out}.")


if __name__ == "__main__":
    sys.exit(execute(Command))
