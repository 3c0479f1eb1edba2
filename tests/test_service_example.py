"""The SimPy example, as a script and against queueing theory."""

import runpy
import sys
from pathlib import Path
from statistics import fmean

import pytest

EXAMPLE = str(Path(__file__).parents[1] / "examples" / "service.py")


@pytest.fixture(scope="module")
def example():
    return runpy.run_path(EXAMPLE)


def test_the_simulation_agrees_with_the_formula_for_its_queues(example):
    load = example["NOON"]
    cores, service = example["ideal"]([load]), example["Service"](0)
    expected = example["expected_latency"](cores, load)
    assert fmean(service.play(cores, load) for _ in range(30)) == pytest.approx(expected, rel=0.08)


def test_the_load_moves_the_best_split(example):
    ideal, latency = example["ideal"], example["expected_latency"]
    day = [example["load_at"](t) for t in range(example["DAY"])]
    fixed = ideal(day)
    assert ideal([example["NIGHT"]])["db"] > 2 * ideal([example["NOON"]])["db"]
    assert max(latency(fixed, load) for load in day) < 2  # a fair start: it overloads no tier
    best = fmean(latency(ideal([load]), load) for load in day)
    assert best < 0.7 * fmean(latency(fixed, load) for load in day)


def test_the_script_compares_the_policies(tmp_path, monkeypatch, capsys):
    plot = tmp_path / "service.png"
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.setattr(sys, "argv", [EXAMPLE, "--rounds", "384", "--plot", str(plot)])
    runpy.run_path(EXAMPLE, run_name="__main__")
    table = [line.rsplit(maxsplit=3) for line in capsys.readouterr().out.splitlines()[1:]]
    late = {name: float(latency) for name, _, latency, _ in table}
    assert list(late) == ["left alone", "tuned, not told", "tuned, told the load", "ideal"]
    assert late["ideal"] < min(late["left alone"], late["tuned, not told"])
    assert late["tuned, told the load"] < min(late["left alone"], late["tuned, not told"])
    assert plot.read_bytes().startswith(b"\x89PNG")
