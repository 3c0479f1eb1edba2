"""Chooses the instruction set for the vector kernels: the fastest that the processor has."""


def levels():
    """The instruction sets that this processor can run, slowest first."""
    names = []
    while bco_supported_kernels(len(names)) != NULL:
        names.append(bco_supported_kernels(len(names)).level.decode())
    return names


def level():
    """The instruction set in use."""
    return vec.level.decode()


def use_level(name):
    """Switch the whole process to one of `levels()`. Results stay the same, bit for bit."""
    global vec
    if name not in levels():
        raise ValueError(f"this processor runs {levels()}, not {name!r}")
    vec = bco_supported_kernels(levels().index(name))[0]


use_level(levels().pop())
