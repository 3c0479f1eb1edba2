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


@dataclass
class ContextualRun:
    """The regret is the squared distance from the number that the `best` weights play."""

    domain: bco.ConvexSet
    best: np.ndarray
    noise: float
    rounds: int
    model: object = None
    number: Callable = np.dot
    context_size: int | None = None

    def build(self, rng):
        return bco.ContextualOptimizer(self.domain, model=self.model, rng=rng)

    def draw_context(self, random):
        size = self.context_size or len(self.best)
        return random.standard_normal(size) / np.sqrt(size)

    def ask(self, learner, context):
        return context, learner.ask(context), learner.ticket

    def tell(self, learner, context, played, ticket, error=0.0):
        regret = (played - self.number(self.best, np.asarray(context))) ** 2
        learner.tell(5 + regret + self.noise * error, ticket=ticket)
        return regret

    def play(self, learner, rounds, seed):
        """Returns the mean regret."""
        random, total = np.random.default_rng(seed), 0
        for error in random.standard_normal(rounds):
            total += self.tell(learner, *self.ask(learner, self.draw_context(random)), error)
        return total / max(rounds, 1)

    def go_on(self, learner, waiting, seed):
        for ask in waiting:
            self.tell(learner, *ask)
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


def wave(dim):
    return np.cos(np.arange(dim) * 2.0)


def logistic(w, x):
    return 1 / (1 + np.exp(-w @ x))


def bent(w, x):
    """Its context has one number more than it has weights."""
    return x[-1] + w @ x[:-1] + 0.3 * np.sin(w @ x[:-1])


def bent_gradient(w, x):
    return (1 + 0.3 * np.cos(w @ x[:-1])) * x[:-1]


def bent_run(domain, best):
    size = len(best) + 1
    model = bco.CustomModel(bent, bent_gradient, context_size=size)
    return ContextualRun(domain, np.array(best), 0.02, 600, model, bent, size)


ROOMY_BOX = bco.Box(-2, np.full(5, 3))
BIRKHOFF_BEST = np.array([0.8, 0.1, 0.1, 0.1, 0.2, 0.7, 0.1, 0.7, 0.2])
CONTEXTUAL_RUNS = {
    "contextual-scouting": ContextualRun(ROOMY_BOX, wave(5), 0.05, 4),
    "contextual-noisy": ContextualRun(ROOMY_BOX, wave(5), 0.1, 1000),
    "contextual-logistic": ContextualRun(ROOMY_BOX, 2 * wave(5), 0.005, 600, "logistic", logistic),
    "contextual-flat": ContextualRun(shapes.build("birkhoff"), BIRKHOFF_BEST, 0.005, 600),
    "contextual-point": ContextualRun(shapes.build("box-point"), np.array([1.0, 2]), 0.1, 20),
    "contextual-300-features": ContextualRun(bco.Box(-1, np.ones(300)), wave(300), 0.01, 20_000),
    # One for each kind of map to rounded coordinates.
    "contextual-custom-box": bent_run(bco.Box([0, 2, -1], [10, 2, 1]), [3, 2, 0.5]),
    "contextual-custom-simplex": bent_run(shapes.build("simplex"), [1.8, 0.1, 0.2, 0.6, 0.3]),
    "contextual-custom-polytope": bent_run(shapes.build("birkhoff"), BIRKHOFF_BEST),
}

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
    if name.startswith("contextual-custom"):
        return {"model": CONTEXTUAL_RUNS[name].model}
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
    write_record(name, run, path, learner, waiting)


def write_contextual(name, run, path):
    learner, random = run.build(0), np.random.default_rng(100)
    run.play(learner, run.rounds, 0)
    waiting = [run.ask(learner, run.draw_context(random)) for _ in range(3)]
    learner.tell(np.nan, ticket=waiting.pop()[-1])
    learner.save(path)
    write_record(name, run, path, learner, waiting)


def write_record(name, run, path, learner, waiting):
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
        for name, run in (RUNS | CONTEXTUAL_RUNS).items():
            if not (FOLDER / f"{name}.json").exists():
                (write if name in RUNS else write_contextual)(name, run, Path(scratch) / "state")
    if not (FOLDER / "command").exists():
        write_command(FOLDER / "command")
