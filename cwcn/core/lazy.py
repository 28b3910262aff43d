"""Package attributes that import their module on first use."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from .errors import explaining_missing_packages


def lazy_names(package: str, modules: dict[str, list[str]]) -> tuple[list[str], Callable[[str], Any]]:
    """A package's `__all__` and `__getattr__`, from the names that each module provides."""
    homes = {name: module for module, names in modules.items() for name in names}

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        with explaining_missing_packages():
            return getattr(import_module(homes[name], package), name)

    return sorted(homes), find
