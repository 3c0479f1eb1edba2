"""`bcofast ask` and `tell` as whole processes, early and late in a run."""

import json
import statistics
import subprocess
import sys
import time

import numpy as np
import pytest

from bcofast.cli.spec import read_spec

TARGET = 0.3  # seconds
TURNS = 15
SPEC = """\
constraints = ["web + db <= 100"]
limits = ["p99 <= 250"]
context = ["load", "region"]
rng = 0

[parameters]
web = { type = "integer", low = 5, high = 90, start = 30 }
db = { type = "integer", low = 5, high = 90, start = 30 }
timeout = { type = "real", low = 1, high = 1000, log = true, start = 100 }
policy = { type = "choice", values = ["lru", "lfu"] }
"""


def timed(*words):
    start = time.perf_counter()
    output = subprocess.check_output([sys.executable, *map(str, words)])
    return time.perf_counter() - start, output


@pytest.mark.parametrize("rounds", [10, 100_000])
def test_ask_and_tell(tmp_path, note, monkeypatch, rounds):
    # An installed package has its bytecode compiled, so the first turn writes it and is left out.
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path / "bytecode"))
    spec, state = tmp_path / "spec.toml", tmp_path / "spec.state"
    spec.write_text(SPEC)
    tuner, random = read_spec(spec).tuner(), np.random.default_rng(0)
    for i, (load, error) in enumerate(random.uniform(0, 1, (rounds, 2))):
        trial = tuner.ask({"load": 1000 * load, "region": ["eu", "us"][i % 2]})
        web, db = trial.params["web"], trial.params["db"]
        loss = (web / 50 - load) ** 2 + (db / 50 - 0.8) ** 2 + 0.1 * error
        tuner.tell(trial, loss, measured={"p99": 150 + web + 10 * error})
    tuner.save(state)

    times = {"ask": [], "tell": [], "importing NumPy alone": []}
    context = ["--context", "load=830", "--context", "region=eu"]
    for _ in range(1 + TURNS):
        asking, output = timed("-m", "bcofast", "ask", spec, *context)
        ticket = json.loads(output)["ticket"]
        telling, _ = timed("-m", "bcofast", "tell", spec, ticket, 0.1, "--measured", "p99=190")
        floor, _ = timed("-c", "import numpy")
        for each, seconds in zip(times.values(), [asking, telling, floor], strict=True):
            each.append(seconds)
    medians = {name: statistics.median(each[1:]) for name, each in times.items()}
    missed = " MISSED" * (max(medians["ask"], medians["tell"]) > TARGET)
    note(
        f"The command at round {rounds:,}, with a state of {state.stat().st_size / 1e6:.2f} MB: "
        + ", ".join(f"{name} {seconds:.3f} s" for name, seconds in medians.items())
        + f" (medians; target {TARGET} s{missed})"
    )
