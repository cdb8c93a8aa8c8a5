"""Stages 1 and 2 on Procgen with today's defaults and with those of an earlier commit: time, accuracy and return.

The two take turns on one core, on the recordings that `train` would make. It needs Linux and the git history.
"""

import json
import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.harness import Row, main, table
from benchmarks.procgen_actions import REPEATED, by_head, scored
from benchmarks.procgen_agents import played
from benchmarks.procgen_data import CACHE, LABELS, recordings
from benchmarks.procgen_stages import training_part
from benchmarks.turns import Program, in_turns
from latent_actions import LAPO, Trajectories
from latent_actions.agents.runs.inputs import IMAGE_STEPS

BASE = "4d39d07"
"""The first release that learns Procgen's policies."""
ROOT, STAGES = Path(__file__).parents[1], ("actions", "policy")
# For either commit. It leaves what `procgen_stages` would cache.
PROGRAM = """
import signal, sys, time, torch
from pathlib import Path
from latent_actions import LAPO, Trajectories
from latent_actions.scripts.shell import keep_freed_memory

assert Path(sys.modules["latent_actions"].__file__).resolve().is_relative_to(Path.cwd())
torch.set_num_threads(1)
keep_freed_memory()
data, model = Trajectories.load(sys.argv[1]).split(seed=0)[0], LAPO(seed=0, device=sys.argv[3])
signal.raise_signal(signal.SIGSTOP)
options = {"hold_out": False} if "hold_out" in LAPO.learn.__annotations__ else {}
for stage in ("actions", "policy"):
    start, path = time.process_time(), Path(sys.argv[2], f"{stage}-0")
    getattr(model, f"learn_{stage}")(data, **options).save(path)
    path.with_suffix(".json").write_text(str(time.process_time() - start))
"""


def run(game: str, device: str) -> Row:
    data, source = training_part(game, 0)[0], (CACHE / game / f"training-{IMAGE_STEPS}").resolve()
    for stage in (*STAGES, "decoded", "agent"):  # Today's models go into the cache, in place of these.
        (CACHE / game / f"{stage}-0.json").unlink(missing_ok=True)
        shutil.rmtree(CACHE / game / f"{stage}-0", ignore_errors=True)
    with tempfile.TemporaryDirectory() as folder:
        earlier = Path(folder)
        archive = subprocess.run(["git", "archive", BASE], cwd=ROOT, check=True, capture_output=True).stdout
        subprocess.run(["tar", "-x", "-C", earlier], input=archive, check=True)
        sides = {"before": (earlier, 2.0, earlier), "now": ((CACHE / game).resolve(), 1.0, ROOT)}
        in_turns([Program(["-c", PROGRAM, str(source), str(out), device], *rest) for out, *rest in sides.values()])
        return {name: _measured(out, game, data, device) for name, (out, *_) in sides.items()}


def _measured(folder: Path, game: str, data: Trajectories, device: str) -> Row:
    model, test = LAPO.load(folder / "policy-0", device=device), recordings(game, test=True)
    row = {stage: json.loads((folder / f"{stage}-0.json").read_text()) for stage in STAGES}
    row["accuracy"] = scored(test, by_head(model, data, test, "table"))["accuracy"]
    return row | {"return": played(model.learn_decoder(data.keep_labels(LABELS), head="code"), game)}


def report(rows: dict[str, Row]) -> str:
    def line(game: str, before: Row, now: Row) -> list[str]:
        def times(stage: str) -> str:
            return f"{before[stage]:.0f} → {now[stage]:.0f}, **{now[stage] / before[stage]:.2f}**"

        returns = (f"{r['mean']:.1f} ± {r['interval'][1] - r['mean']:.1f}" for r in (before["return"], now["return"]))
        accuracies = f"{before['accuracy']:.3f} → {now['accuracy']:.3f}"
        return [game, times("actions"), accuracies, times("policy"), " → ".join(returns)]

    headings = ["game", "stage 1, seconds", "accuracy", "stage 2, seconds", "return"]
    return table(headings, (line(game, row["before"], row["now"]) for game, row in rows.items()))


if __name__ == "__main__":
    main("speedup", {game: partial(run, game) for game in REPEATED}, report, reports_parts=True)
