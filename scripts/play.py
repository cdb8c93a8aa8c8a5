"""`latent-actions play`"""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro

from latent_actions.errors import InputError, require_at_least
from latent_actions.scripts.shell import execute

GIF_STEPS, WINDOW_STEPS, MOST_GIF_STEPS = 12, 100, 500


@dataclass(frozen=True, kw_only=True)
class Command:
    """Drive the learned model from a recorded frame, with a key for each code. With no screen, write a GIF."""

    source: Annotated[tyro.conf.Positional[Path], tyro.conf.arg(metavar="RUN")]
    """A run folder or a saved model."""
    data: Path | None = None
    """The recordings to start from. By default the run's own."""
    out: Path | None = None
    """A .gif file to write in place of opening a window. With no screen, RUN/play.gif."""
    codes: tuple[int, ...] = ()
    """A GIF of these codes, one for each step. By default it shows every code held down, side by side."""
    steps: int | None = None
    """The steps before it starts again: 100 in a window, and 12 in a GIF."""
    seed: int = 0
    """Picks the frame to start from."""
    device: str = "auto"
    """auto uses a CUDA GPU where there is one."""
    force: bool = False
    """Replace --out even if it is not a GIF that we wrote, unless it is an input."""

    def run(self) -> None:
        from latent_actions import LAPO, ImaginedEnv
        from latent_actions.agents.evaluation.video import write_video
        from latent_actions.agents.runs.encoded import read_for
        from latent_actions.agents.runs.folder import MODEL
        from latent_actions.lapo import playing

        require_at_least(1, steps=self.steps)
        require_at_least(0, seed=self.seed)
        if self.codes and self.steps:
            raise InputError("--codes has one code for each step; leave out --steps.")
        obstacle = None if self.out or self.codes else playing.why_no_window()
        out = self.out or (self.source / "play.gif" if obstacle or self.codes else None)
        steps = len(self.codes) or self.steps or (GIF_STEPS if out else WINDOW_STEPS)
        if out:
            self._check(out, steps)
        model = LAPO.load(self.source, device=self.device)
        if not (self.data or (self.source / MODEL).is_dir()):
            raise InputError(f"{self.source} is a model and holds no recordings; give them with --data.")
        env = ImaginedEnv(model, read_for(self.source, model, self.data), horizon=steps, render_mode="rgb_array")
        if out:
            write_video(out, playing.film(env, self.codes, steps, self.seed), {"render_fps": 5})
            print(f"{obstacle}, so the rollouts are in {out}." if obstacle else f"The rollouts are in {out}.")
            return
        keys = ", ".join(f"{key} for code {env.codes[action]}" for (key,), action in env.get_keys_to_action().items())
        print(f"Hold a key: {keys}. Escape ends it.", flush=True)
        playing.play_in_window(env, self.seed)

    def _check(self, out: Path, steps: int) -> None:
        from latent_actions.agents.evaluation.video import SIGNATURE
        from latent_actions.scripts.outputs import is_foreign

        if out.suffix.lower() != ".gif":
            raise InputError(f"{out} would be a GIF; give a name that ends in .gif.")
        if steps > MOST_GIF_STEPS:
            raise InputError(f"A GIF of {steps:,} steps was asked for; ask for at most {MOST_GIF_STEPS}.")
        if is_foreign(out, [self.source, *filter(None, [self.data])], SIGNATURE) and not self.force:
            raise InputError(f"{out} is not a GIF that we wrote; choose another --out, or add --force to replace it.")


if __name__ == "__main__":
    sys.exit(execute(Command))
