"""The tables of `benchmarks.procgen_agents`."""

from collections.abc import Sequence

from benchmarks.harness import Row, of_one_commit, pooled, table
from benchmarks.procgen_data import DEVELOPED_ON
from latent_actions.agents.evaluation.scorecard import interquartile_mean
from latent_actions.envs.procgen.demonstrators import SCRIPTS

REFERENCES, OURS = ("random", "demonstrator"), ("decoded", "fine-tuned")
TITLES = {
    "ppo": "PPO from scratch",
    "published": "published networks",
    "no-labels": "ours, no labels",
    "bc": "behaviour cloning, 256 labels",
    "idm": "IDM, 256 labels",
    "bc-all": "behaviour cloning, all labels",
}
STAGES = ("recording", "stage 1", "stage 2", "stage 3", "PPO")


def job(game: str, column: str, seed: int = 0) -> str:
    if column in REFERENCES:
        return f"{game}/references"
    return f"{game}/lapo/{seed}" if column in OURS else f"{game}/{column}"


def result(rows: dict[str, Row], game: str, column: str, seed: int = 0) -> Row | None:
    found = rows.get(job(game, column, seed))
    return found[column] if found and column in (*REFERENCES, *OURS) else found


def cell(found: Row | None) -> str:
    if found is None:
        return "–"
    score = round(found["score"], 2) + 0.0  # No "-0.00".
    return f"{found['mean']:.1f} ± {found['interval'][1] - found['mean']:.1f} ({score:.2f})"


def overall(rows: dict[str, Row], games: Sequence[str], column: str) -> str:
    scores = [[found["score"]] for game in games if (found := result(rows, game, column))]
    if not games or len(scores) < len(games):
        return "–"
    return pooled((rows[job(game, column)] for game in games), f"{round(interquartile_mean(scores)[0], 2) + 0.0:.2f}")


def returns(rows: dict[str, Row], games: Sequence[str], columns: Sequence[str]) -> str:
    lines = [[game, *(cell(result(rows, game, column)) for column in columns)] for game in games]
    if of_one_commit(rows[job(game, "decoded")] for game in games):
        lines.append(["interquartile mean", *(overall(rows, games, column) for column in columns)])
    return table(["game", *(TITLES.get(column, column) for column in columns)], lines)


def costs(rows: dict[str, Row], games: Sequence[str]) -> str:
    lines = []
    for game in games:
        run, ppo = rows[f"{game}/lapo/0"], rows.get(f"{game}/ppo")
        seconds = (f"{value:.0f}" for value in (*run["stages"].values(), sum(run["stages"].values())))
        allowed = f"{ppo['allowed_seconds']:.0f}, {ppo['own_steps']:,}" if ppo else "–"
        lines.append([game, run.get("network", "player"), run["decoder"], *seconds, allowed])
    return table(["game", "backbone", "decoder", *STAGES, "seconds in all", "from scratch: seconds, steps"], lines)


def report(rows: dict[str, Row]) -> str:
    games = [game for game in sorted(SCRIPTS) if f"{game}/lapo/0" in rows]
    compared = [game for game in games if game in DEVELOPED_ON]
    parts = [
        returns(rows, [game for game in games if game not in compared], [*REFERENCES, *OURS, "ppo", "published"]),
        returns(rows, compared, [*REFERENCES, *OURS, "ppo"]),
        returns(rows, compared, ["decoded", "bc-all", "idm", "bc", "no-labels"]),
        costs(rows, games),
    ]
    if repeated := [game for game in games if f"{game}/lapo/1" in rows]:
        lines = ([f"{g}, {n}", *(cell(result(rows, g, n, seed)) for seed in range(3))] for g in repeated for n in OURS)
        parts.append(table(["", "seed 0", "seed 1", "seed 2"], lines))
    return "\n\n".join(parts)
