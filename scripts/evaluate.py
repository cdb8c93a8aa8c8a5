"""`latent-actions evaluate`"""

import re
import sys
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import tyro

from latent_actions.agents.runs.settings import Difficulty, procgen_settings
from latent_actions.errors import InputError
from latent_actions.scripts.shell import execute

if TYPE_CHECKING:
    from latent_actions.agents.evaluation.scorecard import Entry


@dataclass(frozen=True, kw_only=True)
class Command:
    """Measure an agent's return on episodes that no recording or training used."""

    source: Annotated[tyro.conf.Positional[tuple[Path, ...]], tyro.conf.arg(metavar="RUN")]
    """A run, a Stable-Baselines3 checkpoint, an RL Zoo folder or an IMPALA state dict.
    Procgen agents are aggregated."""
    env: str | None = None
    """A Gymnasium id, package:id or module:factory. By default the run's or Zoo folder's own, with its settings.
    One that would import code has to be given here, or allowed with --import."""
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    """Settings for the environment as JSON."""
    difficulty: Difficulty | None = None
    """Procgen: by default the run's own, or easy."""
    train_levels: int | None = None
    """Procgen: how many levels the agent was trained on, which are then played too. A run knows its own."""
    test_levels: int | None = None
    """Procgen: play only this many of the unseen levels."""
    encoder: Path | None = None
    """An encoder to put in place of the agent's own, or in front of an agent that was trained on codes."""
    episodes: int = 100
    sample: bool = False
    """Sample the actions. By default a run acts as it did in `train`, and another's checkpoint greedily."""
    greedy: bool = False
    """Take the most likely actions."""
    video: Path | None = None
    """A .gif file for the first episode; on Procgen, for the first few."""
    json: Path | None = None
    """A file for the means, intervals and aggregates."""
    csv: Path | None = None
    """A file with a row for each episode."""
    seed: int = 0
    device: str = "auto"
    """auto uses a CUDA GPU where there is one."""
    force: bool = False
    """Replace --json, --csv or --video even if it holds something other than an earlier result, but no input."""

    def run(self) -> None:
        from latent_actions.agents.evaluation.scorecard import aggregates, write_episodes, write_summary

        if not self.source:
            raise InputError("There is nothing to evaluate; give a run folder or a checkpoint.")
        if len({path.resolve() for path in self.source}) < len(self.source):
            raise InputError("A run was given twice, and would count as two seeds; give each once.")
        if self.sample and self.greedy:
            raise InputError("Both --sample and --greedy were given; choose one way to act.")
        if self.video and len(self.source) > 1:
            raise InputError("--video shows one agent; give one run.")
        self._check_outputs()
        # A wrong path among many is found before the first is played.
        plans = [(source, *self._plan(source)) for source in self.source]
        entries = [entry for plan in plans for entry in self._evaluate(*plan)]
        for found in aggregates(entries):
            interval = " (95% interval {:.2f} to {:.2f})".format(*found["interval"]) if found["interval"] else ""
            print(
                f"{found['split']} {found['difficulty']} levels, {found['runs']} runs of {found['games']} game(s): "
                f"interquartile mean score {found['interquartile_mean']:.2f}{interval}"
            )
        if self.json:
            write_summary(self.json, entries)
        if self.csv:
            write_episodes(self.csv, entries)

    def _check_outputs(self) -> None:
        from latent_actions.agents.checkpoints.files import CheckpointFiles
        from latent_actions.agents.evaluation.video import SIGNATURE
        from latent_actions.scripts.outputs import is_foreign

        beside = [CheckpointFiles.at(source) for source in self.source if not source.is_dir()]
        inputs = [*self.source, self.encoder, *(path for files in beside for path in (files.archive, files.statistics))]
        starts = [(self.json, rb'{\s*"evaluations"'), (self.csv, b"source,env,split,"), (self.video, SIGNATURE)]
        outputs = [(path, start) for path, start in starts if path]
        if len({path.resolve() for path, _ in outputs}) < len(outputs):
            raise InputError("Two of --json, --csv and --video name the same file; give each its own.")
        for path, start in outputs:
            if is_foreign(path, [*filter(None, inputs)], start) and not self.force:
                raise InputError(f"{path} is not an earlier evaluation; choose another name, or add --force.")

    def _plan(self, source: Path) -> tuple[Any, str, dict[str, dict[str, Any]]]:
        """The agent, its environment, and that environment's settings for each split."""
        from latent_actions.agents.checkpoints.files import CheckpointFiles, is_run_folder
        from latent_actions.agents.runs.folder import RunFolder
        from latent_actions.agents.runs.loading import load_player
        from latent_actions.envs.factory import require_allowed
        from latent_actions.envs.procgen.games import game_of
        from latent_actions.envs.procgen.levels import on_test_levels, training_levels

        agent = load_player(source, self.device)
        stored = RunFolder.open(source).settings if is_run_folder(source) else CheckpointFiles.at(source).environment
        env = self.env or stored.get("env")
        if env is None:
            raise InputError(f"{source} does not say which environment it is for; give --env.")
        if self.env is None:
            require_allowed(env, stored.get("env_kwargs"), source, f"give --env {env}")
        elif _unversioned(env) != _unversioned(stored.get("env")):
            stored = {}
        flags = procgen_settings(env, self.difficulty, self.train_levels, self.test_levels)
        settings = (stored.get("env_kwargs") or {}) | self.env_kwargs | flags
        if (game := game_of(env)) is None:
            return agent, env, {"unseen": settings}
        training_levels(game, settings)
        splits = {"unseen": on_test_levels(settings, self.test_levels or stored.get("test_levels"))}
        # Drawn from a billion, training levels would be as new to the agent as the unseen ones.
        return agent, env, splits | ({"training": settings} if settings.get("num_levels") else {})

    def _evaluate(self, source: Path, agent: Any, env: str, splits: dict[str, dict[str, Any]]) -> Iterator["Entry"]:
        from latent_actions.agents import evaluate
        from latent_actions.agents.actors import preprocessing_of
        from latent_actions.agents.checkpoints.files import is_run_folder
        from latent_actions.agents.evaluation.evaluate import samples_by_default
        from latent_actions.agents.evaluation.scorecard import Entry
        from latent_actions.agents.runs.encoded import swap_warning, swapped
        from latent_actions.agents.runs.folder import RunFolder
        from latent_actions.envs.procgen.games import game_of

        seen = preprocessing_of(agent)
        usually = RunFolder.open(source).samples(seen) if seen and is_run_folder(source) else samples_by_default(seen)
        greedy = self.greedy or not (self.sample or usually)
        for split, settings in splits.items():
            video = self.video if split == "unseen" else None
            player, played = agent, cast(Any, env)
            if self.encoder is not None:
                drawn = {"render_mode": "rgb_array"} if video else {}
                player, played = swapped(agent, self.encoder, env, settings | drawn)
                if split == "unseen" and (warning := swap_warning(source, self.encoder, env, settings)):
                    warnings.warn(warning, stacklevel=1)
            result = evaluate(
                player,
                played,
                self.episodes,
                deterministic=greedy,
                seed=self.seed,
                env_kwargs=settings if isinstance(played, str) else None,
                video=video,
                force=self.force,
            )
            words = [*[str(source)] * (len(self.source) > 1), env, *[f"{split} levels"] * bool(game_of(env))]
            print(f"{', '.join(words)}: return {result}")
            yield Entry(str(source), env, split, greedy, self.seed, result)


def _unversioned(env: object) -> str:
    """What is the same in a retired id and its successor, with or without the package that registers them."""
    return re.sub(r"^(?:.*:)?(.*)-v\d+$", r"\1", str(env))


if __name__ == "__main__":
    sys.exit(execute(Command))
