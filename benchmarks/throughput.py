"""Stage 1 against the published preset, and what the gradient steps spend their time on. Seconds are of one core."""

import json
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.harness import RESULTS, Row, main, table
from benchmarks.procgen_actions import REPEATED, by_head, scored
from benchmarks.procgen_data import recordings
from latent_actions import LAPO
from latent_actions.lapo.dynamics.free_form.published import PublishedModel
from latent_actions.nn.frames import Frames
from latent_actions.training import Schedule, Trainer

SHARE, LADDER = 0.9, (10, 20, 40, 80, None)
"""The share of the ceiling to reach, and the `action_steps` that are tried in turn."""
PUBLISHED_STEPS, PUBLISHED_SCORED, POLICY_STEPS = 8, 500, 200


def matrix_rate() -> float:
    """Operations a second: the best of many float32 products."""

    def rate(matrix: torch.Tensor) -> float:
        start = time.process_time()
        matrix @ matrix
        return 2 * len(matrix) ** 3 / (time.process_time() - start)

    return max(rate(torch.rand(size, size)) for size in (768, 1024, 2048) for _ in range(6))


@contextmanager
def accounting(*, operations: bool) -> Iterator[dict[str, Counter]]:
    """For each kind of phase: its seconds, those of them spent getting frames, its rows, and its `operations`."""
    phases: dict[str, Counter] = defaultdict(Counter)
    fit, reading = Trainer.fit, Counter[str]()

    def timed(read: Callable[..., Any]) -> Callable[..., Any]:
        def inside(*arguments: Any) -> Any:
            start, frames = time.process_time(), read(*arguments)
            reading["seconds"] += time.process_time() - start
            return frames

        return inside

    def accounted(
        trainer: Trainer, name: str, module: Any, loss: Any, rows: np.ndarray, schedule: Schedule, **options: Any
    ) -> None:
        phase = phases[name.split("/")[-1]]
        if operations:
            module.train()
            with FlopCounterMode(display=False) as counter:
                loss(np.resize(rows, schedule.batch_size))["loss"].backward()
            phase["operations"] += schedule.steps * counter.get_total_flops()
        reading.clear()
        start = time.process_time()
        fit(trainer, name, module, loss, rows, schedule, **options)
        seconds = time.process_time() - start
        phase.update(seconds=seconds, waiting=reading["seconds"], rows=schedule.steps * schedule.batch_size)

    with ExitStack() as stack:
        stack.enter_context(patch.object(Trainer, "fit", accounted))
        for reader in ("__getitem__", "past", "around", "distinct"):
            stack.enter_context(patch.object(Frames, reader, timed(getattr(Frames, reader))))
        yield phases


def run(game: str, device: str) -> Row:
    data, test = recordings(game), recordings(game, test=True)
    ceiling = json.loads((RESULTS / "procgen_actions.json").read_text())[f"{game}/baselines"]["every label"]["accuracy"]
    row: Row = {"ceiling": ceiling, "matrix_rate": matrix_rate(), "ladder": []}
    for steps in LADDER:
        start, model = time.process_time(), LAPO(device=device, action_steps=steps).learn_actions(data, hold_out=False)
        guess, seconds = by_head(model, data, test), time.process_time() - start
        row["ladder"].append({"steps": steps, "seconds": seconds} | scored(test, guess))
        if row["ladder"][-1]["accuracy"] >= SHARE * ceiling:
            break
    with accounting(operations=True) as phases:
        start, model = (
            time.process_time(),
            LAPO(device=device, policy_steps=POLICY_STEPS).learn_actions(data, hold_out=False),
        )
        row["transitions_a_second"] = sum(p["rows"] for p in phases.values()) / (time.process_time() - start)
        row["stage 1"] = dict(sum(phases.values(), Counter()))
        model.learn_policy(data, hold_out=False)
        row["stage 2"] = dict(phases["policy"])
    with accounting(operations=False) as phases:
        model = LAPO(device=device, preset="published", action_steps=PUBLISHED_STEPS).learn_actions(
            data, hold_out=False
        )
    row["published"] = dict(sum(phases.values(), Counter()))
    row["published"] |= scored(test, by_head(model, data, test), PUBLISHED_SCORED)
    return row


def report(rows: dict[str, Row]) -> str:
    def against_published(game: str, row: Row) -> list[str]:
        published = PublishedModel.image_schedule
        theirs, reached = row["published"], row["ladder"][-1]
        rate = theirs["rows"] / theirs["seconds"]

        def time_to(result: Row) -> str:
            bound = "" if result["accuracy"] >= SHARE * row["ceiling"] else "over "
            return f"{bound}{result['seconds']:.0f} ({result['accuracy']:.2f})"

        return [
            game,
            f"{row['transitions_a_second']:,.0f}",
            f"{rate:.1f}",
            f"**{row['transitions_a_second'] / rate:.0f}**",
            f"{SHARE * row['ceiling']:.2f}",
            time_to(reached),
            time_to(theirs),
            f"{published.steps * published.batch_size / rate / 86_400:.0f}",
        ]

    def steps(game: str, row: Row, stage: str) -> list[str]:
        spent, peak = row[stage], row["matrix_rate"]
        rate = spent["operations"] / spent["seconds"]
        shares = f"{spent['waiting'] / spent['seconds']:.1%}", f"{rate / peak:.0%}"
        return [f"{game}, {stage}", shares[0], f"{rate / 1e9:.0f}", f"{peak / 1e9:.0f}", shares[1]]

    first = ["game", "ours, a second", "published, a second", "ratio", f"{SHARE} of the ceiling", "ours, seconds to it"]
    return "\n\n".join(
        [
            table(
                [*first, "published, seconds to it", "published, days in all"],
                (against_published(*item) for item in rows.items()),
            ),
            table(
                ["", "waiting for frames", "GFLOP/s", "matrix product, GFLOP/s", "share"],
                (steps(game, row, stage) for game, row in rows.items() for stage in ("stage 1", "stage 2")),
            ),
        ]
    )


if __name__ == "__main__":
    main("throughput", {game: partial(run, game) for game in REPEATED}, report, reports_parts=True)
