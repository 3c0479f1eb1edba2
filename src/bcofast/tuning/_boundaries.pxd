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
    # Otherwise `axes` is NULL, and `lengths` has each number's slopes on all axes, as a row.
    cdef int64_t *axes
    cdef double *lengths
    cdef double *coordinates
    cdef double *positions
