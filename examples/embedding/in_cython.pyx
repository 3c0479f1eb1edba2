# cython: language_level=3, boundscheck=False
"""A simulator in Cython: simulate(handle, rounds) gives the total loss."""

from libc.stdint cimport int64_t

from bcofast.capi cimport bcofast_from_capsule, bcofast_learner

import numpy as np


def simulate(handle, int64_t rounds):
    cdef const bcofast_learner *learner = bcofast_from_capsule(handle.capsule)
    cdef double[::1] x = np.empty(learner.action_size)
    cdef double loss, total = 0
    cdef int64_t ticket, status = 0
    cdef Py_ssize_t i
    with nogil:
        while rounds > 0 and status >= 0:
            ticket = status = learner.ask(learner.state, NULL, &x[0])
            if ticket >= 0:
                loss = 0
                for i in range(x.shape[0]):
                    loss += (x[i] - 0.25) * (x[i] - 0.25)
                status = learner.tell(learner.state, ticket, loss, NULL)
                total += loss
                rounds -= 1
    handle.check(status)
    return total
