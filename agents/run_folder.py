"""A run on disk, and which of its stages a new command may reuse."""

import hashlib
import json
import platform
import shutil
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

from latent_actions import __version__
from latent_actions.agents.settings import STAGES, Stage
from latent_actions.errors import InputError
from latent_actions.files import PARTIAL, read_manifest, reading, write_json, write_manifest

FORMAT_VERSION = 1
CONFIG, METRICS = "config.json", "metrics.json"
PACKAGES = ("torch", "numpy", "scipy", "gymnasium", "stable-baselines3")
# What each stage leaves behind. The model folder also takes in the policy and the decoder as they are learned.
OUTPUTS: dict[Stage, tuple[str, ...]] = {
    "data": ("data",),
    "actions": ("lapo", "tensorboard/actions"),
    "policy": ("tensorboard/policy",),
    "decoder": ("decoded", "agent.zip", "tensorboard/decoder"),
    "finetune": ("finetuned", "agent.zip", "tensorboard/finetune"),
}


def fingerprint(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:16]


@dataclass
class RunFolder:
    """
    Attributes:
        settings: As JSON.
        stages: For each finished stage, the fingerprint of its settings and inputs.
        metrics: What has been measured so far.
    """

    path: Path
    settings: dict[str, Any] = field(default_factory=dict)
    stages: dict[Stage, str] = field(default_factory=dict)
    metrics: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def open(cls, path: Path) -> "RunFolder":
        config = read_manifest(path / CONFIG, "run", FORMAT_VERSION)
        with reading(path / CONFIG):
            run = cls(path, config["settings"], config["stages"])
        if (path / METRICS).exists():
            with reading(path / METRICS):
                run.metrics = json.loads((path / METRICS).read_bytes())
        return run

    @classmethod
    def open_or_new(cls, path: Path) -> "RunFolder":
        """Writes nothing."""
        if (path / CONFIG).exists():
            return cls.open(path)
        if path.exists() and (not path.is_dir() or any(file.suffix != PARTIAL for file in path.iterdir())):
            raise InputError(f"{path} already holds something that is not a run; choose another --out.")
        return cls(path)

    def stale(self, fingerprints: dict[Stage, str]) -> list[Stage]:
        """The first finished stage that was made from other settings or inputs, and all finished ones after it."""
        finished = [stage for stage in STAGES if stage in self.stages]
        changed = [self.stages[stage] != fingerprints.get(stage) for stage in finished]
        return finished[changed.index(True) :] if any(changed) else []

    def discard(self, stages: list[Stage], keep: list[Path]) -> None:
        """Forget `stages` and delete their files, except for any inputs that the new command names in `keep`."""
        for stage in stages:
            del self.stages[stage]
        self.save()
        for path in (self.path / name for stage in stages for name in OUTPUTS[stage]):
            if any(kept.resolve().is_relative_to(path.resolve()) for kept in keep):
                continue
            if path.is_dir():
                shutil.rmtree(path)
            path.unlink(missing_ok=True)

    def finish(self, stage: Stage, stage_fingerprint: str) -> None:
        self.stages[stage] = stage_fingerprint
        self.save()

    def save(self) -> None:
        versions = {"python": platform.python_version(), "latent-actions": __version__}
        versions |= {package: version(package) for package in PACKAGES}
        config = {"settings": self.settings, "stages": self.stages, "versions": versions}
        write_manifest(self.path / CONFIG, "run", FORMAT_VERSION, config)
        write_json(self.path / METRICS, self.metrics)

    def latest_agent(self) -> Path:
        if "decoder" not in self.stages:
            raise InputError(f"{self.path} has no agent yet; train it up to the decoder, with labels or an --env.")
        return self.path / ("finetuned" if "finetune" in self.stages else "decoded")
