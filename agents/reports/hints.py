"""Commands that a message suggests, ready to paste into a shell."""

import os
import shlex
import subprocess
import sys
from pathlib import Path


def command_line(command: str, path: Path) -> str:
    name = f"{os.curdir}{os.sep}{path}" if str(path).startswith("-") else str(path)  # Or it would be read as a flag.
    return (subprocess.list2cmdline if sys.platform == "win32" else shlex.join)(["latent-actions", command, name])
