"""What every command shares: parsing, signals, errors as one sentence, and warnings without source lines."""

import argparse
import codecs
import io
import json
import os
import re
import shutil
import signal
import sys
import textwrap
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from typing import Any, Protocol

import tyro
from tyro.constructors import ConstructorRegistry, PrimitiveConstructorSpec, PrimitiveTypeInfo

from latent_actions.errors import InputError
from latent_actions.runtime.interrupts import Stopped, stopping_on_signals
from latent_actions.runtime.memory import keep_freed_memory
from latent_actions.runtime.ranks import RankLost, rank
from latent_actions.runtime.terminal import as_text, text_only
from latent_actions.runtime.trust import VARIABLE, trust
from latent_actions.scripts.brief_help import EVERYTHING, brief_help

IMPORTING = "--import MODULE first imports a module that you trust, and lets a stored run or checkpoint name its code."
COLOUR = re.compile(r"\x1b\[[\d;]*m")


class Command(Protocol):
    def run(self) -> None: ...


def execute(command: type[Command], arguments: Sequence[str] | None = None, program: str | None = None) -> int:
    """Parse and run one command, and return the exit status."""
    _print_anything()
    try:
        with stopping_on_signals(), _quiet_log_writer(), _own_variables(), warnings.catch_warnings():
            warnings.showwarning = _show_warning
            parsed = _parse(command, _after_imports(arguments), program)
            keep_freed_memory()
            with text_only():
                parsed.run()
    except (InputError, RankLost) as error:
        _complain(f"error: {error}")
        return 1
    except BrokenPipeError:
        _complain("error: the program that read this output has closed the pipe.")
        return 1
    except OSError as error:
        _complain(f"error: {error}; check the path, its permissions and the free space.")
        return 1
    except KeyboardInterrupt as stop:
        _complain("interrupted; run the same command again to go on.")
        return 128 + (stop.number if isinstance(stop, Stopped) else signal.SIGINT)
    return 0


def _print_anything() -> None:
    """Output that is redirected on Windows is in a code page, which lacks our arrow and most of the world's names."""

    def spelled(error: UnicodeError) -> tuple[str | bytes, int]:
        escaped, end = codecs.backslashreplace_errors(error)
        return str(escaped).replace(r"\u2192", "->"), end

    codecs.register_error("latent-actions", spelled)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper) and stream.errors in ("strict", "surrogateescape"):
            stream.reconfigure(errors="latent-actions")


def _complain(sentence: str) -> None:
    print(as_text(f"rank {rank()}: {sentence}" if rank() else sentence), file=sys.stderr)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    if not rank():  # The other ranks would only repeat it.
        # Gymnasium puts its own colour and prefix into the text.
        _complain("warning: " + COLOUR.sub("", str(message)).removeprefix("WARN: "))


@contextmanager
def _own_variables() -> Iterator[None]:
    """What `--import` allows ends with its command. Colours that were forced would only be spelled out."""
    before = {name: os.environ.get(name) for name in (VARIABLE, "FORCE_COLOR")}
    os.environ.pop("FORCE_COLOR", None)
    try:
        yield
    finally:
        os.environ.pop(VARIABLE, None)
        os.environ.update({name: value for name, value in before.items() if value is not None})


@contextmanager
def _quiet_log_writer() -> Iterator[None]:
    """On a full disk TensorBoard's thread prints a traceback, and then raises the same error in ours."""
    report = threading.excepthook

    def hook(failure: threading.ExceptHookArgs) -> None:
        if not (isinstance(failure.exc_value, OSError) and type(failure.thread).__module__.startswith("tensorboard")):
            report(failure)

    threading.excepthook = hook
    try:
        yield
    finally:
        threading.excepthook = report


def _after_imports(arguments: Sequence[str] | None) -> list[str]:
    """Follow --import first, as the names that a module registers may be among the other arguments."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--import", dest="modules", action="append", default=[])
    imports, rest = parser.parse_known_args(arguments)
    trust(*imports.modules)
    return rest


def _parse(command: type[Command], arguments: Sequence[str], program: str | None) -> Command:
    """tyro catches a setting's `InputError` and boxes it as a parsing error, so it is taken back out."""
    if (usual := getattr(command, "usual_flags", None)) and {"-h", "--help"} & set(arguments):
        print(brief_help(program or sys.argv[0], command.__doc__ or "", usual))
        sys.exit(0)
    registry = ConstructorRegistry()
    registry.primitive_rule(_json_rule)
    options = (tyro.conf.OmitArgPrefixes, tyro.conf.FlagCreatePairsOff)
    try:
        with redirect_stderr(io.StringIO()) as complaint:
            return tyro.cli(
                command,
                args=["--help"] if EVERYTHING in arguments else arguments,
                prog=program,
                description=_description(command),
                config=options,
                registry=registry,
            )
    except SystemExit as stop:
        cause = stop.__context__
        while cause is not None and not isinstance(cause, InputError):
            cause = cause.__context__
        if cause is not None:
            raise cause from None
        sys.stderr.write(as_text(COLOUR.sub("", complaint.getvalue())))
        raise


def _description(command: type[Command]) -> str:
    """tyro does not wrap this text, and keeps a line break only before an indented line."""
    width = min(shutil.get_terminal_size().columns, 120)
    wrapper = textwrap.TextWrapper(width, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False)
    return "\n".join(wrapper.fill(" ".join(text.split())) for text in (command.__doc__ or "", IMPORTING))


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
