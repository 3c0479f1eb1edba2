"""Writes the saved files that tests/saved/ lacks, each with a record of what it must open as."""

import dataclasses
import json
from functools import partial
from pathlib import Path

import learners
import shapes

import bcofast as bco
from bcofast.storage.archive import VERSION

FOLDER = Path(__file__).parent / "saved"
CURRENT = FOLDER / str(VERSION)


def on(kind, domain):
    return lambda: learners.build(kind, domain)


#: Each learner and each set, and between them each kind of map and belief.
FIXTURES = {
    **{k.__name__: partial(learners.build_anywhere, k, "birkhoff") for k in learners.KINDS},
    **{
        kind.__name__.lower(): on(bco.BGD, shapes.build(name))
        for kind in shapes.KINDS
        for name in filter(shapes.is_in_file, shapes.of_kind(kind)[:1])
    },
    "box": on(bco.BGD, shapes.build("box-flat")),
    "point": on(bco.BGD, shapes.build("ball").scaled(0)),
    "chart": on(bco.BGD, shapes.build("simplex").scaled(0.5).rounded().domain),
    "scaled": on(bco.BGD, shapes.build("simplex").scaled(0.5)),
    "particles": lambda: bco.KernelizedEXP3(
        shapes.build("triangle"), horizon=100, loss_bound=3, lipschitz=1, model="logistic",
        particles=32, rng=0,
    ),
    "Tuner": lambda: bco.Tuner(
        {"n": bco.Integer(1, 9), "x": bco.Real(0, 9, step=0.5), "t": bco.Real(1, 9, log=True),
         "c": bco.Choice(["a", None]), "k": 12},
        constraints=["n + x <= k"], maximize=True, history=True, rng=0,
    ),
}  # fmt: skip


def play_tuner(tuner, rounds):
    for _ in range(rounds):
        trial = tuner.ask()
        tuner.tell(trial, trial.params["n"] * trial.params["x"] - trial.params["t"])


def write(path, learner):
    if isinstance(learner, bco.Tuner):
        play_tuner(learner, 60)
        learner.tell(learner.ask(), float("nan"))
        waiting = [dataclasses.astuple(learner.ask())[:2] for _ in range(2)]
    else:
        learners.play(learner, 60)
        learners.tell(learner, learners.ask(learner), loss=float("nan"))
        waiting = [(learners.ask(learner), learner.ticket) for _ in range(2)]
    record = {
        "kind": type(learner).__name__,
        "rounds": learner.rounds,
        "failed": learner.failed,
        "open_asks": waiting,
        "recommendation": learner.recommend(),
    }
    learner.save(path)
    text = json.dumps(record, default=lambda array: array.tolist())
    path.with_suffix(".json").write_text(text + "\n", encoding="utf-8")


if __name__ == "__main__":
    CURRENT.mkdir(parents=True, exist_ok=True)
    for name, build in FIXTURES.items():
        if not (path := CURRENT / f"{name}.bco").exists():
            write(path, build())
            print("wrote", path)
