"""Builds the C and Cython simulators against the installed bcofast."""

from Cython.Build import cythonize
from setuptools import Extension, setup

import bcofast

# Without fused multiply-adds the loss has the same bits as in Python.
options = {"include_dirs": [bcofast.get_include()], "extra_compile_args": ["-ffp-contract=off"]}
setup(
    ext_modules=[
        Extension("in_c", ["in_c.c"], **options),
        *cythonize(Extension("in_cython", ["in_cython.pyx"], **options)),
    ],
    py_modules=[],
)
