"""The iVAE paper's protocol: how near do the codes come to sources that differ only in their variances?"""

import time
from functools import partial

import numpy as np

from benchmarks.harness import Job, Row
from benchmarks.manual import table
from benchmarks.mixtures import ivae_protocol
from latent_actions import EBVAE
from latent_actions.identifiability.agreement import mcc

SETTINGS = {"family": "variances", "other_priors": "family", "contrast": 30.0, "latent_dim": 5}
METHODS = {"EB-VAE": ("ebvae", 10), "iVAE": ("ivae", 2), "VAE": ("vae", 2)}
"""The worst of fewer seeds can only flatter a baseline."""


def run(prior: str, seeds: int, device: str) -> Row:
    problem, scores, seconds = ivae_protocol(), [], []
    for seed in range(seeds):
        start = time.process_time()
        encoder = EBVAE(prior=prior, seed=seed, device=device, **SETTINGS)
        encoder.learn(problem.training.observations, problem.training.environments)
        seconds.append(time.process_time() - start)
        scores.append(mcc(encoder.encode(problem.test.observations), problem.test.codes))
    return {"mcc": scores, "cpu_seconds": seconds}


def tables(rows: dict[str, Row]) -> dict[str, str]:
    def line(name: str, row: Row) -> list[object]:
        scores = row["mcc"]
        return [
            name,
            len(scores),
            f"{min(scores):.3f}",
            f"{np.mean(scores):.3f}",
            f"{np.median(row['cpu_seconds']):.0f}",
        ]

    headings = ["", "seeds", "MCC, worst", "MCC, mean", "CPU seconds"]
    return {"protocol": table(headings, (line(*item) for item in rows.items()))}


JOBS: dict[str, Job] = {name: partial(run, *method) for name, method in METHODS.items()}
