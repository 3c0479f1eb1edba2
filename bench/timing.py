"""Sizes a turn, and measures the least that a round could cost."""

import functools
import time
import timeit

import numpy as np

from bcofast.core.rng import Generator


def rounds_for(play, seconds):
    """How many rounds `play` gets through in about this long."""
    play(2)  # which compiles it
    rounds = 20
    while True:
        start = time.perf_counter()
        play(rounds)
        taken = time.perf_counter() - start
        if taken > seconds / 2:
            return max(20, int(rounds * seconds / taken))
        rounds *= 4


@functools.cache
def unit_costs():
    generator, source, copy = Generator(0), np.ones(2048), np.ones(2048)
    nothing, nowhere = source[:0], copy[:0]

    def least(call):
        return min(timeit.repeat(call, number=200, repeat=20)) / 200

    normal = least(lambda: generator.standard_normal(1024)) - least(
        lambda: generator.standard_normal(0)
    )
    touch = least(lambda: np.copyto(copy, source)) - least(lambda: np.copyto(nowhere, nothing))
    return normal / 16 / 1024, touch / 2048


def floor(normals, doubles):
    """The time to draw these normals with our own kernel, and to copy these doubles in cache."""
    normal, touch = unit_costs()
    return normals * normal + doubles * touch
