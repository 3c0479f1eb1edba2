cimport cython
from libc.stdint cimport int64_t

from bcofast.adaptive.curves cimport Curves
from bcofast.adaptive.warping cimport Warp
from bcofast.tuning._rules cimport Rules


@cython.final
cdef class Boundaries(Curves):
    cdef Rules rules
    cdef Warp warp
    # Where the model has the user's axes: each number's axis or -1, and that axis's length.
    # Otherwise `axes` is NULL, and `lengths` has a row for each number, with its slope on each axis.
    cdef int64_t *axes
    cdef double *lengths
    cdef double *coordinates
    cdef double *positions
