"""Finding a checkpoint, and what the RL Zoo or a training script left beside it. Nothing here imports torch."""

import math
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from latent_actions.errors import InputError
from latent_actions.storage.files import is_ours, reading

STATISTICS = ("vecnormalize.pkl", "vec_normalize.pkl")
ARGUMENTS, CONFIG = "args.yml", "config.yml"
STACK = "VecFrameStack"
PASSIVE = ("VecMonitor", "VecCheckNan", "VecVideoRecorder", "VecTransposeImage")
"""Vector wrappers that change nothing that a policy would notice."""


@dataclass(frozen=True)
class CheckpointFiles:
    """The `archive`, and any `VecNormalize` statistics. `arguments` and `config` are the Zoo's records of training."""

    archive: Path
    statistics: Path | None = None
    arguments: dict[str, Any] = field(default_factory=dict)
    config: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def at(cls, path: Path) -> "CheckpointFiles":
        """`path` is a Zoo folder, or an archive, with or without its suffix."""
        path = _archive_in(path) if is_zoo_folder(path) else path
        archive = Path(f"{path}.zip") if not path.is_file() and Path(f"{path}.zip").is_file() else path
        records = next((folder for folder in _record_folders(archive.parent) if _owns(folder, archive)), None)
        # CheckpointCallback's name comes first, as those statistics are of that very moment.
        own = re.sub(r"_(\d+_steps)$", r"_vecnormalize_\1", archive.stem)
        places = [archive.with_name(f"{own}.pkl")] if own != archive.stem else []
        places += [(records or archive.parent) / name for name in STATISTICS]
        statistics = next((file for file in places if file.is_file()), None)
        if records is None:
            return cls(archive, statistics)
        return cls(archive, statistics, _read_yaml(records / ARGUMENTS), _read_yaml(records / CONFIG))

    @property
    def wrappers(self) -> list[tuple[str, dict[str, Any]]]:
        """The import path and settings of each, from the innermost."""
        return self._listed("env_wrapper")

    @property
    def frames(self) -> int:
        """How many are stacked."""
        stacks = [settings["n_stack"] for name, settings in self._listed("vec_env_wrapper") if name.endswith(STACK)]
        return int(self.config.get("frame_stack") or 1) * math.prod(map(int, stacks))

    @property
    def vector_wrappers(self) -> tuple[str, ...]:
        """The others that change what the policy sees or does."""
        return tuple(name for name, _ in self._listed("vec_env_wrapper") if not name.endswith((STACK, *PASSIVE)))

    @property
    def environment(self) -> dict[str, Any]:
        """`env` and `env_kwargs`, as in a run's settings. The config's are those that it trained with."""
        settings = self.config.get("env_kwargs") or self.arguments.get("env_kwargs")
        return {"env": self.arguments.get("env"), "env_kwargs": settings}

    def _listed(self, key: str) -> list[tuple[str, dict[str, Any]]]:
        listed = self.config.get(key) or []
        entries = listed if isinstance(listed, list) else [listed]
        pairs: Any = (next(iter(entry.items())) if isinstance(entry, dict) else (entry, {}) for entry in entries)
        return [(str(name), settings or {}) for name, settings in pairs]

    @property
    def normalises_observations(self) -> bool:
        """By the Zoo's record, which is a flag, a dict or the text of one."""
        setting = self.config.get("normalize")
        return bool(setting) and not re.search(r"norm_obs\W+False", str(setting))


def is_factory(policy: object) -> bool:
    """Whether a `--policy` is `module:factory`. A file of that name comes first."""
    return bool(re.fullmatch(r"[\w.]+:\w+", str(policy))) and not any(
        Path(f"{policy}{end}").exists() for end in ("", ".zip")
    )


def is_zoo_folder(path: Path) -> bool:
    return path.is_dir() and bool(_record_folders(path))


def is_run_folder(path: Path) -> bool:
    """Any other folder is taken for one, and refused as one if it is not."""
    return path.is_dir() and not is_zoo_folder(path)


def _record_folders(folder: Path) -> list[Path]:
    """The Zoo keeps its records in a folder named for the environment, and on Hugging Face beside the archive."""
    if is_ours(folder):
        return []
    found = [*sorted(folder.glob(f"*/{ARGUMENTS}")), *folder.glob(ARGUMENTS)]
    return [file.parent for file in found if file.with_name(CONFIG).is_file()]


def _owns(records: Path, archive: Path) -> bool:
    beside = records == archive.parent
    return beside or bool(re.fullmatch(rf"{re.escape(records.name)}|best_model|rl_model_\d+_steps", archive.stem))


def _archive_in(folder: Path) -> Path:
    archives = sorted(folder.glob("*.zip"))
    archives = [archive for archive in archives if archive.with_suffix("") in _record_folders(folder)] or archives
    if len(archives) != 1:
        names = ", ".join(archive.name for archive in archives) or "no .zip file"
        raise InputError(f"The Zoo folder {folder} holds {names}; give the path of one checkpoint.")
    return archives[0]


class _PlainLoader(yaml.SafeLoader):
    """Reads what is tagged as a Python object as the plain data under the tag."""

    def untagged(self, tag: str, node: yaml.Node) -> Any:
        if isinstance(node, yaml.SequenceNode):
            items = self.construct_sequence(node, deep=True)
            return dict(*items) if tag.endswith("OrderedDict") else items
        if isinstance(node, yaml.MappingNode):
            return self.construct_mapping(node, deep=True)
        return tag.removeprefix("name:")


_PlainLoader.add_multi_constructor("tag:yaml.org,2002:python/", _PlainLoader.untagged)


def _read_yaml(path: Path) -> dict[str, Any]:
    with reading(path):
        return dict(yaml.load(path.read_bytes(), _PlainLoader))
