"""`latent-actions convert`"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

import tyro

from latent_actions.data.options import ReadOptions
from latent_actions.errors import InputError
from latent_actions.scripts.shell import execute


@dataclass(frozen=True, kw_only=True)
class Command:
    """Read recordings once and store them as a dataset, which then opens at once."""

    source: Annotated[tyro.conf.Positional[Path], tyro.conf.arg(metavar="SOURCE")]
    """Videos, image folders, .npz, .npy or HDF5 files, LAPO chunks, a Minari dataset, or a dataset of ours."""
    out: Path
    """The dataset folder to write."""
    labelled: Path | None = None
    """A CSV file of episode or file, step and action, which gives the actions."""
    format: Literal["native", "minari"] = "native"
    """What to write."""
    seed: int = 0
    """Accepted by every command; converting involves no chance."""
    force: bool = False
    """Replace a dataset that --out already holds, unless it is the source."""
    reading: ReadOptions = field(default_factory=ReadOptions)

    def run(self) -> None:
        from latent_actions.data import minari_export, store
        from latent_actions.data.episode import Episode
        from latent_actions.data.readers import read
        from latent_actions.data.trajectories import WRITERS

        self._spare_inputs()
        if not self.force and ((self.out / store.MANIFEST).exists() or minari_export.data_folder(self.out)):
            raise InputError(f"{self.out} holds a dataset; choose another --out, or add --force to replace it.")
        stream, new = read(self.source, self.reading, self.labelled), not self.out.exists()
        sizes: list[tuple[int, int, tuple[int, ...]]] = []

        def counted() -> Iterator[Episode]:
            for episode in stream.episodes:
                sizes.append((len(episode), int(episode.labelled.sum()), episode.observations.shape[1:]))
                yield episode

        try:
            WRITERS[self.format](self.out, counted(), stream.action_space, stream.capture)
        finally:
            if new and self.out.is_dir() and not any(self.out.iterdir()):
                self.out.rmdir()
        transitions, labels, shapes = zip(*sizes, strict=True)
        print(
            f"{sum(transitions):,} transitions in {len(sizes):,} episodes, observations {shapes[0]}, "
            f"{sum(labels):,} labelled → {self.out}"
        )

    def _spare_inputs(self) -> None:
        from latent_actions.data import minari_export, store
        from latent_actions.data.readers.folders import listing
        from latent_actions.scripts.outputs import refuse_inputs
        from latent_actions.storage.files import own_files

        replaced = [*own_files(self.out), self.out / "data" / minari_export.ARRAYS]
        refuse_inputs([self.out, *replaced], [self.source, self.labelled])
        if self.source.is_dir() and self.out.is_dir():
            # A dataset's subfolders are not read, so one of them can take the result.
            dataset = self.source if store.is_dataset(self.source) else minari_export.data_folder(self.source)
            refuse_inputs(replaced, dataset.iterdir() if dataset else listing(self.source, self.reading.pattern))


if __name__ == "__main__":
    sys.exit(execute(Command))
