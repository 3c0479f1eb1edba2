"""What the pseudo-1d learners share: contexts, the model, and the weights behind a number."""

from libc.float cimport DBL_MAX
from libc.math cimport sqrt
from libc.string cimport memcpy

from bcofast.core.arrays cimport address, count_points, new_vector
from bcofast.core.kernels cimport vec
from bcofast.core.learner cimport TABLE, Learner
from bcofast.core.models cimport read_model
from bcofast.core.reach cimport new_reach

import numpy as np

from bcofast.core.checks import generator, positive
from bcofast.sets.base import checked_domain
from bcofast.storage.saveable import from_tree, to_tree

cdef enum:
    BISECTIONS = 60


cdef class Pseudo1dLearner(Learner):
    """A learner that sees a context x and plays g(w; x), for some weights w in its set.

    Attributes
    ----------
    model : Model
    """

    cdef object prepare(self, object domain, object model, object rng):
        """Begin construction. Returns a generator for the subclass's own randomness."""
        self.model, self.dim = read_model(model), checked_domain(domain).dim
        self.context_size = self.model.context_length(self.dim)
        self.context_bound = DBL_MAX
        random = generator(rng)
        self.uniforms = Uniforms(random)
        self.keep_part("uniforms", self.uniforms)
        return random

    cdef dict constants(self, object domain, object horizon, object loss_bound, object lipschitz,
                        object context_bound):
        """The arguments of the theorems' schedules, with the link folded into the loss."""
        self.context_bound = positive(context_bound, "context_bound")
        largest_score = self.context_bound * (np.linalg.norm(domain.center) + domain.outer_radius)
        return dict(
            diameter=2 * domain.outer_radius, horizon=horizon, loss_bound=loss_bound,
            lipschitz=positive(lipschitz, "lipschitz") * self.model.steepness(largest_score),
            context_bound=context_bound,
        )

    cdef int finish(self, dict settings, Py_ssize_t notes_size) except -1:
        witnesses = 0 if self.model.has_linear_score else 2 * self.dim
        self.notes_start = 1 + self.context_size + witnesses
        self.build(settings | {"model": self.model}, self.notes_start + notes_size)

    cdef bint is_consistent(self) except -1:
        return Learner.is_consistent(self) and self.uniforms.left % 2 == 0  # they go in pairs

    cdef int choose(self, Ask *ask) except -1 nogil:
        raise NotImplementedError

    cdef int update(self, double loss, const double *context, const double *notes) except -1 nogil:
        raise NotImplementedError

    cdef int propose(self, const double *context, double *action, double *memo) except -1 nogil:
        cdef Ask ask
        cdef double[2] sums
        cdef bint has_score = self.iterate != NULL and self.model.has_linear_score
        vec.take_in(memo + 1, sums, context, <const double *>self.iterate if has_score else context,
                    self.context_size)
        ask.context, ask.length, ask.current = memo + 1, sqrt(sums[0]), sums[1]
        ask.breaks_bound = False
        if not ask.length < 1e100:
            self.check_context(context)
            raise ValueError("the context is longer than the limit of 1e100")
        if ask.length > self.context_bound and self.model.has_linear_score:
            ask.breaks_bound = self.check_bound(ask.length, self.context_bound, "context_bound")
        ask.witnesses, ask.notes = memo + 1 + self.context_size, memo + self.notes_start
        ask.uniforms[0], ask.uniforms[1] = self.uniforms.peek(0), self.uniforms.peek(1)
        self.choose(&ask)
        self.model.link(ask.score, action)
        # Nothing can fail from here on.
        self.uniforms.left -= 2
        self.bound_broken |= ask.breaks_bound
        memo[0] = ask.score
        return 0

    cdef int play_witness(self, Ask *ask) except -1 nogil:
        """A custom model's range is unknown, so play real weights: those in the first witness."""
        memcpy(ask.witnesses + self.dim, ask.witnesses, self.dim * sizeof(double))
        return self.model.score(ask.witnesses, self.dim, ask.context, self.context_size, &ask.score)

    cdef int learn(self, const double *feedback, const double *memo) except -1 nogil:
        return self.update(feedback[0], memo + 1, memo + self.notes_start)

    cdef int act(self, const double *point, const double *context, double *action) except -1 nogil:
        cdef double score
        self.model.score(point, self.dim, context, self.context_size, &score)
        return self.model.link(score, action)

    def ask(self, context):
        """The number to play for this context. Some weights in the set produce it.

        Parameters
        ----------
        context : array_like, mapping or pandas row, shape (context_size,)
            Labelled data is read by label.
        """
        cdef double played
        self.ask_for(context, &played)
        return played

    def predict(self, context):
        """What the recommended weights give for a context, or for each row of contexts.

        Parameters
        ----------
        context : array_like or labelled data, shape (context_size,) or (rows, context_size)
            A single feature may be a scalar, or a flat list of several contexts.
        """
        weights, contexts = self.recommend_for(context, TABLE)
        numbers = new_vector(count_points(contexts))
        cdef const double *row
        cdef Py_ssize_t i
        for i in range(count_points(contexts)):
            row = <double *>address(contexts) + i * self.context_size
            self.act(<double *>address(weights), row, <double *>address(numbers) + i)
        return numbers if contexts.ndim == 2 else float(numbers[0])

    def played_weights(self, ticket=None):
        """Weights in the set that produce the number of an open ask.

        Parameters
        ----------
        ticket : int, optional
            The ask's `ticket`. Without it, exactly one ask must be open.
        """
        cdef const double *memo
        self.acquire()
        try:
            memo, weights = self.tickets.memo(self.tickets.find(ticket)), new_vector(self.dim)
            if self.model.has_linear_score:
                self.trace_linear(memo, <double *>address(weights))
            else:
                self.trace_custom(memo, <double *>address(weights))
        finally:
            self.release()
        return self.domain.project(weights)  # which only removes rounding error

    def _to_tree(self):
        tree = super()._to_tree()
        tree["settings"]["model"] = to_tree(self.model, Model)
        return tree

    @classmethod
    def _read_settings(cls, saved, given):
        settings = super(Pseudo1dLearner, cls)._read_settings(saved, given)
        return settings | {"model": from_tree(saved["model"], given, Model)}

    cdef int trace_linear(self, const double *memo, double *w) except -1:
        """Move from the recommendation towards the set's extreme point, until the score is met."""
        if self.tracer is None:
            self.tracer = new_reach(self.domain)
        start, end = new_vector(self.dim), new_vector(self.dim)
        self.guess(<double *>address(start))
        cdef double gap = memo[0] - vec.dot(<double *>address(start), memo + 1, self.dim)
        self.tracer.extreme(memo + 1, 1 if gap > 0 else -1, <double *>address(end))
        cdef double span = vec.dot(<double *>address(end), memo + 1, self.dim) - memo[0] + gap
        cdef double share = min(gap / span, 1.0) if gap * span > 0 else 0
        vec.combine(w, 1 - share, <double *>address(start), share, <double *>address(end), self.dim)

    cdef int trace_custom(self, const double *memo, double *w) except -1:
        """Bisect between the witnesses."""
        cdef const double *below = memo + 1 + self.context_size
        cdef double score, share, low = 0, high = 1
        for _ in range(BISECTIONS):
            share = (low + high) / 2
            vec.combine(w, 1 - share, below, share, below + self.dim, self.dim)
            self.model.score(w, self.dim, memo + 1, self.context_size, &score)
            if score == memo[0]:
                break
            low, high = (share, high) if score < memo[0] else (low, share)
