"""Runs each simulator from the same seed. They all play the same points."""

import in_c
import in_cython
import in_numba

import bcofast as bco


def in_python(handle, rounds):
    total = 0.0
    for _ in range(rounds):
        loss = 0.0
        for value in handle.learner.ask().tolist():
            loss += (value - 0.25) * (value - 0.25)
        handle.learner.tell(loss)
        total += loss
    return total


SIMULATORS = {
    "Python": in_python,
    "C": lambda handle, rounds: in_c.simulate(handle.capsule, rounds),
    "Cython": in_cython.simulate,
    "Numba": in_numba.simulate,
}

if __name__ == "__main__":
    for name, simulate in SIMULATORS.items():
        learner = bco.BGD(bco.Box([0, 0, 0], 1), horizon=10_000, loss_bound=2, lipschitz=3, rng=0)
        total = simulate(bco.Handle(learner), 10_000)
        print(f"{name:7} total loss {total!r}, ends at {learner.recommend().tolist()}")
