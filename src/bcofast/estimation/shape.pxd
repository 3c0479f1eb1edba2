# The loss as a function of one miss, and a probe's terms: (20) and (21) of docs/method.md.

from libc.math cimport sqrt


cdef struct Probe:
    # The score was drawn from center ± size, and center ± a share of size. A test has no size,
    # and goes from the centre to a score that was not drawn.
    double score
    double center
    double size
    double variance  # of the best score, at the time


cdef struct Slopes:
    double played  # at the played score
    double mean  # over the scores that might have been drawn
    double steepness  # the mean of the slope over the miss


cdef enum:
    PROBE = 4  # its members
    # The even terms are a square, and hyperbolas that come ever nearer to a kink. Odd ones follow.
    HYPERBOLAS = 4
    EVEN_TERMS = 5
    SHAPE_TERMS = 8
    # A probe has two more: what the others leave out, and the shape's mean over the possible draws.
    REMAINDER = 8
    CONTROL = 9
    PROBE_TERMS = 10


cdef inline double near_share() noexcept nogil:
    return 0.41


cdef inline double write_shape(double *terms, const double *coefficients, double miss,
                               double variance) noexcept nogil:
    """The terms for a miss that is known up to this variance. Returns the slope over the miss."""
    cdef Py_ssize_t i
    cdef double[HYPERBOLAS] radii = [1, 0.25, 0.0625, 0], inverses
    cdef double square = miss * miss, blurred = square + variance + 1e-280, root
    cdef double even = coefficients[0]
    terms[0] = 0.5 * blurred
    for i in range(HYPERBOLAS):
        root = sqrt(blurred + radii[i] * radii[i])
        inverses[i], terms[1 + i] = 1 / root, root - radii[i]
    for i in range(HYPERBOLAS):
        even += coefficients[1 + i] * inverses[i]
        if blurred < 1e-8 * radii[i]:  # the difference has lost its digits
            terms[1 + i] = 0.5 * blurred * inverses[i]
    # Each odd term is cubic at zero, so the least loss stays there.
    cdef double wide = miss * inverses[0], middle = miss * inverses[1], sharp = miss * inverses[3]
    terms[5], terms[6], terms[7] = 0.5 * square * wide, miss * middle**2, miss * sharp**2
    cdef double odd = (
        coefficients[5] * wide * (1.5 - 0.5 * wide**2)
        + coefficients[6] * middle * inverses[1] * (3 - 2 * middle**2)
        + coefficients[7] * sharp * inverses[3] * (3 - 2 * sharp**2)
    )
    return max(even + odd, 0.1 * even)


cdef inline double shape_value(const double *coefficients, double miss, double variance,
                               double *steepness) noexcept nogil:
    cdef Py_ssize_t i
    cdef double[SHAPE_TERMS] terms
    cdef double value = 0
    steepness[0] = write_shape(terms, coefficients, miss, variance)
    for i in range(SHAPE_TERMS):
        value += coefficients[i] * terms[i]
    return value


cdef inline Slopes write_probe(double *terms, const double *coefficients, Probe probe,
                               double variance) noexcept nogil:
    """For a probe in units of the shape, whose scores are taken from today's best score.

    The shape's own terms are those at the time of the ask, less their mean over the possible draws.
    So only what was randomised informs the shape, and weights that overfit cannot bend it.
    """
    cdef Py_ssize_t i
    cdef double[4] steps = [-1, -near_share(), near_share(), 1]
    cdef double[SHAPE_TERMS] far, near
    cdef double miss, value, steepness, played = 0, mean = 0
    cdef bint was_drawn = False
    cdef Slopes slopes = Slopes(0, 0, 0)
    for i in range(4):
        miss = probe.center + steps[i] * probe.size
        value = shape_value(coefficients, miss, variance, &steepness)
        mean += value / 4
        slopes.mean += steepness * miss / 4
        slopes.steepness += steepness / 4
        if (miss - probe.score) ** 2 < 1e-12 * probe.size**2:
            played, slopes.played, was_drawn = value, steepness * miss, True
    if not was_drawn:
        played = shape_value(coefficients, probe.score, variance, &steepness)
        slopes.played = steepness * probe.score
    write_shape(terms, coefficients, probe.score - probe.center, probe.variance)
    write_shape(far, coefficients, probe.size, probe.variance)
    write_shape(near, coefficients, near_share() * probe.size, probe.variance)
    for i in range(SHAPE_TERMS):
        terms[i] -= (far[i] + near[i]) / 2 if i < EVEN_TERMS else 0
        played -= coefficients[i] * terms[i]
    terms[REMAINDER], terms[CONTROL] = played - mean, mean
    return slopes
