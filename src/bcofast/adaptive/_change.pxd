cimport cython

from bcofast.core.state cimport Stateful


@cython.final
cdef class Watch(Stateful):
    cdef double count
    cdef double level, scatter  # running means of the loss, and of its squared residual
    cdef double best_level, best_scatter  # their least values, slowly forgotten
    cdef double run  # grows while outliers follow one another, and widens their clip
    cdef double last  # residual
    cdef double streak, nearest  # residuals in a row far off on one side, and the least of them
    cdef double drift  # the rate at which doubt grows in a round
    cdef double credit  # the growth that agreement has brought: all that disagreement may undo
    cdef double calm  # rounds since the belief was reopened

    # The loss that a move of the best weights seems to be adding; 0 if there is no sign of one.
    cdef double added_loss(self, double loss, double residual, double variance,
                           double clip) noexcept nogil
    # How far the loss's level has stepped, once a streak of residuals shows it; otherwise 0.
    cdef double level_step(self, double residual, double variance) noexcept nogil
    # Doubt was multiplied by `growth` in answer to that. `breadth` is the covariance's.
    cdef void reopened(self, double growth, double breadth) noexcept nogil
    # The logarithm of this round's growth in doubt. `agreement` is that of the step with those
    # before it, and `pace` the share of its doubt that the belief loses in a round.
    cdef double follow(self, double agreement, double pace, double breadth) noexcept nogil
