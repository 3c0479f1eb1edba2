"""Imports point down the table of layers in docs/architecture.md."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "src" / "bcofast"
SOURCES = sorted(p for p in PACKAGE.rglob("*") if p.suffix in (".py", ".pyi", ".pyx", ".pxd"))
STATEMENT = re.compile(r"^ *(?:from +(\S+) +)?c?import +(\([^)]*\)|.*)", re.MULTILINE)


def module_of(path):
    return ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__")


MODULES = {module_of(path) for path in SOURCES}


def imported_by(path):
    """The package's own modules that a file imports or cimports, even inside a function."""
    for origin, names in STATEMENT.findall(path.read_text(encoding="utf-8")):
        assert not origin.startswith("."), f"{path} has a relative import"
        for name in re.findall(r"(?:^|[(,])\s*([\w.]+)", names):
            top, _, module = (f"{origin}.{name}" if origin else name).partition(".")
            if top == "bcofast":
                yield module if module in MODULES else module.rpartition(".")[0] or "__init__"


def depth(module):
    """The row that lists the module itself, or its whole package."""
    page = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    path = module.replace(".", "/")
    names = {path, f"{path}/__init__", f"{path.partition('/')[0]}/"}
    for row, paths in enumerate(re.findall(r"^\| (`.*?) \|", page, re.MULTILINE)):
        if names & {*re.findall(r"`([\w/]+)", paths)}:
            return row
    pytest.fail(f"add {module} to the table of layers in docs/architecture.md")


def test_imports_point_down():
    upward = [
        f"{path.relative_to(PACKAGE)} imports {module}"
        for path in SOURCES
        for module in [module_of(path), *imported_by(path)]
        if depth(module) < depth(module_of(path))
    ]
    assert not upward


def test_each_form_of_import_is_read():
    assert {"core.errors"} <= {*imported_by(PACKAGE / "core" / "state.pxd")}
    assert {"theory", "pseudo1d", "experiments"} <= {*imported_by(PACKAGE / "__init__.py")}
    assert {"capi", "embedding._views"} <= {*imported_by(PACKAGE / "embedding" / "handle.pyx")}
