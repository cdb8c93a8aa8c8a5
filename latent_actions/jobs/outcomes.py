"""What a job leaves: a result or a failure, and a log."""

import os
import re
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from latent_actions.jobs.task import Failure


@dataclass(frozen=True)
class Outcome:
    """What a job returned or, if there is a `failure`, why it did not. The `log` holds all that it printed.

    An `adopted` job was started by an earlier command, and did what that one asked of it.
    """

    name: str
    log: Path
    value: Any = None
    failure: str | None = None
    adopted: bool = False

    @classmethod
    def of(cls, name: str, logs: Path, result: Any, adopted: bool = False) -> "Outcome":
        if isinstance(result, Failure):
            return cls(name, log_of(name, logs), failure=" ".join(result.cause.split()), adopted=adopted)
        return cls(name, log_of(name, logs), result, adopted=adopted)


def log_of(name: str, logs: Path) -> Path:
    """A link to the log of the job's latest attempt."""
    return logs / (re.sub(r"[^\w=,.+-]", "_", name) + ".log")


def link_log(name: str, logs: Path, log: Path) -> None:
    log_of(name, logs).unlink(missing_ok=True)
    log_of(name, logs).symlink_to(os.path.relpath(log, logs.resolve()))


def attempt_folder(logs: Path, prefix: str) -> Path:
    """A new place for logs and pickles, so that no earlier attempt's result is ever read."""
    return logs.resolve() / "submitit" / f"{prefix}{uuid.uuid4().hex[:12]}"
