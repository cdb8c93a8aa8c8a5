"""Returns with their intervals, beside those of random play and the demonstrator."""

from collections.abc import Sequence

from latent_actions.agents.reports.charts import Axis, colour
from latent_actions.agents.reports.markup import Html, counted, joined, note, number, row, table, tag
from latent_actions.agents.reports.subject import Missing, Subject
from latent_actions.agents.runs.results import Result, latest, unrewarded

GREY = "#7b838c"
INTERVALS = "Bars are 95% intervals of the mean over episodes, and say nothing of other training seeds."


def title_of(name: str, subject: Subject) -> str:
    """For the result that is stored under `name`."""
    if subject.results[name].stored.get("recorded"):
        return "the recordings"
    return {"random": "random play", "decoded": subject.method.agent_name}.get(name, name)


def cost_of(result: Result) -> str:
    """Empty for random play and the demonstrator."""
    if result.labels is None or result.steps is None:
        return ""
    return f"{counted(result.labels, 'label')} and {counted(result.steps, 'environment step')}"


def margin_of(result: Result) -> str:
    return f"± {number(result.interval[1] - result.mean)}" if result.interval else ""


def returns(subject: Subject) -> Html:
    if not (results := subject.results):
        if not subject.run.settings["env"]:
            raise Missing("There are no returns, as the run has no environment; train it again with --env.")
        raise Missing("There are no returns yet. They are measured when a train command ends with an agent.")
    random = results["random"]
    if unrewarded(results):
        scale = "Every episode had the same return, so the returns say nothing."
    elif "demonstrator" not in results:
        scale = "The recordings have no rewards, so the returns are not normalised."
    elif random.scaled is None:
        scale = "The demonstrator does no better than random play, so the returns are not normalised."
    elif results["demonstrator"].stored.get("recorded"):
        scale = "Normalised, random play is 0 and the recordings' own episodes are 1."
    else:
        scale = "Normalised, random play is 0 and the demonstrator without its noise is 1."
    actions = "the most likely" if latest(results).stored.get("deterministic", True) else "sampled"
    return joined(
        returns_table([(title_of(name, subject), result, 0) for name, result in results.items()]),
        note(
            f"Means of {counted(random.stored['episodes'], 'unseen episode')}, with {actions} actions. ",
            INTERVALS if random.interval else "One episode gives no interval.",
            f" {scale} {procgen_note(random)}",
        ),
    )


def procgen_note(result: Result) -> str:
    if "game" not in result.stored:
        return ""
    where = "Played on {difficulty} test levels of {game}, with {backend}.".format(**result.stored)
    return where + " The score is on the Procgen benchmark's scale." * (result.score is not None)


def returns_table(entries: Sequence[tuple[str, Result, int]]) -> Html:
    """Each entry is a name, its result, and the index of its colour if it is an agent."""
    results = [result for _, result, _ in entries]
    axis = Axis.around([value for result in results for value in result.interval or [result.mean]])
    extras = {"normalised": [r.scaled for r in results], "score": [r.score for r in results]}
    extras["success"] = [r.success_rate for r in results]
    extras = {name: values for name, values in extras.items() if any(value is not None for value in values)}

    def at(value: float) -> str:
        return f"{axis.position(value):.1%}"

    def plot(result: Result, index: int) -> Html:
        ink, middle = colour(index) if result.is_agent else GREY, {"y1": "50%", "y2": "50%"}
        grid = (tag("line.grid", x1=at(value), x2=at(value), y2="100%") for value, _ in axis.ticks())
        low, high = result.interval or (result.mean, result.mean)
        bar = tag("line", x1=at(low), x2=at(high), stroke=ink, stroke_width=2, **middle)
        return tag("svg", grid, bar, tag("circle", cx=at(result.mean), cy="50%", r=4, fill=ink), aria_hidden="true")

    def cells(line: int, name: str, result: Result, index: int) -> Html:
        others = (tag("td", "–" if (value := values[line]) is None else number(value)) for values in extras.values())
        return row(
            joined(tag("span", name), tag("small", cost_of(result))),
            [tag("td", plot(result, index)), tag("td", number(result.mean), tag("small", margin_of(result))), others],
        )

    ticks = (tag("text", text, x=at(value), y="65%") for value, text in axis.ticks())
    rows = (cells(line, *entry) for line, entry in enumerate(entries))
    return table(["", tag("svg", ticks, aria_hidden="true"), "return", *extras], rows, "returns")
