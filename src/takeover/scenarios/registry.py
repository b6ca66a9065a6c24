"""The hazards that a study can name: the built-in ones, those of its plugins, and those in `hazard_files`."""

import importlib
import inspect
import pkgutil
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from types import ModuleType

from takeover.common.errors import TakeoverError
from takeover.scenarios import hazards
from takeover.scenarios.hazard import Hazard
from takeover.study.plugins import Registry, load_python_file

ID_PATTERN = re.compile(r"[a-z][a-z0-9_]*-v\d+")
REQUIRED_ATTRIBUTES = ("id", "title", "hazard_type", "place")


def load_hazard_registry(hazard_files: Sequence[Path] = ()) -> dict[str, type[Hazard]]:
    """Return the hazard classes by id."""
    hazard_classes = dict(_get_registry())
    for path in hazard_files:
        for hazard_class in _load_hazard_file(path):
            hazard_id = _get_validated_id(hazard_class)
            if hazard_classes.setdefault(hazard_id, hazard_class) is not hazard_class:
                raise TakeoverError(f"{path}: a hazard named {hazard_id!r} exists. Use another id.")
    return hazard_classes


@cache
def _get_registry() -> Registry[type[Hazard]]:
    module_names = [f"{hazards.__name__}.{module.name}" for module in pkgutil.iter_modules(hazards.__path__)]
    modules = map(importlib.import_module, module_names)
    builtins = [hazard_class for module in modules for hazard_class in _list_hazard_classes(module)]
    return Registry("hazard", builtins, _is_hazard_class, _get_validated_id)


def _load_hazard_file(path: Path) -> list[type[Hazard]]:
    if not path.is_file():
        raise TakeoverError(f"{path} does not exist. Correct scenarios.hazard_files in study.yaml.")
    hazard_classes = _list_hazard_classes(load_python_file(path.absolute()))
    if not hazard_classes:
        raise TakeoverError(f"{path}: defines no hazard. It needs a subclass of takeover.scenarios.Hazard.")
    return hazard_classes


def _is_hazard_class(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, Hazard)


def _list_hazard_classes(module: ModuleType) -> list[type[Hazard]]:
    """Return the hazard classes that `module` defines, without those that it imports."""
    return [value for value in vars(module).values() if _is_hazard_class(value) and value.__module__ == module.__name__]


def _get_validated_id(hazard_class: type[Hazard]) -> str:
    """Return the id of `hazard_class`, or raise TakeoverError if its definition is incomplete."""
    prefix = f"{inspect.getfile(hazard_class)}: {hazard_class.__name__}"
    for name in REQUIRED_ATTRIBUTES:
        if not hasattr(hazard_class, name):
            raise TakeoverError(f"{prefix} has no {name}. Add that class attribute.")
    if inspect.isabstract(hazard_class):
        raise TakeoverError(f"{prefix} has no script. Add that method.")
    if not isinstance(hazard_class.id, str) or not ID_PATTERN.fullmatch(hazard_class.id):
        raise TakeoverError(f"{prefix}: the id {hazard_class.id!r} needs a version, like 'fallen_tree-v1'.")
    return hazard_class.id
