"""The tutorial's example, for a few rounds on a real server."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import bcofast as bco

ROOT = Path(__file__).parents[1]
EXAMPLE = ROOT / "examples" / "postgres"


def test_the_tutorial_shows_the_examples_spec():
    spec = (EXAMPLE / "spec.toml").read_text(encoding="utf-8").partition("\n")[2]
    assert spec in (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8")


@pytest.mark.skipif("BCOFAST_TEST_POSTGRES" not in os.environ, reason="it needs PostgreSQL")
def test_a_few_rounds(tmp_path):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    output = subprocess.check_output(
        [EXAMPLE / "tune", "--rounds", "4", "--seed", "0", "--state", tmp_path / "state"],
        env=os.environ | {"PATH": path, "SCALE": "1"},
        timeout=120,
    )
    tuner = bco.load(tmp_path / "state")
    assert json.loads(output) == tuner.recommend()
    assert [row["loss"] > 0 for row in tuner.history] == [True] * 4
