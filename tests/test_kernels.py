"""The random stream, and the promise that every instruction set gives the same bits."""

import platform
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import shapes
from scipy import stats

import bcofast as bco
from bcofast.core import kernels
from bcofast.core.rng import Generator, Sphere


def test_bits_are_numpys_sfc64(level):
    ours = Generator(7)
    words, bits = ours.words, ours.bits(100)
    for stream in range(8):
        theirs = np.random.SFC64()
        theirs.state = theirs.state | {"state": {"state": words[:, stream].copy()}}
        np.testing.assert_array_equal(bits[:, stream], theirs.random_raw(100))


def test_normals_are_box_muller_to_single_precision(level):
    radii, angles = np.split(Generator(3).bits(32).ravel().view(np.uint32), 2)
    first, second = np.split(Generator(3).standard_normal(32).astype(float), 2)
    radius = np.sqrt(-2 * np.log((radii >> 1 | 1) / 2**31))
    angle = (angles << 1).view(np.int32) / 2**31 * np.pi / 4 + np.pi / 4
    np.testing.assert_allclose(abs(first), radius * np.sin(angle), atol=3e-6)
    np.testing.assert_allclose(abs(second), radius * np.cos(angle), atol=3e-6)


def test_normals_are_independent_standard_normals(level):
    z = Generator(0).standard_normal(2**16).astype(float)
    assert stats.kstest(z, "norm").pvalue > 1e-3
    assert stats.binomtest(np.sum(abs(z) > 3.5), len(z), 2 * stats.norm.sf(3.5)).pvalue > 1e-3
    for lag in (1, 2, 8, 16, 256, 512):  # 256 apart are the two halves of a Box-Muller pair
        for values in (z, z * z):
            assert abs(np.corrcoef(values[lag:], values[:-lag])[0, 1]) < 4 / len(z) ** 0.5


@pytest.mark.parametrize("dim", [2, 3, 10, 17, 300, 601])
def test_directions_are_uniform_on_the_sphere(level, dim):
    n = 5_000
    u = Sphere(dim, dim).directions(n)
    np.testing.assert_allclose(np.linalg.norm(u, axis=1), 1, atol=1e-14)
    height = stats.beta((dim - 1) / 2, (dim - 1) / 2, loc=-1, scale=2)
    for heights in (u[:, 0], u[:, -1], u.sum(axis=1) / dim**0.5, np.sum(u[1::2] * u[::2], axis=1)):
        assert stats.kstest(heights, height.cdf).pvalue > 1e-4
    assert abs(dim * u.T @ u / n - np.eye(dim)).max() < 7 / n**0.5


def test_one_dimension_is_a_fair_coin(level):
    u = Sphere(0, 1).directions(20_000)
    np.testing.assert_allclose(abs(u), 1, atol=3e-16)
    assert stats.binomtest(np.sum(u > 0), len(u)).pvalue > 1e-3


@pytest.mark.parametrize("name", [*shapes.SETS, 4, 9, 37, 130])
def test_every_level_plays_the_same_points(level, name):
    domain = shapes.build(name) if name in shapes.SETS else bco.Box(0, np.arange(1, name + 1))

    def play():
        learner = bco.BGD(domain, horizon=20, loss_bound=1, rng=5)
        return bco.run(learner, lambda t, x: np.sin(x.sum()), 300).trace.x

    points = play()
    kernels.use_level("baseline")
    np.testing.assert_array_equal(points, play())


def test_unknown_level_is_refused():
    with pytest.raises(ValueError, match="this processor runs"):
        kernels.use_level("quantum")


@pytest.mark.skipif(
    platform.machine() != "x86_64"
    or not (shutil.which("aarch64-linux-gnu-gcc") and shutil.which("qemu-aarch64")),
    reason="needs an ARM cross compiler and QEMU",
)
def test_arm_computes_the_same_bits(tmp_path):
    csrc = Path(__file__).parents[1] / "csrc"
    sources = [Path(__file__).with_name("kernel_digest.c"), *csrc.glob("*.c")]
    flags = ["-O3", "-Wall", "-Werror", "-ffp-contract=off", "-fno-math-errno", "-fopenmp-simd"]
    digests = []
    for compiler, runner in (["gcc"], []), (["aarch64-linux-gnu-gcc", "-static"], ["qemu-aarch64"]):
        program = tmp_path / compiler[0]
        subprocess.run([*compiler, *flags, f"-I{csrc}", *sources, "-lm", "-o", program], check=True)
        digests += subprocess.check_output([*runner, program]).split()
    assert len(digests) == len(kernels.levels()) + 1
    assert len(set(digests)) == 1
