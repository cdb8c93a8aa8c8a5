"""Writing files so that a crash leaves the old version or the new one, and reading versioned manifests."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from latent_actions.errors import InputError

PathLike = str | os.PathLike[str]
PARTIAL = ".partial"


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Yield a binary file that takes the place of `path` once it is whole and synced."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + PARTIAL)
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, content: Any, *, indent: int | None = 2) -> None:
    with replacing(path) as file:
        file.write(json.dumps(content, indent=indent).encode() + b"\n")


def write_manifest(path: Path, kind: str, version: int, content: dict[str, Any], *, indent: int | None = 2) -> None:
    write_json(path, {"format": f"latent-actions/{kind}", "format_version": version, **content}, indent=indent)


def read_manifest(path: Path, kind: str, version: int) -> dict[str, Any]:
    """Read the manifest of a stored `kind` of thing, written in format `version` or an earlier one."""
    if not path.is_file():
        raise InputError(f"{path.parent} is not a saved {kind}, as it has no {path.name}; check the path.")
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is damaged ({error}); restore it from a copy or make it again.") from error
    if not isinstance(content, dict) or content.get("format") != f"latent-actions/{kind}":
        raise InputError(f"{path} does not describe a latent-actions {kind}; check the path.")
    found = content.get("format_version")
    if not isinstance(found, int) or found > version:
        raise InputError(f"{path} has format version {found} and this release reads up to {version}; upgrade it.")
    return content


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever a damaged stored file makes its parser raise into one sentence that names it."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(
            f"{path} is damaged or incomplete ({type(error).__name__}: {cause}); "
            "restore it from a copy or make it again."
        ) from error


def member(folder: Path, name: str) -> Path:
    """The file that a manifest calls `name`, which must lie in the manifest's own folder."""
    if Path(name).name != name or name in ("", ".."):
        raise InputError(f"The manifest in {folder} points outside its folder, to {name!r}; restore it from a copy.")
    return folder / name


def claim_folder(folder: Path, manifest: str, kind: str, version: int, own_files: str) -> None:
    """Make sure that `folder` is new, empty, or holds only a `kind` of ours (or an interrupted write of one)."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, and a {kind} is saved as a folder; choose another path.")
    if (folder / manifest).exists():
        read_manifest(folder / manifest, kind, version)
    elif folder.exists() and any(not (f.match(own_files) or f.suffix == PARTIAL) for f in folder.iterdir()):
        raise InputError(f"{folder} holds files that are not a latent-actions {kind}; choose a new or empty folder.")
    folder.mkdir(parents=True, exist_ok=True)


def file_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]
