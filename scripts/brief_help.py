"""A `--help` of only the flags that most users need, for a command that has many."""

import shutil
import textwrap
from collections.abc import Mapping

Groups = Mapping[str, Mapping[str, str]]
"""Under each heading, each flag with its arguments, and what it does."""
EVERYTHING = "--help-all"


def brief_help(program: str, description: str, groups: Groups) -> str:
    width = min(shutil.get_terminal_size().columns, 120)
    column = 4 + max(len(flag) for flags in groups.values() for flag in flags)
    lines = [f"usage: {program} [OPTIONS]", "", textwrap.fill(description, width)]
    for heading, flags in groups.items():
        lines += ["", f"{heading}:"]
        for flag, text in flags.items():
            indents = {"initial_indent": f"  {flag}".ljust(column), "subsequent_indent": " " * column}
            lines.append(textwrap.fill(text, max(width, 2 * column), **indents, break_on_hyphens=False))  # type: ignore[arg-type]
    return "\n".join([*lines, "", f"{EVERYTHING} lists every flag, with its default."])
