"""Compiles every .pyx under src/. The metadata is in pyproject.toml."""

import os
import sys
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# Without contraction every instruction set rounds alike. The rest lets plain loops vectorise.
FLAGS = [
    "-O3",
    "-g0",
    "-ffp-contract=off",
    "-fno-math-errno",
    "-fno-trapping-math",
    "-fopenmp-simd",
]
LINK_FLAGS = []
BUILD = "build"
BUILD_OPTIONS = {"parallel": os.cpu_count()}
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "auto_pickle": False,
    "embedsignature": True,
}

if sys.platform == "win32":
    # MSVC has no vector extensions. MinGW's GCC cannot align the stack for AVX (GCC bug 54412).
    BUILD_OPTIONS["compiler"] = "mingw32"
    FLAGS += ["-DMS_WIN64=", "-fwrapv", "-Wa,-muse-unaligned-vector-move"]
    LINK_FLAGS += ["-static"]

if os.environ.get("BCOFAST_SANITIZE"):
    SANITIZERS = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
    BUILD = "build/sanitize"
    FLAGS += ["-O1", "-g1", "-fno-omit-frame-pointer", *SANITIZERS]
    FLAGS += ["-fno-sanitize-address-use-after-scope"]  # it keeps every vector out of registers
    LINK_FLAGS += SANITIZERS
    DIRECTIVES["boundscheck"] = True


def files(folder, pattern):
    return sorted(path.as_posix() for path in Path(folder).rglob(pattern))


def extension(source):
    name = ".".join(Path(source).relative_to("src").with_suffix("").parts)
    # csrc/ is linked once: a second copy would choose its own instruction set.
    links_kernels = name == "bcofast.core.kernels"
    # Elsewhere, packing unrelated scalars into one vector makes each wait for the slowest.
    return Extension(
        name,
        [source, *(files("csrc", "*.c") if links_kernels else [])],
        depends=files("csrc", "*" if links_kernels else "*.h"),
        include_dirs=["csrc", "src/bcofast/include", numpy.get_include()],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
        extra_compile_args=FLAGS if links_kernels else [*FLAGS, "-fno-tree-slp-vectorize"],
        extra_link_args=LINK_FLAGS,
    )


class BuildExt(build_ext):
    """Runs Cython only for a build, so metadata and an sdist are quick and hold no generated C."""

    def run(self):
        translated = cythonize(
            self.extensions,
            build_dir=f"{BUILD}/cython",
            include_path=["src"],
            compiler_directives=DIRECTIVES,
        )
        for module, in_c in zip(self.extensions, translated, strict=True):
            module.sources, module.depends = in_c.sources, in_c.depends
        super().run()


setup(
    ext_modules=[extension(source) for source in files("src", "*.pyx")],
    cmdclass={"build_ext": BuildExt},
    options={"build": {"build_base": BUILD}, "build_ext": BUILD_OPTIONS},
)
