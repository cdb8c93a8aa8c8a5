"""Names for the parts that a user can replace: ours by a word, and anyone's as `module:Class`."""

import importlib
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, Generic, TypeVar

from latent_actions.errors import InputError

T = TypeVar("T")


class Registry(Generic[T]):
    """The implementations of one interface, whose base class names this registry in its `registry` attribute.

    A name can come from a stored file, which must not be able to run code. So `registry[name]` never imports a
    user's module, and only `load`, which is for names that the user gave, does.

    Args:
        built_in: Our own, as `module:Class`. They are imported on first use, so that `--help` needs no torch.
        reserved: Words, such as "auto", that stand for a choice among them.
        accepts: What counts as an implementation, where that is not a subclass.
    """

    def __init__(
        self,
        kind: str,
        built_in: Mapping[str, str],
        reserved: tuple[str, ...] = (),
        accepts: Callable[[Any], bool] | None = None,
    ) -> None:
        self.kind, self.built_in, self.reserved = kind, built_in, reserved
        self._accepts = accepts or (lambda part: isinstance(part, type) and getattr(part, "registry", None) is self)
        self._known: dict[str, T] = {}
        self._aliases: dict[str, str] = {}

    def name_of(self, part: str | T) -> str:
        """The name to store, which means the same in another process: a word of ours, or `module:Class`."""
        if isinstance(part, str) and part in self.reserved:
            return part
        if isinstance(part, str):
            name = self._aliases.get(part, part)
            if name not in self.built_in and not all(name.partition(":")):
                choices = "".join(f"{choice!r}, " for choice in (*self.reserved, *self.built_in, *self._aliases))
                raise InputError(f"There is no {self.kind} {part!r}; give {choices}{'or ' * bool(choices)}module:name.")
            return name
        if not self._accepts(part):
            raise InputError(f"{part!r} is not a {self.kind}; see docs/extending.md for what one is made from.")
        path = _path_of(part)
        # Lambdas, local classes and callable objects share their names with their likes.
        while ("<" in path or not hasattr(part, "__qualname__")) and self._known.get(path, part) is not part:
            path += "'"
        self._known[path] = part
        return next((name for name, ours in self.built_in.items() if ours == path), path)

    def add(self, name: str, part: T) -> None:
        if name in (*self.reserved, *self.built_in):
            raise InputError(f"The name {name!r} is taken by a built-in {self.kind}; choose another.")
        self._aliases[name] = self.name_of(part)

    def load(self, name: str | None) -> None:
        """Import the module behind a `name_of` that the user gave, if it has one."""
        if name and ":" in name and name not in self._known:
            import_module(name.partition(":")[0])
            self[name]  # It refuses a name that the module lacks.

    def __getitem__(self, name: str) -> T:
        if isinstance(name, str) and (path := self._aliases.get(name, name)) in self._known:
            return self._known[path]
        name = self.name_of(name)
        module, _, attribute = self.built_in.get(name, name).partition(":")
        if name in self.built_in:
            return getattr(importlib.import_module(module), attribute)
        if module not in sys.modules:
            raise InputError(
                f"The {self.kind} {name} is not imported, and a stored name never imports anything; if you trust "
                f"that module, `import {module}` first, or add --import {module} to the command."
            )
        part: Any = sys.modules[module]
        for key in attribute.split("."):  # Through `__dict__`, as a module's `__getattr__` may import others.
            part = getattr(part, "__dict__", {}).get(key)
        if not self._accepts(part):
            raise InputError(f"The module {module} has no {self.kind} called {attribute}; check the name.")
        return part

    def __iter__(self) -> Iterator[T]:
        """Those that were registered, the latest first, and then ours."""
        return (self[name] for name in (*reversed(self._aliases), *self.built_in))


LOSSES: Registry[Any] = Registry("loss function", {}, accepts=callable)


def register(name: str) -> Callable[[type[T]], type[T]]:
    """A class decorator that gives a short `name` to your model, backbone, decoder, method or action space."""
    if not isinstance(name, str):
        raise InputError('register takes a name; write @register("mine") above the class.')

    def add(part: type[T]) -> type[T]:
        if not isinstance(registry := getattr(part, "registry", None), Registry):
            raise InputError(
                f"{part!r} cannot be registered; subclass LatentActionModel, Backbone, Decoder, ActionSpec or Method."
            )
        registry.add(name, part)
        return part

    return add


def import_module(name: str) -> ModuleType:
    """Import a module that the user named. A console script, unlike `python`, does not look in the working folder."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        return importlib.import_module(name)
    except (ModuleNotFoundError, ValueError) as error:
        raise InputError(f"{name!r} cannot be imported ({error}); install it, or run from its folder.") from error


def _path_of(part: Any) -> str:
    """What is defined in the running script is named as another program would import it."""
    named = part if hasattr(part, "__qualname__") else type(part)
    module, script = named.__module__, sys.modules["__main__"]
    if module == "__main__" and hasattr(script, "__file__"):
        module = script.__spec__.name if script.__spec__ else Path(str(script.__file__)).stem
    return f"{module}:{named.__qualname__}"
