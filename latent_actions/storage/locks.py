"""One writer to a folder, by a lock that the system releases when its holder dies."""

import errno
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from latent_actions.errors import InputError
from latent_actions.storage.files import LOCK

_UNSUPPORTED = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Refuse any other writer of `folder` for the duration. The holder may lock it again.

    The folder is made if need be, and taken away again if nothing was put in it.
    """
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, and this is saved as a folder; choose another path.")
    path = folder.resolve() / LOCK
    # A soft lock is a mere file, which a killed holder would leave in everybody's way.
    lock = FileLock(path, blocking=False, is_singleton=True, fallback_to_soft=False)
    with ExitStack() as held:
        held.callback(_tidy, [parent.rmdir for parent in path.parents if not parent.exists()])
        try:
            held.enter_context(lock)
        except Timeout as error:
            cure = "let that one end, or choose another folder"
            raise InputError(f"{folder} is being written by another process; {cure}.") from error
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise
            warnings.warn("This file system has no locks, so a second process would not be refused.", stacklevel=1)
        if lock.lock_counter <= 1:
            # filelock would leave the file. It goes before the release, after which it may be the next holder's.
            held.callback(_tidy, [path.unlink])
        yield


def _tidy(removals: Iterable[Callable[[], None]]) -> None:
    with suppress(OSError):
        for remove in removals:
            remove()
