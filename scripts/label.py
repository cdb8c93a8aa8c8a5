"""`latent-actions label`"""

import sys
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated

import tyro

from latent_actions.data.options import ReadOptions
from latent_actions.errors import InputError, require_at_least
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
    suggest: int | None = None
    """List only this many transitions, those most worth labelling, with the action left for you to fill in.
    Their clips are in an .html page of the same name. `train --labelled` reads the file back."""
    seed: int = 0
    """Accepted by every command; the result is fixed by the run's own seed."""
    device: str = "auto"
    """auto uses a CUDA GPU where there is one."""
    force: bool = False
    """Replace --out if it exists, unless it is an input."""
    reading: ReadOptions = field(default_factory=ReadOptions)

    def run(self) -> None:
        from latent_actions.agents.reports.suggestions import write_suggestions
        from latent_actions.agents.runs.encoded import recorded_and_seen
        from latent_actions.data.label_files import HEADING, write_blanks, write_labels
        from latent_actions.lapo.model import LAPO, learned_by
        from latent_actions.scripts.outputs import is_foreign

        require_at_least(1, suggest=self.suggest)
        foreign = is_foreign(self.out, [self.source, self.data], HEADING)
        if self.out.exists() and not self.force:
            found = "exists, and is not a file of labels" if foreign else "exists"
            raise InputError(f"{self.out} {found}; choose another --out, or add --force to replace it.")
        page = self._page() if self.suggest else None
        model = LAPO.load(self.source, device=self.device)
        data, seen = recorded_and_seen(self.source, model, self.data, **asdict(self.reading))
        if self.suggest and page:
            rows = model.suggest(seen, self.suggest)
            write_suggestions(page, self.out.name, data, rows)
            write_blanks(self.out, data, rows, model.action_space or data.action_space)
            print(f"Watch the clips in {page}, put their actions in {self.out}, and give that to `train --labelled`.")
            return
        actions = None if model.action_space is None else learned_by(model).stored_actions(seen)
        write_labels(self.out, data, model.label(seen), actions, model.action_space)
        print(f"{len(data):,} transitions → {self.out}")

    def _page(self) -> Path:
        from latent_actions.scripts.outputs import is_foreign

        if self.out.suffix.lower() != ".csv":
            raise InputError(f"{self.out} would be a CSV file for `train --labelled`; give a name that ends in .csv.")
        page = self.out.with_suffix(".html")
        is_foreign(page, [self.source, self.data], b"<!doctype html>")
        if page.exists() and not self.force:
            raise InputError(f"{page}, where the clips go, exists; choose another --out, or add --force to replace it.")
        return page


if __name__ == "__main__":
    sys.exit(execute(Command))
