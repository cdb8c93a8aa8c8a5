"""Writing files so that a crash leaves the old version or the new one, and reading versioned manifests."""

import csv
import errno
import hashlib
import io
import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from latent_actions.errors import InputError

PathLike = str | os.PathLike[str]
PARTIAL, LOCK, UNFINISHED = ".partial", ".lock", "unfinished"
SPARE_BYTES = 2**20
"""Left free by a large write, for the manifest that follows it."""


@contextmanager
def replacing(path: Path, size: int | None = None) -> Iterator[IO[bytes]]:
    """Yield a binary file that takes the place of `path` once it is whole and synced.

    Give the `size` in bytes of a large file, and a disk without room for it is refused before it is filled.
    """
    if size is not None:
        require_space(path.parent, size)
    partial = path.with_name(path.name + PARTIAL)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
        _sync_folder(path.parent)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise InputError(
            f"There is no room to write {path} ({error.strerror}), and what was saved before is kept; "
            "free some space and try again."
        ) from error
    finally:
        with suppress(OSError):
            partial.unlink()


def require_space(folder: Path, size: int) -> None:
    """Refuse to write `size` bytes to `folder`, which need not exist yet, if they would not fit."""
    usage = shutil.disk_usage(next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists()))
    # Some network and FUSE file systems report no size at all.
    if usage.total and usage.free < size + SPARE_BYTES:
        raise InputError(
            f"Writing {folder} takes {(size + SPARE_BYTES) / 1e6:,.1f} MB and its disk has {usage.free / 1e6:,.1f} MB "
            "free; free some space and try again."
        )


def _sync_folder(folder: Path) -> None:
    """Keep renames in their order through a power cut, on the systems that can."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def remove(path: Path) -> None:
    """Delete a file or a folder, if it is there. A kill never leaves half of a folder under its own name."""
    doomed = path if path.suffix == PARTIAL else path.with_name(path.name + PARTIAL)
    if doomed.is_dir() and not doomed.is_symlink():
        shutil.rmtree(doomed)
    doomed.unlink(missing_ok=True)
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path.rename(doomed))
    path.unlink(missing_ok=True)


def write_json(path: Path, content: Any, *, indent: int | None = 2) -> None:
    with replacing(path) as file:
        file.write(json.dumps(content, indent=indent).encode() + b"\n")


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    """A row's cell is empty where it lacks the column, and its other keys are left out."""
    content = io.StringIO()
    writer = csv.DictWriter(content, columns, extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    with replacing(path) as file:
        file.write(content.getvalue().encode())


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


def is_scaffolding(path: Path, *own_files: str) -> bool:
    """Whether `path` is there only while a folder is being written: its lock, its checkpoints, or a temporary file."""
    return path.name in (LOCK, UNFINISHED) or any(path.match(pattern + PARTIAL) for pattern in own_files)


def claim_folder(folder: Path, manifest: str, kind: str, version: int, own_files: str) -> None:
    """Make sure that `folder` is new, empty, or holds only a `kind` of ours, and clear what a killed write left."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, and a {kind} is saved as a folder; choose another path.")
    listed = ""
    if (folder / manifest).exists():
        listed = json.dumps(read_manifest(folder / manifest, kind, version))
    elif not all(file.match(own_files) or is_scaffolding(file, own_files, manifest) for file in folder.glob("*")):
        raise InputError(f"{folder} holds files that are not a latent-actions {kind}; choose a new or empty folder.")
    folder.mkdir(parents=True, exist_ok=True)
    in_use = set(listed.split('"'))
    for file in [*folder.glob(own_files), *folder.glob(own_files + PARTIAL), folder / (manifest + PARTIAL)]:
        if file.name not in in_use:
            file.unlink(missing_ok=True)


def file_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]
