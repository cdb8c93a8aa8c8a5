"""`latent-actions COMMAND ...`"""

import sys
from collections.abc import Sequence
from importlib import import_module

from latent_actions import __version__

COMMANDS = {
    "collect": "Record a noisy demonstrator.",
    "convert": "Store videos, images, arrays or a Minari dataset as a dataset.",
    "diagnose": "Say whether latent actions can be trusted.",
    "train": "Turn recordings into a Stable-Baselines3 agent.",
    "train-encoder": "Learn a state encoder that comes out the same every time.",
    "evaluate": "Measure an agent's return on unseen episodes.",
    "label": "Write transitions' codes and actions, or pick some to label.",
    "play": "Drive the learned model with the keyboard, or as a GIF.",
    "export": "Write an agent as ONNX, to run without this package.",
    "report": "Write an HTML page about a run or a sweep, or compare runs.",
    "sweep": "Train a grid of games, seeds and settings, here or on Slurm.",
}


def main(arguments: Sequence[str] | None = None) -> int:
    name, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if name in ("-h", "--help"):
        lines = "".join(f"  {command:<15}{summary}\n" for command, summary in COMMANDS.items())
        print(f"usage: latent-actions COMMAND [OPTIONS]\n\n{lines}\nlatent-actions COMMAND --help lists the options.")
        return 0
    if name == "--version":
        print(__version__)
        return 0
    if name not in COMMANDS:
        print(f"error: there is no command {name!r}; use one of {', '.join(COMMANDS)}.", file=sys.stderr)
        return 2
    from latent_actions.scripts.shell import execute

    module = import_module(f"latent_actions.scripts.{name.replace('-', '_')}")
    return execute(module.Command, rest, f"latent-actions {name}")


if __name__ == "__main__":
    sys.exit(main())
