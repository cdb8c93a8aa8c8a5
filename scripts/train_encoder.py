"""`latent-actions train-encoder`"""

import sys
from dataclasses import dataclass
from pathlib import Path

from latent_actions.agents.encoders.settings import EncoderRunSettings
from latent_actions.errors import InputError
from latent_actions.scripts.shell import execute


@dataclass(frozen=True, kw_only=True)
class Command(EncoderRunSettings):
    """Learn a state encoder from an environment, or from recordings of several. No actions or rewards are read.

    The same command again resumes.
    """

    out: Path
    """The folder to write."""
    device: str = "auto"
    """auto uses a CUDA GPU where there is one."""
    mixed_precision: bool = False
    """Train wide convolutions in bfloat16."""
    tensorboard_log: Path | None = None
    """A folder for TensorBoard logs."""
    force: bool = False
    """Replace an encoder that --out already holds, finished or not."""

    def run(self) -> None:
        from latent_actions.agents.encoder_pipeline import train_encoder
        from latent_actions.agents.encoders.origin import METRICS, ORIGIN
        from latent_actions.scripts.outputs import is_foreign, refuse_inputs

        refuse_inputs([self.out], [path for path in (self.data, self.like) if path])
        for path in (self.out / ORIGIN, self.out / METRICS):
            if is_foreign(path, [], rb'{\s*"format": "latent-actions/'):
                raise InputError(f"{path} is not an encoder's, and would be replaced; move it elsewhere.")
        options = {name: getattr(self, name) for name in ("device", "force", "mixed_precision", "tensorboard_log")}
        train_encoder(self, self.out, **options)


if __name__ == "__main__":
    sys.exit(execute(Command))
