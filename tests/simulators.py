"""Builds the embedding examples as a user would, away from the source."""

import importlib
import shutil
import subprocess
import sys
from pathlib import Path

EMBEDDING = Path(__file__).parents[1] / "examples" / "embedding"


def build_simulators(folder):
    shutil.copytree(EMBEDDING, folder, dirs_exist_ok=True)
    subprocess.run([sys.executable, "setup.py", "-q", "build_ext", "-i"], cwd=folder, check=True)
    sys.path.insert(0, str(folder))
    try:
        return importlib.import_module("compare").SIMULATORS
    finally:
        sys.path.remove(str(folder))
