cimport cython
from libc.stdint cimport int64_t

from bcofast.core.state cimport Stateful
from bcofast.tuning._simplex cimport Tableau


@cython.final
cdef class Enumeration(Stateful):
    # The tableau's variables are offsets from the point `base`. Its columns are the lattice's
    # coordinates and then the reals. Its rows are the positions that depend on those coordinates,
    # then the program's rows, and then the narrow bands, which only measure distance.
    cdef Tableau tableau
    cdef bint is_reduced  # whether the coordinates are anything but the positions themselves
    cdef Py_ssize_t size, rank, dependent, row_count
    cdef int64_t *positions  # by column or dependent row: the position that it is, or -1
    cdef int64_t *origin  # by position
    cdef int64_t *basis  # the dependent rows, exactly
    cdef int64_t *partners  # by position: its entry of `basis` in the vector that moves it, or -1
    cdef double *forms  # the program's rows and the bands, over the positions
    cdef double *row_low
    cdef double *row_high
    cdef double *row_sizes
    cdef int64_t *is_whole  # by row of the program
    cdef double *inside
    cdef double *reaches  # by variable of the tableau: how far a basis vector can move it
    cdef double *metric  # and its weight in a squared distance
    cdef double *factor  # the Gram–Schmidt coefficients, above the diagonal
    cdef double *diagonal  # the squared lengths of the orthogonalised basis

    cdef const double *lb
    cdef const double *ub
    cdef double *goal
    cdef int64_t *base
    cdef double *point  # `base`, with the reals at their goals
    cdef double *center  # the goal's offset, along the orthogonalised basis
    cdef double *chosen
    cdef double *best
    cdef double least_distance

    cdef void factorise(self) noexcept nogil
    cdef bint search(self, const double *target, const double *lb, const double *ub, int64_t effort,
                     double *point) noexcept nogil
    cdef bint neighbour(self, const double *point, Py_ssize_t position, bint is_upwards,
                        double *target) noexcept nogil
    cdef bint aim(self, const double *target, double pull) noexcept nogil
    cdef void find_center(self) noexcept nogil
    cdef double center_at(self, Py_ssize_t level) noexcept nogil
    cdef void shift(self, const double *coordinates) noexcept nogil
    cdef bint set_bounds(self, double radius, double margin) noexcept nogil
    cdef void branch(self, Py_ssize_t level, double distance) noexcept nogil
    cdef bint is_solution(self) noexcept nogil
    cdef bint settle(self, double margin, double *point) noexcept nogil
