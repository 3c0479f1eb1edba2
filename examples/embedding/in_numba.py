"""A simulator in Numba: simulate(handle, rounds) gives the total loss."""

import numba
import numpy as np


@numba.njit(nogil=True)
def play(learner, x, rounds):
    total = 0.0
    for _ in range(rounds):
        ticket = learner.ask(learner.state, 0, x.ctypes.data)  # 0 is a null pointer
        if ticket < 0:
            return ticket, total
        loss = 0.0
        for value in x:
            loss += (value - 0.25) * (value - 0.25)
        status = learner.tell(learner.state, ticket, loss, 0)
        if status < 0:
            return status, total
        total += loss
    return 0, total


def simulate(handle, rounds):
    learner = handle.ctypes
    # Numba frees an array after its last use, and an address is no use of it. So x is made here.
    status, total = play(learner, np.empty(learner.action_size), rounds)
    handle.check(status)
    return total
