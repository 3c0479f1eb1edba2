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
    load = example["LOADS"][0]
    cores, service = example["ideal"](load), example["Service"](0)
    expected = sum(1 / (cores[tier] / load[tier] - example["RATE"]) for tier in load)
    assert fmean(service.play(cores, load) for _ in range(30)) == pytest.approx(expected, rel=0.08)


def test_the_tuner_beats_leaving_it_alone_after_the_shift(tmp_path, monkeypatch, capsys):
    plot = tmp_path / "service.png"
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.setattr(sys, "argv", [EXAMPLE, "--rounds", "120", "--plot", str(plot)])
    runpy.run_path(EXAMPLE, run_name="__main__")
    table = [line.rsplit(maxsplit=3) for line in capsys.readouterr().out.splitlines()[1:]]
    before = {name: float(latency) for name, latency, _, _ in table}
    after = {name: float(latency) for name, _, latency, _ in table}
    assert before["left alone"] == before["told the load"]  # the same requests, and a fair start
    assert after["told the load"] < after["tuned"] < after["left alone"]
    assert plot.read_bytes().startswith(b"\x89PNG")
