cimport cython

from bcofast.core.state cimport Stateful


# The groups of terms, in the order in which they stand. Each has one prior variance.
cdef enum:
    SLOPES
    POLICY  # a slope's dependence on each of the context's first features
    LEVELS  # the level's dependence on each feature
    BOWL  # the curvature that all directions share
    AXES  # each axis's own curvature, beyond that
    CUBES
    PAIRS
    ALONG  # the curvature along the stiff direction, where there are too many pairs
    ACROSS  # the terms that turn that direction
    GROUPS


@cython.final
cdef class Terms(Stateful):
    # The terms of an offset u, equation (1) of docs/method.md. Its first `outputs` coordinates are
    # the action's, and the loss is linear in those after the first `curved`. The others are the
    # context's features, of which the first `steering` change the slopes: equation (14).
    # Group g is the terms from starts[g] to starts[g + 1].
    cdef readonly Py_ssize_t dim, outputs, curved, steering, size
    cdef Py_ssize_t[GROUPS + 1] starts
    cdef double *direction  # of unit length, or NULL if the terms have all the pairs
    cdef double *image

    cdef void write(self, double *features, const double *u) noexcept nogil
    cdef void move_features(self, double *features, const double *step,
                            const double *ratios) noexcept nogil
    cdef void move(self, double *coefficients, const double *step,
                   const double *ratios) noexcept nogil
    cdef void write_part(self, double *part, const double *coefficients,
                         const double *is_chosen) noexcept nogil
    cdef void turn(self, double *coefficients) noexcept nogil
    cdef void write_curvature(self, double *matrix, const double *coefficients) noexcept nogil
    cdef double mean_curvature(self, const double *coefficients) noexcept nogil
    cdef void copy(self, double *out, const double *coefficients, int group) noexcept nogil
    cdef void seek_direction(self, const double *rows, const double *losses, Py_ssize_t count,
                             Py_ssize_t stride, double *centered, double *weights,
                             double *along) noexcept nogil

    cdef inline double axis_curvature(self, const double *coefficients,
                                      Py_ssize_t axis) noexcept nogil:
        """Without the stiff direction's part."""
        return coefficients[self.starts[BOWL]] + (
            coefficients[self.starts[AXES] + axis] if self.curved > 1 else 0
        )

    cdef inline Py_ssize_t count(self, int group) noexcept nogil:
        return self.starts[group + 1] - self.starts[group]


@cython.final
cdef class Information(Stateful):
    # What some rows say about the coefficients, once the level is integrated out: equation (3).
    # A row is `size` features and then the responses. Variances are in units of the noise's.
    cdef Py_ssize_t size, stride
    cdef double *gram
    # Given the coefficients, the level is what these running means leave unexplained.
    cdef double *means
    cdef double level_precision

    cdef void reset(self) noexcept nogil
    cdef void copy(self, Information other) noexcept nogil
    cdef void difference(self, double *out, const double *row, double variance,
                         double drift) noexcept nogil
    cdef void forget(self, Py_ssize_t first_terms, double share, double *work) noexcept nogil
    cdef void fix(self, Py_ssize_t first, const double *coefficients) noexcept nogil
    cdef void drop(self, Py_ssize_t term) noexcept nogil
    cdef void shift(self, const double *changes) noexcept nogil
    cdef void move(self, Terms terms, const double *step, const double *ratios,
                   double *work) noexcept nogil


# The responses, of equation (6).
cdef enum:
    BULK  # the loss, clipped
    EXCESS  # what the clipping took off
    CLEAN  # the loss, with each outlier replaced by its prediction
    RESPONSES


@cython.final
cdef class Posterior(Stateful):
    # The Gaussian belief about the coefficients, equation (4). Its covariance is root' root.
    cdef Py_ssize_t size, stride
    cdef double *prior_mean
    cdef double *prior_sd
    cdef double *mean
    cdef double *root
    cdef double *triangle
    cdef double *work
    cdef double *spare

    cdef double solve(self, Information data, double bulk, double excess, double clean,
                      double noise) noexcept nogil
    cdef void keep_positive(self, Py_ssize_t first, Py_ssize_t count,
                            const double *prices) noexcept nogil
    cdef void find_root(self) noexcept nogil
    cdef double variance(self, const double *features) noexcept nogil
    cdef void write_variances(self, double *variances) noexcept nogil
    cdef void write_leverages(self, double *leverages, const double *rows, Py_ssize_t count,
                              double noise, double *work) noexcept nogil

    cdef inline double precision_ratio(self, Py_ssize_t term) noexcept nogil:
        """The prior deviation over the posterior one, given the later terms."""
        return self.triangle[term * (self.stride + 1)]
