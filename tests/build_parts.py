"""Compiles parts.pyx against the private declarations in the checkout."""

import importlib
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SETUP = """
from Cython.Build import cythonize
from setuptools import Extension, setup

flags = ["-O0", "-g0", "-ffp-contract=off"]
parts = Extension("parts", ["parts.pyx"], include_dirs=[{headers!r}], extra_compile_args=flags)
setup(ext_modules=cythonize(parts, include_path=[{sources!r}], quiet=True), py_modules=[])
"""


def build_parts(folder):
    pytest.importorskip("Cython")
    if not (ROOT / "src" / "bcofast" / "estimation" / "matrices.pxd").exists():
        pytest.skip("the private .pxd files are only in the source")
    shutil.copy(ROOT / "tests" / "parts.pyx", folder)
    setup = SETUP.format(headers=str(ROOT / "csrc"), sources=str(ROOT / "src"))
    (folder / "setup.py").write_text(setup, encoding="utf-8")
    subprocess.run([sys.executable, "setup.py", "-q", "build_ext", "-i"], cwd=folder, check=True)
    sys.path.insert(0, str(folder))
    try:
        return importlib.import_module("parts")
    finally:
        sys.path.remove(str(folder))
