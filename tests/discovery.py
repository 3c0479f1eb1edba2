"""Finds the classes of a layer in its modules, whether or not they are exported yet."""

import importlib
from pkgutil import iter_modules


def subclasses(base, *packages):
    """Those that the packages' public modules define, other than in `base`."""
    modules = [
        importlib.import_module(f"{package.__name__}.{module.name}")
        for package in packages
        for module in iter_modules(package.__path__)
        if module.name[0] != "_" and module.name != "base"
    ]
    return [
        kind
        for module in modules
        for name, kind in vars(module).items()
        if isinstance(kind, type) and issubclass(kind, base)
        if kind.__module__ == module.__name__ and name[0] != "_"
    ]
