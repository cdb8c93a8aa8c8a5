"""Commands in processes of their own, which signal themselves at a chosen moment."""

import multiprocessing
import os
import re
import shlex
import signal
import sys
import zlib
from pathlib import Path

from torch.optim.optimizer import register_optimizer_step_post_hook

from latent_actions.envs import episode_log
from latent_actions.envs.world import WorldEnv
from latent_actions.scripts.main import main
from latent_actions.storage import resuming
from tests import toy

# Forks of one server, so that torch is imported once and not for every kill.
PROCESSES = multiprocessing.get_context("forkserver")
OURS = [
    __name__,
    "latent_actions.agents.pipeline",
    "latent_actions.agents.methods.lapo",
    "latent_actions.agents.reports.summary",
    "latent_actions.lapo.dynamics.mixture.model",
    "latent_actions.lapo.policies.backbones",
    "latent_actions.scripts.train",
    "latent_actions.envs.point_mass",
]
PROCESSES.set_forkserver_preload([*OURS, "torch._dynamo", "torch.utils.tensorboard", "typeguard"])


def start(line, trap, *arguments):
    """Run a command line in the working folder, after `trap(*arguments)`. What it prints goes to `printed`."""
    process = PROCESSES.Process(target=_run, args=(line, trap, arguments), daemon=True)
    process.start()
    return process


def run(line, trap, *arguments):
    """The exit status, which is minus the signal if one killed the process."""
    process = start(line, trap, *arguments)
    process.join()
    return process.exitcode


def _run(line, trap, arguments):
    sys.stdout = sys.stderr = Path("printed").open("w", buffering=1)  # noqa: SIM115
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A test run in the background inherits it ignored.
    toy.shrink()
    trap(*arguments)
    sys.exit(main(shlex.split(line)))


def _countdown(count, action):
    def call(*_):
        nonlocal count
        count -= 1
        if count == 0:
            action()

    return call


def _signal(*numbers):
    return lambda: [signal.raise_signal(number) for number in numbers]


def at_update(count, numbers, seconds_between_saves=1e9):
    resuming.SECONDS_BETWEEN_SAVES = seconds_between_saves
    register_optimizer_step_post_hook(_countdown(count, _signal(*numbers)))


def at_environment_step(count, number, seconds_between_saves=1e9):
    resuming.SECONDS_BETWEEN_SAVES = seconds_between_saves
    step, tick = WorldEnv.step, _countdown(count, _signal(number))
    WorldEnv.step = lambda *arguments: tick() or step(*arguments)


def at_episode(count, number, seconds_between_saves=1e9, seconds_worth_saving=0):
    resuming.SECONDS_BETWEEN_SAVES, episode_log.SECONDS_WORTH_SAVING = seconds_between_saves, seconds_worth_saving
    add, tick = episode_log.EpisodeLog.add, _countdown(count, _signal(number))
    episode_log.EpisodeLog.add = lambda *arguments: add(*arguments) or tick()


def at_each_new_write(skipped, events=("os.rename", "shutil.rmtree")):
    """Die just before any rename or deletion that no earlier process in this folder died at, bar `skipped` paths."""
    episode_log.SECONDS_WORTH_SAVING = 1e9
    deaths = Path("deaths")
    deaths.touch()
    seen = deaths.read_text().splitlines()

    def hook(event, arguments):
        if event in events and os.path.lexists(path := str(arguments[0])):
            # The same JSON files are written again and again, and each new content is another moment.
            content = Path(path).read_bytes() if re.search(r"(config|metrics)\.json", path) else b""
            moment = re.sub(r"shard-.*?npy", "shard", f"{event} {path} {zlib.crc32(content)}")
            if moment not in seen and not re.search(skipped, path):
                deaths.write_text("\n".join([*seen, moment]))
                signal.raise_signal(signal.SIGKILL)

    sys.addaudithook(hook)


def pause_at_update(connection):
    """Say that training has begun, and wait. A forked worker, as an environment may have, waits as well."""

    def pause():
        if os.fork():
            connection.send("training")
        connection.poll(600)
        os._exit(0)

    register_optimizer_step_post_hook(_countdown(1, pause))


def limit_files_to(size):
    import resource

    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
