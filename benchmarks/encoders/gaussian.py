"""Do encoders from different seeds give the same codes, with no alignment? The Gaussian family, without restarts."""

import time
from collections.abc import Callable
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from benchmarks import mixtures
from benchmarks.harness import Job, Row
from benchmarks.manual import table
from latent_actions import EBVAE, Anchors
from latent_actions.identifiability.agreement import affine_r2, agreement, mcc, unaligned_r2

DRAWS, SIZES, WORLDS = 16, (2, 5, 10), range(5)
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


def across_sensors(world: int, device: str) -> Row:
    """With every default but the size."""
    codes, scores = [], []
    for sensor in range(3):
        problem = mixtures.scattered(world, sensor)
        encoder = EBVAE(3, seed=sensor, device=device)
        encoder.learn(problem.training.observations, problem.training.environments)
        codes.append(encoder.encode(problem.test.observations))
        scores.append(affine_r2(codes[-1], problem.test.codes))
    return {"agreement": agreement(*codes), "affine_r2": scores}


def _jobs() -> dict[str, Job]:
    found: dict[str, Job] = {f"sensors/{world}": partial(across_sensors, world) for world in WORLDS}
    for size in SIZES:
        make = partial(mixtures.gaussian, size)
        found |= {f"size {size}/{prior}": partial(run, make, prior=prior) for prior in PRIORS}
        found[f"size {size}/true anchors"] = partial(run, make, anchors="true")
    found |= {f"non-Gaussian/{p}": partial(run, mixtures.non_gaussian, prior=p, flow_layers=0) for p in PRIORS}
    # Narrower networks pay for the flow's parameters.
    found["non-Gaussian/flow"] = partial(run, mixtures.non_gaussian, flow_layers=2, width=126)
    found |= {f"images/{prior}": partial(run, mixtures.pictures, prior=prior) for prior in PRIORS}
    make = partial(mixtures.gaussian, 3)
    found |= {f"anchors/{name}": partial(run, make, anchors=name, **BRIEF) for name in EMBEDDINGS}
    found["anchors/true, printed step"] = partial(run, make, anchors="true", prior_step="printed", **BRIEF)
    found["anchors/one weak direction"] = partial(run, partial(mixtures.gaussian, 3, weakest=0.1), **BRIEF)
    return found


JOBS = _jobs()
TITLES = {"ebvae": "EB-VAE", "ivae": "iVAE", "vae": "VAE"}
COLUMNS: dict[str, Callable[[Row], str]] = {
    "agreement": lambda row: f"{row['agreement']:.3f}",
    "affine R²": lambda row: f"{min(row['affine_r2']):.3f}",
    "unaligned R²": lambda row: f"{worst:.3f}" if (worst := min(row["unaligned_r2"])) >= 0 else "below 0",
    "ELBO": lambda row: f"{np.mean(row['elbo']):.3f}",
    "CPU seconds": lambda row: f"{np.median(row['cpu_seconds']):.0f}",
    f"likelihood, {DRAWS} draws": lambda row: f"{np.mean(row['likelihood']):.3f}",
    "parameters": lambda row: f"{max(row['parameters']):,}",
    "deviation of anchor 0's codes": lambda row: f"{np.mean(row['spread']):.2f}",
}
ANCHORS = {
    "anchors/estimated": "estimated anchors",
    "anchors/canonical": "canonical anchors",
    "anchors/metadata": "anchors from metadata",
    "anchors/one weak direction": "estimated anchors, one direction barely shifted",
    "anchors/true": "true anchors",
    "anchors/true, printed step": "true anchors, printed prior step",
}


def tables(rows: dict[str, Row]) -> dict[str, str]:
    def scores(titles: dict[str, str], *more: str) -> str:
        columns = ["agreement", "affine R²", *more]
        lines = ([title, *(COLUMNS[column](rows[job]) for column in columns)] for job, title in titles.items())
        return table(["", *columns], lines)

    def group(name: str, titles: dict[str, str], before: str = "") -> dict[str, str]:
        return {f"{name}/{job}": before + title for job, title in titles.items()}

    sizes, with_true_anchors = {}, {"ebvae": "EB-VAE", "true anchors": "EB-VAE, true anchors"} | TITLES
    for size in SIZES:
        sizes |= group(f"size {size}", with_true_anchors, f"d = {size}, ")
    non_gaussian = group("non-Gaussian", {"ebvae": "EB-VAE", "flow": "EB-VAE, two flow layers"} | TITLES)
    return {
        "sensors": scores({f"sensors/{world}": f"draw {world}" for world in WORLDS}),
        "mixtures": scores(sizes, "unaligned R²", "ELBO", "CPU seconds"),
        "non-Gaussian": scores(non_gaussian, "ELBO", f"likelihood, {DRAWS} draws", "parameters"),
        "images": scores(group("images", TITLES), "ELBO", "CPU seconds"),
        "anchors": scores(ANCHORS, "unaligned R²", "ELBO", "deviation of anchor 0's codes"),
    }
