"""What the scoreboard runs. A new task is a line in `benchmarks.tasks`, and a line here for each row."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from benchmarks.tasks import MIXED, TASKS, FewEpisodes, Second, published
from latent_actions.envs.procgen.games import GAMES

OURS, PAPER, IDM, CLONING = "ours", "paper", "idm", "bc-all"
TUNED, RELABELLING, GAIFO, REUSED = "tuned", "relabelling", "gaifo", "reused"
BUDGETS = {"budget-2": 2}
FROM_SCRATCH = {"ppo-500k": 500_000, "ppo-1500k": 1_500_000}
PROCGEN_PPO = {"n_epochs": 3, "batch_size": 256, "learning_rate": 5e-4, "ent_coef": 0.01}
"""After Cobbe et al. (2020). Stable-Baselines3's ten epochs would take far fewer steps in the same time."""
METHODS: dict[str, dict[str, Any]] = {
    OURS: {"finetune_steps": 0},
    PAPER: {"finetune_steps": 0, "decoder": "code"},
    IDM: {"finetune_steps": 0, "method": "idm"},
    CLONING: {"finetune_steps": 0, "method": "bc-all"},
    REUSED: {"finetune_steps": 0},
    TUNED: {},
    RELABELLING: {"hyperparams": {"kl_coef": 1e6}},
    GAIFO: {"hyperparams": {"kl_coef": 0}},
    **{name: {"budget": budget} for name, budget in BUDGETS.items()},
    **{
        name: {"method": "ppo", "finetune_steps": steps, "hyperparams": PROCGEN_PPO}
        for name, steps in FROM_SCRATCH.items()
    },
}
"""The settings of `train` that differ from its defaults. `reused` also starts from a run of another task. Two
are the halves of the default fine-tuning: a cloning loss that drowns the reward, and the imitation reward alone."""

LABELS = 256
QUICK = [
    ("LunarLander", LABELS),
    ("LunarLander", 0),
    ("MountainCar", 0),
    ("highway", LABELS),
    ("Taxi", LABELS),
    ("MiniGrid-symbols", LABELS),
    ("HalfCheetah", LABELS),
    ("Pendulum", 0),
    ("MiniGrid-pixels", LABELS),
    ("Breakout", LABELS),
    ("bigfish", LABELS),
    ("heist", LABELS),
]
"""A task and its number of labels. With none, the agent learns what its actions do from steps of its own."""
FULL = [
    *QUICK,
    *((task, 0) for task in ("LunarLander-noiseless", "Acrobot", "HalfCheetah", "LunarLanderContinuous")),
    *((task, LABELS) for task in ("FlappyBird", "LunarLander-MultiDiscrete", "FrozenLake")),
    *((task, LABELS) for task in ("Hopper", "LunarLanderContinuous")),
    *((task, LABELS) for task in ("Pong", "Boxing", "SpaceInvaders", "MsPacman", "ViZDoom", "CarRacing", "Reacher")),
]
FEW_EPISODES = [name for name, task in TASKS.items() if isinstance(task, FewEpisodes) and task.recorded > 1]
ONE_EPISODE = "Walker2d-1"
REWARDED = [
    ("CartPole-leaning", 0),
    ("PointMass-veering", 0),
    ("MountainCar", 0),
    ("LunarLander", 0),
]
UNLABELLED_GAMES, SCALED_GAMES = ("dodgeball", "fruitbot", "maze", "ninja"), ("dodgeball", "starpilot")
OTHER_PIXELS = [
    *((f"{game}-published", LABELS) for game in published.PROCGEN_AGENTS),
    *((game, LABELS) for game in ("Breakout", "Boxing", "SpaceInvaders")),
    ("MiniGrid-unrewarded", 0),
]
PEOPLE = [("PushT", OURS), ("PushT", TUNED), ("PushT-pixels", OURS)]
SECOND_TASKS = [name for name, task in TASKS.items() if isinstance(task, Second)]
ROUTE_TASKS, ROUTE_LABELS = ("MountainCar", "Taxi", "LunarLander", "MiniGrid-symbols"), (8, 32, LABELS)


@dataclass(frozen=True)
class Entry:
    """One call of `train`. Cloning has every true action, so its `labels` is None."""

    task: str
    method: str
    labels: int | None
    seed: int = 0

    @property
    def name(self) -> str:
        return f"{self.task}/{self.method}/{'all' if self.labels is None else self.labels}/{self.seed}"

    @classmethod
    def named(cls, name: str) -> "Entry":
        task, method, labels, seed = name.split("/")
        return cls(task, method, None if labels == "all" else int(labels), int(seed))

    @property
    def settings(self) -> dict[str, Any]:
        labels = {} if self.labels is None else {"labels": self.labels} if self.labels else {"no_actions": True}
        return METHODS[self.method] | labels | {"seed": self.seed}


def ours(tasks: list[tuple[str, int]]) -> list[Entry]:
    return [Entry(task, OURS, labels) for task, labels in tasks]


def baselines(tasks: list[tuple[str, int]]) -> list[Entry]:
    inverse_models = [Entry(task, IDM, labels) for task, labels in tasks]
    return inverse_models + [Entry(task, CLONING, None) for task, _ in tasks if TASKS[task].env]


def routes(tasks: list[tuple[str, int]]) -> list[Entry]:
    """They are the same in the quick part and in the full one."""
    return [Entry(task, method, labels) for task in ROUTE_TASKS for labels in ROUTE_LABELS for method in (OURS, PAPER)]


def finetuning(tasks: list[tuple[str, int]]) -> list[Entry]:
    """The whole default run, without and with rewards. It is the same in the quick part and in the full one."""
    unrewarded = [(task, 0) for task in (*FEW_EPISODES, ONE_EPISODE)]
    return [Entry(task, TUNED, labels) for task, labels in unrewarded + REWARDED]


def halves(tasks: list[tuple[str, int]]) -> list[Entry]:
    """The baselines of `finetuning`, which must have been run: they take as many steps as its first seed did."""
    cloning = [Entry(task, CLONING, None) for task in FEW_EPISODES]
    return cloning + [Entry(task, method, 0) for task in FEW_EPISODES for method in (RELABELLING, GAIFO)]


def demonstrations(tasks: list[tuple[str, int]]) -> list[Entry]:
    """By people, of mixed quality, and of a second task. They are the same in the quick part and in the full one."""
    mixed = [Entry(f"{task}-{part}", OURS, LABELS) for task in MIXED for part in ("mixed", "good")]
    reused = [Entry(task, *how) for task in SECOND_TASKS for how in ((OURS, LABELS), (REUSED, 0))]
    return [Entry(task, method, 0) for task, method in PEOPLE] + mixed + reused


def pixels(tasks: list[tuple[str, int]]) -> list[Entry]:
    """Whole default runs on images, which are only in the full part."""
    runs = [*((game, LABELS) for game in GAMES), *((game, 0) for game in UNLABELLED_GAMES), *OTHER_PIXELS]
    scaled = [Entry(game, method, LABELS) for game in SCALED_GAMES for method in (OURS, *BUDGETS)]
    scaled += [Entry(game, method, None) for game in SCALED_GAMES for method in FROM_SCRATCH]
    return [Entry(task, TUNED, labels) for task, labels in runs] + scaled if tasks is FULL else []


PARTS = {
    "ours": ours,
    "baselines": baselines,
    "routes": routes,
    "finetuning": finetuning,
    "halves": halves,
    "demonstrations": demonstrations,
    "pixels": pixels,
}


def chosen(parts: Iterable[str], full: bool, seeds: int) -> dict[str, Entry]:
    """By name, with the first seed of everything first. Tasks with images, and the `halves`, have only that."""
    first = [entry for part in parts for entry in PARTS[part](FULL if full else QUICK)]
    seeded = [entry for entry in first if not TASKS[entry.task].images and entry not in halves([])]
    later = [replace(entry, seed=seed) for seed in range(1, seeds) for entry in seeded]
    return {entry.name: entry for entry in first + later}
