"""`latent-actions collect`"""

import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from latent_actions.agents.runs.settings import Recording
from latent_actions.errors import InputError
from latent_actions.scripts.shell import execute


@dataclass(frozen=True, kw_only=True)
class Command(Recording):
    """Record a noisy demonstrator. The same command again resumes."""

    env: str
    """A Gymnasium id, package:id if another package registers it, or module:factory."""
    steps: int
    """How many transitions to record."""
    out: Path
    """The dataset folder to write."""
    shift: Literal["auto", "starts", "actions"] | None = None
    """Make 128 environments for an encoder, by start states or by biased actions, in episodes of one step."""
    policies: tuple[Path, ...] = ()
    """Several of --policy, which share the steps. Each is an environment, numbered from 0."""
    no_actions: bool = False
    """Store no actions, rewards or hidden states."""
    keys: tuple[str, ...] = ()
    """The entries of Dict observations to keep: by default, all that are numbers."""
    symbols: bool | None = None
    """Whether whole numbers are symbols, and not magnitudes or pixels. By default, in a small grid of few values."""
    seed: int = 0
    force: bool = False
    """Replace a dataset that --out already holds, finished or not."""

    def __post_init__(self) -> None:
        self._fold_procgen_flags(self.env)
        if self.policy and self.policies:
            raise InputError("Both --policy and --policies were given; choose one.")

    @property
    def observing(self) -> dict[str, Any]:
        return {"keys": self.keys, "symbols": self.symbols}

    def run(self) -> None:
        from latent_actions.agents.runs.folder import DATA
        from latent_actions.agents.runs.recording import record, recording_fingerprint
        from latent_actions.data import Trajectories, store
        from latent_actions.data.parts import described
        from latent_actions.scripts.outputs import refuse_inputs
        from latent_actions.storage.resuming import fingerprint, resumable

        policies = [self.policy] if self.policy else self.policies
        refuse_inputs([self.out], [path for policy in policies for path in (policy, policy / DATA)])
        settings = recording_fingerprint(self.env, self.steps, self, self.seed)
        if self.epsilon is None and self.temperature is None and self.noise is None:
            settings = fingerprint(settings, "noise by trial")
        more: dict[str, Any] = {"shift": self.shift}
        if self.shift or self.policies:
            each = [replace(self, policy=policy, policies=()) for policy in self.policies]
            settings = fingerprint(settings, self.shift, [recording_fingerprint(None, 0, one, 0) for one in each])
        if self.policies:
            from latent_actions.agents import load_demonstrator

            more["policy"] = [load_demonstrator(policy) for policy in self.policies]
        with resumable(self.out, "recording", settings, force=self.force) as resumed:
            if (self.out / store.MANIFEST).exists() and not (self.force or resumed):
                raise InputError(f"{self.out} is not empty; choose another --out, or add --force to replace a dataset.")
            store.claim(self.out)
            data = record(self.env, self.steps, self, self.seed, progress=True, **more)
            (data.without_actions() if self.no_actions else data).save(self.out)
            # The recording is mapped from its checkpoints, and NFS cannot delete a folder of open files.
            data = Trajectories.load(self.out)
        print(f"{data} → {self.out}")
        if reading := described(data.capture.parts):
            print(f"Observations are read as {reading}")


if __name__ == "__main__":
    sys.exit(execute(Command))
