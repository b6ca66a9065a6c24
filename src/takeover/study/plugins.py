"""Loads a lab's own extensions: the Python files under `plugins` in study.yaml.

A plugin registers nothing. It defines module-level objects, and each `Registry` selects those of its type from the
active plugins, which are those of the study that this process opened last.
"""

import hashlib
import sys
import traceback
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from takeover.common.errors import TakeoverError


@dataclass(frozen=True)
class PluginSet:
    """The loaded plugins of one study.

    Unpickling it activates them. So pass it to another process ahead of any object whose class a plugin defines.
    """

    paths: tuple[Path, ...] = ()
    modules: tuple[ModuleType, ...] = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return activate_plugins, (self.paths,)


_active_plugins = PluginSet()


def get_active_plugins() -> PluginSet:
    return _active_plugins


def activate_plugins(paths: Iterable[Path]) -> PluginSet:
    """Load the files at `paths`, and replace the active plugins with them."""
    global _active_plugins
    absolute_paths = tuple(path.absolute() for path in paths)
    _active_plugins = PluginSet(absolute_paths, tuple(map(load_python_file, absolute_paths)))
    return _active_plugins


def load_python_file(path: Path) -> ModuleType:
    """Execute the file as a module, once for each version of its contents."""
    source = path.read_bytes()
    name = f"takeover_plugin_{hashlib.sha256(bytes(path) + source).hexdigest()[:16]}"
    if name not in sys.modules:
        module = ModuleType(name)
        module.__file__ = str(path)
        sys.modules[name] = module  # Dataclasses, pydantic and pickle look the module up by name.
        try:
            exec(compile(source, path, "exec"), vars(module))
        except Exception as error:
            del sys.modules[name]
            raise TakeoverError(format_script_error(path, error)) from error
    return sys.modules[name]


def format_script_error(path: Path | str, error: Exception, line_number: int | None = None) -> str:
    """Describe an exception that a lab's Python file raised. By default, its traceback gives the `line_number`."""
    line_numbers = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
    line_number = line_number or (line_numbers[-1] if line_numbers else getattr(error, "lineno", None))
    location = f"{path}, line {line_number}" if line_number else str(path)
    return f"{location}: {type(error).__name__}: {error}. Fix that file."


class Registry[T](Mapping[str, T]):
    """The definitions of one extension point by name: the built-in ones in order, then those of the active plugins.

    Its contents depend on the open study, so read it inside functions, never into a module-level constant.

    Args:
        kind: What is defined, for error messages, such as "measure".
        builtins: The product's own definitions.
        is_definition: Whether a plugin's module-level object is a definition of this kind.
        get_name: The name under which a definition is looked up.
        replaceable_names: The built-in definitions that a plugin may replace, since plugins had these names first.
    """

    def __init__(
        self,
        kind: str,
        builtins: Iterable[T],
        is_definition: Callable[[Any], bool],
        get_name: Callable[[T], str],
        replaceable_names: Collection[str] = (),
    ) -> None:
        self._kind = kind
        self._builtins = {get_name(definition): definition for definition in builtins}
        self._is_definition = is_definition
        self._get_name = get_name
        self._replaceable_names = replaceable_names
        self._cache = (PluginSet(), self._builtins)

    def __getitem__(self, name: str) -> T:
        return self._get_definitions()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._get_definitions())

    def __len__(self) -> int:
        return len(self._get_definitions())

    def _get_definitions(self) -> dict[str, T]:
        plugins, definitions = self._cache
        if plugins != _active_plugins:
            definitions = self._collect_definitions(_active_plugins)
            self._cache = (_active_plugins, definitions)
        return definitions

    def _collect_definitions(self, plugins: PluginSet) -> dict[str, T]:
        definitions = dict(self._builtins)
        for module in plugins.modules:
            for value in filter(self._is_definition, vars(module).values()):
                if isinstance(value, type) and value.__module__ != module.__name__:
                    continue  # An imported base class.
                name = self._get_name(value)
                if name in self._replaceable_names and definitions[name] is self._builtins[name] is not value:
                    del definitions[name]
                if definitions.setdefault(name, value) is not value:
                    raise TakeoverError(f"{module.__file__}: a {self._kind} named {name!r} exists. Use another name.")
        return definitions
