"""The projector and the map of a product of sets. Each factor has its own run of coordinates."""

cimport cython
from cpython.ref cimport PyObject

from bcofast.sets._maps cimport AffineMap
from bcofast.sets._projectors cimport Projector

import numpy as np


@cython.final
cdef class ProductProjector(Projector):
    cdef PyObject **factors
    cdef Py_ssize_t count

    def __init__(self, factors):
        Projector.__init__(self, sum([factor.dim for factor in factors]))
        self.count = len(factors)
        self.factors = <PyObject **>self.allocate(None, self.count, np.uintp)
        for i, factor in enumerate(factors):
            self.keep_part(f"factor{i}", <Projector?>factor)
            self.factors[i] = <PyObject *>factor

    cdef int project(self, const double *y, double *x) except -1 nogil:
        # Only the first factor's projection can fail, so x is written only on success.
        cdef Py_ssize_t i, at = 0
        for i in range(self.count):
            (<Projector>self.factors[i]).project(y + at, x + at)
            at += (<Projector>self.factors[i]).dim
        return 0


@cython.final
cdef class ProductMap(AffineMap):
    cdef PyObject **factors
    cdef Py_ssize_t count

    def __init__(self, center, factors):
        AffineMap.__init__(self, center, sum([factor.local_dim for factor in factors]))
        self.arguments, self.count = (center, tuple(factors)), len(factors)
        self.factors = <PyObject **>self.allocate(None, self.count, np.uintp)
        for i, factor in enumerate(factors):
            self.factors[i] = <PyObject *><AffineMap?>factor

    cdef void apply(self, const double *z, double *x) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.count):
            (<AffineMap>self.factors[i]).apply(z, x)
            z += (<AffineMap>self.factors[i]).local_dim
            x += (<AffineMap>self.factors[i]).dim

    cdef void invert(self, const double *x, double *z, double *work) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.count):
            (<AffineMap>self.factors[i]).invert(x, z, work)
            z += (<AffineMap>self.factors[i]).local_dim
            x += (<AffineMap>self.factors[i]).dim
