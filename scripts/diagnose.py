"""`latent-actions diagnose`"""

import json
import sys
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import tyro

from latent_actions.data.options import ReadOptions
from latent_actions.errors import InputError
from latent_actions.lapo.settings import Settings
from latent_actions.scripts.shell import execute

if TYPE_CHECKING:
    from latent_actions.identifiability.diagnosis import Diagnosis


@dataclass(frozen=True, kw_only=True)
class Command:
    """Say whether latent actions can be trusted. Known actions in the data add the scores."""

    source: Annotated[tyro.conf.Positional[Path], tyro.conf.arg(metavar="DATA_OR_RUN")]
    """A run folder, a saved model, or recordings, on which stage 1 is then learned."""
    data: Path | None = None
    """The recordings to check a run or model on. By default the run's own."""
    seed: int = 0
    """For learning from recordings. A run keeps its own, and so its held-out split."""
    device: str = "auto"
    """auto uses a CUDA GPU where there is one."""
    json: bool = False
    """Print the verdict, the checks and any scores as JSON."""
    reading: ReadOptions = field(default_factory=ReadOptions)
    lapo: Settings = field(default_factory=Settings)

    def run(self) -> None:
        from latent_actions import LAPO, Trajectories, diagnose
        from latent_actions.agents.runs.encoded import read_for
        from latent_actions.agents.runs.folder import CONFIG, MODEL, RunFolder
        from latent_actions.agents.runs.results import diagnosis_of

        if not (self.source / CONFIG).exists():
            if self.data:
                raise InputError(f"--data goes with a run or a model and {self.source} is neither; leave it out.")
            options = {"seed": self.seed, "device": self.device, "progress": True, **asdict(self.lapo)}
            self._print(diagnose(Trajectories.load(self.source, **asdict(self.reading)), **options))
            return
        if self.lapo != Settings():
            raise InputError(f"{self.source} is already trained; leave out the settings, or give recordings.")
        model = LAPO.load(self.source, device=self.device, progress=True)
        if not (self.data or (self.source / MODEL).is_dir()):
            raise InputError(f"{self.source} is a model and holds no recordings; give them with --data.")
        diagnosis = diagnose(model, read_for(self.source, model, self.data, **asdict(self.reading)))
        if self.data is None and diagnosis.measurements:  # What the run measured on its labels or steps comes first.
            stored = diagnosis_of(RunFolder.open_or_new(self.source).metrics)
            diagnosis = replace(diagnosis, fit=stored.fit if stored else None)
        self._print(diagnosis)

    def _print(self, diagnosis: "Diagnosis") -> None:
        print(json.dumps(diagnosis.to_json(), indent=2) if self.json else diagnosis)


if __name__ == "__main__":
    sys.exit(execute(Command))
