"""A run's stored returns, as `train`, the report and a sweep's table show them."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from latent_actions.agents.evaluation.returns import normalised
from latent_actions.agents.runs.settings import Stage

if TYPE_CHECKING:
    from latent_actions.agents.runs.folder import RunFolder
    from latent_actions.identifiability.diagnosis import Diagnosis
    from latent_actions.lapo.reusing import Suitability

STAGE_OF: dict[str, Stage] = {"decoded": "decoder", "fine-tuned": "finetune"}
"""The names of the agents' returns, and the stage that makes each agent."""


@dataclass(frozen=True)
class Result:
    """One player's return.

    Attributes:
        stored: The summary of its evaluation.
        scaled: The normalised return, where the demonstrator is known and beats random play.
        labels, steps: What an agent used. None for random play and the demonstrator.
    """

    stored: dict[str, Any]
    scaled: float | None
    labels: int | None = None
    steps: int | None = None

    @property
    def mean(self) -> float:
        return self.stored["mean"]

    @property
    def interval(self) -> list[float] | None:
        return self.stored["interval"] if self.stored["episodes"] > 1 else None

    @property
    def score(self) -> float | None:
        """On the scale of Procgen's benchmark."""
        return self.stored.get("score")

    @property
    def success_rate(self) -> float | None:
        return self.stored.get("success_rate")

    @property
    def is_agent(self) -> bool:
        return self.steps is not None

    def exceeds(self, other: "Result") -> bool:
        """Whether its whole interval lies above the other's."""
        return bool(self.interval and other.interval and self.interval[0] > other.interval[1])


def results_of(metrics: dict[str, Any]) -> dict[str, Result]:
    """By their stored names, with random play first. Empty if the run has not been evaluated."""
    returns, results = metrics.get("returns", {}), {}
    for name, stored in returns.items():
        random, demonstrator = returns["random"]["mean"], returns.get("demonstrator", returns["random"])["mean"]
        scaled = normalised(stored["mean"], random, demonstrator) if demonstrator > random else None
        used = (metrics["decoder"]["labels"], metrics[STAGE_OF[name]]["environment_steps"]) if name in STAGE_OF else ()
        results[name] = Result(stored, scaled, *used)
    return {name: replace(one, scaled=None) for name, one in results.items()} if unrewarded(results) else results


def caveats(results: dict[str, Result]) -> list[str]:
    """What a table of these returns should not be read without."""
    agent, random = latest(results), results["random"]
    if agent.interval is None:
        return ["A single episode is too few to judge the agent by."]
    if unrewarded(results):
        return [f"Every episode returned {agent.mean:g}, so the environment's reward says nothing about the agent."]
    if random.exceeds(agent):
        return ["The agent does worse than random play."]
    return [] if agent.exceeds(random) else ["The agent is not clearly better than random play."]


def unrewarded(results: dict[str, Result]) -> bool:
    """Whether all who played got one and the same return in every episode."""
    played = [result for result in results.values() if not result.stored.get("recorded")]
    return len({bound for result in played for bound in result.stored["interval"]}) == 1


def latest(results: dict[str, Result]) -> Result:
    """The fine-tuned agent's, or else the decoded one's."""
    return results.get("fine-tuned") or results["decoded"]


def diagnosis_of(metrics: dict[str, Any]) -> "Diagnosis | None":
    """What stage 1 measured of its codes, or the decoder stage of actions that are not Discrete."""
    from latent_actions.identifiability.checks import Measurements
    from latent_actions.identifiability.diagnosis import Diagnosis
    from latent_actions.identifiability.fit import Fit

    measured, fit = metrics.get("actions", {}).get("diagnosis"), metrics.get("decoder", {}).get("fit")
    return Diagnosis(measured and Measurements(**measured), fit=fit and Fit.from_json(fit)) if measured or fit else None


def suitability_of(metrics: dict[str, Any]) -> "Suitability | None":
    """That of a model which the run took over."""
    from latent_actions.lapo.reusing import Suitability

    found = metrics.get("decoder", {}).get("suitability") or metrics.get("actions", {}).get("suitability")
    return Suitability(**found) if found else None


def recordings_lines(run: "RunFolder") -> dict[str, str]:
    """Which episodes counted, and whether an earlier model suits them, under their labels."""
    from latent_actions.lapo.policies.good_episodes import Counted

    found = {"Episodes": run.counted and Counted(**run.counted), "Reuse": suitability_of(run.metrics)}
    return {label: str(value) for label, value in found.items() if value}
