"""Does `--ppo-preset bold` mend a flawed demonstrator, and leave a sound one's agent no worse?"""

import tempfile
from functools import partial
from pathlib import Path

from benchmarks.end_to_end import FLAWS, SEEDS
from benchmarks.harness import Row, main, table
from latent_actions.agents import evaluate, train
from latent_actions.envs import collect
from latent_actions.envs.demonstrators import Demonstrator
from latent_actions.envs.factory import make_env
from latent_actions.envs.scripted import scripted_demonstrator

SOUND = {"MountainCar": ("MountainCar-v0", None), "Acrobot": ("Acrobot-v1", None)}


def run(name: str, seed: int, device: str) -> Row:
    env, flaw = (FLAWS | SOUND)[name]
    with tempfile.TemporaryDirectory() as folder, make_env(env, {}) as made:
        data, out = Path(folder, "data"), Path(folder, "run")
        collect(env, 30_000, policy=flaw and Demonstrator(flaw), seed=seed).save(data)
        metrics = train(env=env, data=data, labels=32, ppo_preset="bold", seed=seed, out=out, device=device).metrics
        sound = evaluate(scripted_demonstrator(made), env, seed=seed).summary()
    return metrics["returns"] | {"sound": sound, "steps": metrics["finetune"]["environment_steps"]}


def report(rows: dict[str, Row]) -> str:
    def line(key: str, row: Row) -> list[str]:
        results = (row[name] for name in ("sound", "decoded", "fine-tuned"))
        returns = (f"{result['mean']:.1f} ± {result['interval'][1] - result['mean']:.1f}" for result in results)
        return [*key.split("/"), *returns, f"{row['steps']:,}"]

    headings = ["recordings", "seed", "sound demonstrator", "decoded", "after `bold`", "steps, with validation"]
    return table(headings, (line(key, row) for key, row in rows.items()))


if __name__ == "__main__":
    jobs = {f"{name}/{seed}": partial(run, name, seed) for name in FLAWS for seed in SEEDS}
    main("bold", jobs | {f"{name}/0": partial(run, name, 0) for name in SOUND}, report, reports_parts=True)
