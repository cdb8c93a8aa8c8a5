"""`latent-actions evaluate`"""

import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import tyro

from latent_actions.errors import InputError
from latent_actions.scripts.shell import execute


@dataclass(frozen=True, kw_only=True)
class Command:
    """Measure an agent's return on episodes that no recording or training used."""

    source: Annotated[tyro.conf.Positional[Path], tyro.conf.arg(metavar="RUN")]
    """A run folder, or a Stable-Baselines3 checkpoint (it is unpickled)."""
    env: str | None = None
    """A Gymnasium id or module:factory. By default the run's own, with its settings."""
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    """Settings for the environment as JSON."""
    encoder: Path | None = None
    """An encoder to put in place of the agent's own, or in front of an agent that was trained on codes."""
    episodes: int = 100
    sample: bool = False
    """Sample the actions instead of taking the most likely."""
    video: Path | None = None
    """A .gif file for the first episode."""
    seed: int = 0
    device: str = "auto"
    """auto uses a CUDA GPU where there is one."""

    def run(self) -> None:
        from latent_actions.agents import evaluate, load_agent
        from latent_actions.agents.encoded_runs import swapped
        from latent_actions.agents.run_folder import RunFolder

        agent = load_agent(self.source, device=self.device)
        stored = RunFolder.open(self.source).settings if self.source.is_dir() else {}
        env = self.env or stored.get("env")
        if env is None:
            raise InputError(f"{self.source} does not say which environment it is for; give --env.")
        settings = (stored["env_kwargs"] if env == stored.get("env") else {}) | self.env_kwargs
        played: Any = env
        if self.encoder is not None:
            drawn = {"render_mode": "rgb_array"} if self.video else {}
            agent, played = swapped(agent, self.encoder, env, settings | drawn)
        result = evaluate(
            agent,
            played,
            self.episodes,
            deterministic=not self.sample,
            seed=self.seed,
            env_kwargs=settings,
            video=self.video,
        )
        print(f"{env}: return {result}")


if __name__ == "__main__":
    sys.exit(execute(Command))
