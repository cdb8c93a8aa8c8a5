"""`latent-actions convert`"""

import sys
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

import tyro

from latent_actions.data.options import ReadOptions
from latent_actions.errors import InputError
from latent_actions.scripts.shell import execute


@dataclass(frozen=True, kw_only=True)
class Command:
    """Read recordings once and store them as a dataset, which then opens at once."""

    source: Annotated[tyro.conf.Positional[Path], tyro.conf.arg(metavar="SOURCE")]
    """Videos, image folders, arrays, tables, Zarr stores, or a dataset of Minari's, LeRobot's, imitation's or ours."""
    out: Path
    """The dataset folder to write."""
    labelled: Path | None = None
    """A CSV file of episode or file, step and action, which gives the actions."""
    env: str | None = None
    """An environment that says what the actions are, and that the recordings are checked against."""
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    """Its settings, as JSON."""
    format: Literal["native", "minari"] = "native"
    """What to write."""
    seed: int = 0
    """Accepted by every command; converting involves no chance."""
    force: bool = False
    """Replace a dataset that --out already holds, unless it is the source."""
    reading: ReadOptions = field(default_factory=ReadOptions)

    def run(self) -> None:
        from latent_actions.data import minari_export, store
        from latent_actions.data.readers import read
        from latent_actions.data.trajectories import WRITERS

        self._spare_inputs()
        if not self.force and ((self.out / store.MANIFEST).exists() or minari_export.data_folder(self.out)):
            raise InputError(f"{self.out} holds a dataset; choose another --out, or add --force to replace it.")
        stream = read(self.source, self.reading, self.labelled, **self._spaces())
        episodes, new = self._compared(stream) if self.env else stream.episodes, not self.out.exists()
        try:
            WRITERS[self.format](self.out, episodes, stream.action_space, stream.capture)
        finally:
            if new and self.out.is_dir() and not any(self.out.iterdir()):
                self.out.rmdir()
        assert stream.survey is not None
        print(f"{stream.survey.headline()} → {self.out}\n{stream.survey.account()}")

    def _spaces(self) -> dict[str, Any]:
        from latent_actions.envs.factory import make_env

        if self.env is None:
            return {}
        with closing(make_env(self.env, self.env_kwargs)) as env:
            return {"action_space": env.action_space, "observation_space": env.observation_space}

    def _compared(self, stream: Any) -> Iterator[Any]:
        """The same episodes. An environment that does not fit is refused at the first."""
        from latent_actions.agents.runs.checking import compare, env_as_recorded
        from latent_actions.data import Trajectories

        first = next(stream.episodes)
        preprocessing = Trajectories([first], capture=stream.capture).preprocessing
        with env_as_recorded(preprocessing, str(self.env), self.env_kwargs) as env:
            yield first
            yield from stream.episodes
            if not self.reading.any_values:
                compare(stream.survey, env, self.source)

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
