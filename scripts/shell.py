"""What every command shares: parsing, errors as one sentence, and warnings without source lines."""

import ctypes
import json
import sys
import warnings
from collections.abc import Sequence
from typing import Any, Protocol

import tyro
from tyro.constructors import ConstructorRegistry, PrimitiveConstructorSpec, PrimitiveTypeInfo

from latent_actions.errors import InputError


class Command(Protocol):
    def run(self) -> None: ...


def execute(command: type[Command], arguments: Sequence[str] | None = None, program: str | None = None) -> int:
    """Parse and run one command, and return the exit status."""
    registry = ConstructorRegistry()
    registry.primitive_rule(_json_rule)
    options = (tyro.conf.OmitArgPrefixes, tyro.conf.FlagCreatePairsOff)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(f"warning: {message}", file=sys.stderr)
            parsed = tyro.cli(command, args=arguments, prog=program, config=options, registry=registry)
            keep_freed_memory()
            parsed.run()
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except OSError as error:
        print(f"error: {error}; check the path, its permissions and the free space.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("interrupted; finished stages are kept.", file=sys.stderr)
        return 130
    return 0


def keep_freed_memory() -> None:
    """Stop glibc from handing each large tensor back to the system, which costs a third of a step on images.

    This holds for the whole process, so only programs call it, and the library never does.
    """
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        trim_threshold, mmap_threshold = -1, -3
        mallopt(trim_threshold, 2**29)
        mallopt(mmap_threshold, 2**25)


def _json_object(words: list[str]) -> dict[str, Any]:
    try:
        value = json.loads(words[0])
    except ValueError:
        value = None
    if not isinstance(value, dict):
        raise InputError(f"{words[0]!r} is not a JSON object; write settings like '{{\"distractors\": 3}}'.")
    return value


def _json_rule(info: PrimitiveTypeInfo) -> PrimitiveConstructorSpec | None:
    if info.type != dict[str, Any]:
        return None
    return PrimitiveConstructorSpec(
        nargs=1,
        metavar="JSON",
        instance_from_str=_json_object,
        is_instance=lambda value: isinstance(value, dict),
        str_from_instance=lambda value: [json.dumps(value)],
    )
