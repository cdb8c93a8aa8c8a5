"""Do encoders from different seeds give the same codes, with no alignment? The Gaussian family, without restarts."""

import time
from collections.abc import Callable
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from benchmarks import mixtures
from benchmarks.harness import Job, Row, main, table
from latent_actions import EBVAE, Anchors
from latent_actions.identifiability.agreement import affine_r2, agreement, mcc, unaligned_r2

DRAWS = 16
SEEDS = {"ebvae": 5, "ivae": 2, "vae": 2}
"""The worst pair of fewer seeds can only flatter a baseline."""
PRIORS = ("ebvae", "ivae", "vae")
BRIEF = {"steps": 700}
"""For the sweeps, which compare settings with one another."""
EMBEDDINGS: dict[str, Callable[[dict[Any, np.ndarray]], Anchors]] = {
    "estimated": lambda means: Anchors.estimated(),
    "true": Anchors.given,
    "canonical": lambda means: Anchors.canonical(),
    "metadata": Anchors.from_metadata,
}


def run(make: Callable[[], mixtures.Problem], device: str, anchors: str = "estimated", **settings: Any) -> Row:
    problem = make()
    training, test = problem.training, problem.test
    embedding = EMBEDDINGS[anchors](dict(enumerate(problem.means)))
    codes, runs = [], []
    for seed in range(SEEDS[settings.get("prior", "ebvae")]):
        start = time.process_time()
        encoder = EBVAE(test.codes.shape[1], anchors=embedding, seed=seed, device=device, restarts=1, **settings)
        encoder.learn(training.observations, training.environments)
        seconds = time.process_time() - start
        codes.append(encoder.encode(test.observations))
        scores = {score.__name__: score(codes[-1], test.codes) for score in (affine_r2, unaligned_r2, mcc)}
        scores["elbo"] = encoder.elbo(test.observations, test.environments)
        if "flow_layers" in settings:
            scores["likelihood"] = encoder.elbo(test.observations, test.environments, draws=DRAWS)
            scores["parameters"] = sum(p.numel() for p in encoder.learned.model.parameters())
        scores["spread"] = float(codes[-1][test.environments == 0].std(0).mean())
        runs.append(scores | {"cpu_seconds": seconds, "separation": float(encoder.separation[-1])})
    pairs = [agreement(*pair) for pair in combinations(codes, 2)]
    return {"agreement": min(pairs), "pairs": pairs} | {key: [run[key] for run in runs] for key in runs[0]}


def jobs() -> dict[str, Job]:
    found: dict[str, Job] = {}
    for size in (2, 5, 10):
        make = partial(mixtures.gaussian, size)
        found |= {f"size {size}/{prior}": partial(run, make, prior=prior) for prior in PRIORS}
        found[f"size {size}/true anchors"] = partial(run, make, anchors="true")
    found |= {f"non-Gaussian/{p}": partial(run, mixtures.non_gaussian, prior=p, flow_layers=0) for p in PRIORS}
    # Narrower networks pay for the flow's parameters.
    found["non-Gaussian/flow"] = partial(run, mixtures.non_gaussian, flow_layers=2, width=126)
    found |= {f"images/{prior}": partial(run, mixtures.pictures, prior=prior) for prior in PRIORS}
    for count in (1, 2, 3, 4, 6):
        make = partial(mixtures.gaussian, 3, count)
        for prior in PRIORS:
            found[f"environments {count}/{prior}"] = partial(run, make, prior=prior, allow_unidentified=True, **BRIEF)
    make = partial(mixtures.gaussian, 3)
    found |= {f"anchors/{name}": partial(run, make, anchors=name, **BRIEF) for name in list(EMBEDDINGS)[1:]}
    found["anchors/true, printed step"] = partial(run, make, anchors="true", prior_step="printed", **BRIEF)
    found["anchors/one weak direction"] = partial(run, partial(mixtures.gaussian, 3, weakest=0.1), **BRIEF)
    return found


def report(rows: dict[str, Row]) -> str:
    def line(name: str, row: Row) -> list[str]:
        worst = (f"{min(row[key]):.3f}" for key in ("affine_r2", "mcc", "unaligned_r2"))
        means = (f"{np.mean(row[key]):.3f}" if key in row else "" for key in ("elbo", "likelihood"))
        return [name, f"{row['agreement']:.3f}", *worst, *means, f"{np.median(row['cpu_seconds']):.0f}"]

    headings = ["", "agreement", "affine R²", "MCC", "unaligned R²", "ELBO", "likelihood", "CPU seconds"]
    return table(headings, (line(*item) for item in rows.items()))


if __name__ == "__main__":
    main("encoders", jobs(), report)
