"""What does `train --budget` buy on Procgen, from our scripts and from other people's PPO agents?

A game's budgets extend one cached run, so they must be run in order: `--workers 1`, or one game for each command.
Every agent samples its actions, on the same 256 test levels. Times are seconds of one core.
"""

import json
import resource
import time
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.harness import RESULTS, Job, Row, main, table
from benchmarks.procgen_agents import played
from benchmarks.procgen_data import CACHE, LABELS
from benchmarks.procgen_published import AGENTS, path_of
from latent_actions.agents import LatentPPO, load_agent, train
from latent_actions.agents.actors import actor_of
from latent_actions.agents.runs.finetuning import PROCGEN_COPIES, finetune
from latent_actions.agents.runs.folder import RunFolder
from latent_actions.agents.wrappers.adapters import training_env
from latent_actions.envs.procgen.games import id_of

SERIES = {("bigfish", "script"): (1, 2, 4, 8), ("starpilot", "script"): (1, 2, 4, 8)}
SERIES |= {(game, "PPO agent"): (1, 4) for game in AGENTS}
METHODS = {"lapo": "256 labels", "bc-all": "all labels", "idm": "IDM, 256 labels"}
PRESETS, TUNING_STEPS = ("procgen", "procgen-bold"), 249_856


def published(game: str, device: str) -> Row:
    return played(load_agent(path_of(game), device=device), game)


def run(game: str, source: str, method: str, budget: int, device: str) -> Row:
    """A published agent samples its actions, and gets no other noise. The first unit is in full precision."""
    out = CACHE / "budget" / f"{game}-{source.split()[0]}-{method}"
    settings: dict[str, Any] = {} if source == "script" else {"policy": path_of(game), "temperature": 1}
    settings |= {"labels": None if method == "bc-all" else LABELS, "finetune_steps": 0, "episodes": 1}
    receipt, start = out.with_suffix(".json"), time.process_time()
    seconds = json.loads(receipt.read_text()) if receipt.exists() and Path(out, "config.json").exists() else {}
    train(env=id_of(game), method=method, budget=budget, mixed_precision=budget > 1, out=out, device=device, **settings)
    peak = {} if str(budget) in seconds else {"peak_bytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024}
    seconds.setdefault(str(budget), max(seconds.values(), default=0) + time.process_time() - start)
    receipt.write_text(json.dumps(seconds))
    return played(load_agent(out, device=device), game) | {"training_seconds": seconds[str(budget)]} | peak


def fine_tuned(game: str, preset: str, device: str) -> Row:
    """From the cached run as it stands, which this leaves alone."""
    run, start = RunFolder.open(CACHE / "budget" / f"{game}-script-lapo"), time.process_time()
    with closing(training_env(actor_of(run.path), id_of(game), {}, PROCGEN_COPIES)) as env:
        agent = LatentPPO.from_pretrained(run.path, env, preset=preset, seed=0, device=device)
        finetune(agent, TUNING_STEPS, None, progress=False)
    return {"budget": run.budget, "training_seconds": time.process_time() - start} | played(agent, game)


def report(rows: dict[str, Row]) -> str:
    def with_interval(row: Row) -> str:
        return f"{row['mean']:.1f} ± {row['interval'][1] - row['mean']:.1f}"

    lines, tuned, scripts = [], [], json.loads((RESULTS / "procgen_agents.json").read_text())
    for key, row in rows.items():
        game, source, method, *budget = key.split("/")
        if method.startswith("procgen"):
            before = rows[f"{game}/{source}/lapo/{row['budget']}"]
            returns = with_interval(before), with_interval(row), f"{row['training_seconds'] / 60:.0f}"
            tuned.append([game, row["budget"], f"`{method}`", *returns])
        elif budget:
            shown = rows.get(f"{game}/{source}/demonstrator")
            shown = scripts[f"{game}/references"]["demonstrator"] if source == "script" else shown
            share = f"{row['mean'] / shown['mean']:.2f} of {with_interval(shown)}" if shown else "–"
            costs = (
                f"{row['training_seconds'] / 60:.0f}",
                f"{row['peak_bytes'] / 1e9:.1f}" if "peak_bytes" in row else "–",
            )
            lines.append([f"{game}, {source}", METHODS[method], *budget, with_interval(row), share, *costs])
    cloned = table(["recordings", "labels", "budget", "return", "of the demonstrator's", "minutes", "peak GB"], lines)
    return "\n\n".join([cloned, table(["game", "from budget", "preset", "before", "after PPO", "more minutes"], tuned)])


if __name__ == "__main__":
    jobs: dict[str, Job] = {}
    for (game, source), budgets in SERIES.items():
        if source != "script":
            jobs[f"{game}/{source}/demonstrator"] = partial(published, game)
        jobs |= {f"{game}/{source}/{m}/{b}": partial(run, game, source, m, b) for m in METHODS for b in budgets}
        if source == "script":
            jobs |= {f"{game}/script/{preset}": partial(fine_tuned, game, preset) for preset in PRESETS}
    main("procgen_budget", jobs, report, reports_parts=True)
