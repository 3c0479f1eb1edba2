"""A guard on Optimizer as a whole: regret and bad runs on problems that it was not tuned on."""

import importlib.util
import statistics
import sys
from pathlib import Path

import pytest

import bcofast as bco


@pytest.fixture(scope="module")
def outcomes():
    path = Path(__file__).parents[1] / "bench" / "generated_problems.py"
    spec = importlib.util.spec_from_file_location(path.stem, path)
    sys.modules[path.stem] = generator = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(generator)
    problems = map(generator.generate, range(300))
    return [
        generator.play(problem, bco.Optimizer(problem.domain(), x0=problem.start, rng=seed))
        for seed, problem in enumerate(problems)
    ]


def test_regret_is_a_small_share_of_never_moving(outcomes):
    assert statistics.geometric_mean(outcome.regret for outcome in outcomes) < 0.085


def test_few_runs_are_bad(outcomes):
    assert statistics.fmean(outcome.is_bad for outcome in outcomes) <= 0.06
