"""The runs in tests/saved/1/runs/. To write them, run this with a release that saves format 1."""

import copy
import json
import lzma
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapes

import bcofast as bco

FOLDER = Path(__file__).parent / "saved" / "1" / "runs"
LATER_ROUNDS = 200


@dataclass
class Run:
    """`regret` is the mean loss less its least value, and is infinite at a refused point."""

    build: Callable
    regret: Callable
    noise: float
    rounds: int
    refusal_cost: float = 0

    def ask(self, learner):
        if isinstance(learner, bco.Tuner):
            trial = learner.ask()
            return trial.params, trial.ticket
        return learner.ask(), learner.ticket

    def tell(self, learner, action, ticket, error=0.0):
        loss = 5 + self.regret(action) + self.noise * error
        if isinstance(learner, bco.Tuner):
            learner.tell(ticket, -loss if learner.maximize else loss)
        else:
            learner.tell(loss, ticket=ticket)

    def play(self, learner, rounds, seed):
        """Returns the mean regret."""
        total = 0
        for error in np.random.default_rng(seed).standard_normal(rounds):
            action, ticket = self.ask(learner)
            self.tell(learner, action, ticket, error)
            regret = self.regret(action)
            total += regret if regret < np.inf else self.refusal_cost
        return total / max(rounds, 1)

    def go_on(self, learner, waiting, seed):
        for action, ticket in waiting:
            self.tell(learner, action if isinstance(action, dict) else np.array(action), ticket)
        return self.play(learner, LATER_ROUNDS, seed)


def cube(dim, high=1):
    return lambda rng: bco.Optimizer(bco.Box(0, np.full(dim, high)), rng=rng)


def bowl(dim):
    best, weights = 0.5 + 0.35 * np.cos(np.arange(dim)), np.linspace(1, 4, dim)
    return lambda x: weights @ (x - best) ** 2 + np.mean(x - best) ** 2


def valley(x):
    return np.hypot(1, (x - [30, 70, 12]) / 10).sum() - 3


def fenced(x):
    return np.inf if x[0] + x[1] > 1.2 else ((x - [0.8, 0.8, 0.3]) ** 2).sum() - 0.08


def service(history):
    parameters = {
        "threads": bco.Integer(1, 64),
        "cache": bco.Real(0, 100, step=0.5),
        "rate": bco.Real(1e-4, 1, log=True),
        "share": bco.Real(0, 1),
        "codec": bco.Choice(["none", "lz4", "zstd"]),
    }
    return lambda rng: bco.Tuner(
        parameters, constraints="threads + cache <= 100", maximize=True, history=history, rng=rng
    )


def latency(p):
    numbers = (p["threads"] - 12) / 30, (p["cache"] - 70) / 50, np.log(p["rate"] / 0.1) / 5
    codec = {"none": 0.3, "lz4": 0.15, "zstd": 0}[p["codec"]]
    return sum(np.square(numbers)) + (p["share"] - 0.2) ** 2 + codec


RUNS = {
    "noisy": Run(cube(5), bowl(5), 0.05, 600),
    "zoomed": Run(cube(3, 1e4), valley, 0.01, 600),
    "refusals": Run(cube(3), fenced, 0.01, 600, refusal_cost=0.2),
    "20-dimensions": Run(cube(20), bowl(20), 0.05, 1500),
    "150-dimensions": Run(cube(150), bowl(150), 0.05, 6000),
    "opening": Run(cube(5), bowl(5), 0.01, 60),
    "no-model": Run(
        lambda rng: bco.Optimizer(bco.Box(0, np.ones(5)), x0=np.full(5, 0.1), rng=rng),
        bowl(5), 0.05, 0,
    ),
    "point": Run(lambda rng: bco.Optimizer(shapes.build("box-point"), rng=rng), sum, 0.1, 20),
    "custom": Run(
        lambda rng: bco.Optimizer(shapes.build("custom-flat").scaled(0.5), rng=rng),
        lambda x: ((x - [1.5, -1.7, 3.4]) ** 2).sum(), 0.02, 300,
    ),
    "tuner": Run(service(False), latency, 0.03, 500),
    "tuner-opening": Run(service(False), latency, 0.01, 70),
    "tuner-history": Run(service(True), latency, 0.03, 500),
}  # fmt: skip

SPEC = """\
constraints = ["a + b <= 100"]
[parameters]
a = { type = "integer", low = 0, high = 100, start = 20 }
b = { type = "integer", low = 0, high = 100, start = 20 }
"""
#: The program kills the command in the round after this one, if there is a file named "stop".
STOP_AFTER = 80
PROGRAM = (
    f"if [ -e stop ] && [ $(wc -l < log.csv) -gt {STOP_AFTER} ]; then kill -9 $PPID; exit; fi; "
    "echo $(( ({a} - 70) * ({a} - 70) + ({b} - 10) * ({b} - 10) ))"
)
COMMAND = ["tune", "spec.toml", "--seed", "0", "--rounds", "120", "--log", "log.csv"]
COMMAND += ["--state", "run.state", "--", "sh", "-c", PROGRAM]


def given(name):
    return {"domain": RUNS[name].build(0).domain} if name == "custom" else {}


def write(name, run, path):
    learner = run.build(0)
    run.play(learner, run.rounds, 0)
    waiting = [run.ask(learner) for _ in range(3)]
    if isinstance(learner, bco.Tuner):
        learner.tell(waiting.pop()[1], np.nan)
    else:
        learner.tell(np.nan, ticket=waiting.pop()[1])
    learner.save(path)
    if name == "150-dimensions":
        # The opening's points are nine tenths of the file, and nothing reads them once it is over.
        from bcofast import _archive

        tree = _archive.read(path)
        tree["state"]["opening"]["points"][:] = 0
        _archive.write(path, tree)
    later = [run.go_on(bco.load(path, **given(name)), waiting, seed) for seed in range(1, 6)]
    assert later[0] == run.go_on(copy.deepcopy(learner), waiting, 1)
    record = {
        "kind": type(learner).__name__,
        "rounds": learner.rounds,
        "failed": learner.failed,
        "open_asks": waiting,
        "recommendation": learner.recommend(),
        "later_regret": np.median(later),
    }
    text = json.dumps(record, default=lambda array: array.tolist())
    (FOLDER / f"{name}.json").write_text(text + "\n", encoding="utf-8")
    (FOLDER / f"{name}.bco.xz").write_bytes(lzma.compress(path.read_bytes()))


def write_command(folder):
    folder.mkdir()
    (folder / "spec.toml").write_text(SPEC, encoding="utf-8")
    (folder / "stop").touch()
    subprocess.run([sys.executable, "-m", "bcofast", *COMMAND], cwd=folder, check=False)
    for name in "stop", "run.state.lock":
        os.remove(folder / name)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        for name, run in RUNS.items():
            if not (FOLDER / f"{name}.json").exists():
                write(name, run, Path(scratch) / "state")
    if not (FOLDER / "command").exists():
        write_command(FOLDER / "command")
