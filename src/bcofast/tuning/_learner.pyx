"""The learner behind `Tuner`: what it offers to Python."""

cimport cython
from libc.math cimport isnan

from bcofast.adaptive.tables cimport MEASURED
from bcofast.core.arrays cimport address, copy_vector, new_vector, read_vector
from bcofast.core.learner cimport read_loss, read_number
from bcofast.tuning._valleys cimport ValleyOptimizer

import numpy as np

from bcofast.adaptive.optimizer import checked_limits
from bcofast.core.state import rebuild
from bcofast.sets import Box


@cython.final
cdef class GridOptimizer(ValleyOptimizer):
    """Its action is the positions; see `_space`."""

    def __init__(self, space, start, rng=None, context_size=0, limits=(), seeded=False):
        self.context_size, self.seeded, limits = context_size, seeded, checked_limits(limits)
        self.set_up_rounding(space, start, limits, rng)
        self.set_up_valleys()
        ends = copy_vector(self.codec.first, len(start)), copy_vector(self.codec.last, len(start))
        self.build(dict(domain=Box(*ends), limits=limits),
                   self.store.action_size + 1 + self.seeded)

    cdef const double *context_address(self, object row) except? NULL:
        """`row` is from `Columns.encode`, or is None."""
        if row is None:
            return NULL
        if len(row) != self.context_size:
            raise ValueError("the context does not fit this learner")
        return <double *>address(row)

    def ask_params(self, row=None):
        positions = new_vector(self.codec.size)
        self.open_ask(self.context_address(row), <double *>address(positions))
        self.has_stepped = False
        return self.codec.named(<double *>address(positions))

    def recommend_positions(self, row=None):
        positions = new_vector(self.codec.size)
        self.acquire()
        try:
            self.catch_up()
            self.guess_for(self.context_address(row), <double *>address(positions))
        finally:
            self.release()
        return positions.clip(*self.domain._bounds)

    def recommend_params(self, row=None):
        return self.codec.params(self.recommend_positions(row))

    def widened(self, space, start, blank, changed):
        """A learner for contexts as long as `blank`, rebuilt from this one's stable part.

        In the `changed` columns, its observations and open asks have the values of `blank`.
        """
        state, end = self._state(), self.store.action_size
        for table, name, first in (
            (state["observations"], "actions", 0), (state["tickets"], "memos", 0),
            *[(table, "rows", MEASURED + self.measured_size)
              for table in (state["journal"], state["past"], state["confirmation"]["table"])],
        ):
            added = [first + end] * (len(blank) - self.context_size)
            table[name] = np.insert(table[name], added, 0, axis=1)
            table[name][:, first + self.codec.size + changed] = blank[changed]
        return self.successor(state, space, start, len(blank), self.settings["limits"])

    def successor(self, dict state, space, start, context_size, limits):
        """A learner with these settings, rebuilt from the stable part of `state`."""
        seed = self.sphere.words.ravel()  # which is saved, and is read without changing it
        settings = dict(space=space, start=start, rng=seed, context_size=context_size,
                        limits=limits, seeded=self.seeded)
        cdef GridOptimizer learner = rebuild(GridOptimizer, settings, state | {"revision": None})
        learner.has_stepped = self.has_stepped
        if self.unplaced != NULL and learner.unplaced != NULL:
            placed = {name for name, x in zip(self.codec.names, self.kept["unplaced"]) if isnan(x)}
            learner.kept["unplaced"][[name in placed for name in space.ranges]] = np.nan
        return learner

    @property
    def has_rows(self):
        """Whether it holds any round, open ask or past measurement."""
        return bool(self.rounds or self.tickets.open_count or self.past.count)

    def close_unlearnt(self, ticket, double loss):
        """Count an open ask as a round, but learn nothing from it."""
        self.cancel(ticket)
        self.rounds += 1
        self.failed += isnan(loss)

    def open_params(self):
        self.acquire()
        try:
            asks = self.tickets.snapshot()
        finally:
            self.release()
        positions = asks["memos"][:, :self.codec.size]
        return list(zip(asks["numbers"].tolist(), map(self.codec.params, positions)))

    def positions(self, ticket):
        """Those of an open ask."""
        self.acquire()
        try:
            return copy_vector(self.tickets.memo(self.tickets.find(ticket)), self.codec.size)
        finally:
            self.release()

    def seed_for(self, ticket):
        """That of an open ask, or None if there are no seeds."""
        self.acquire()
        try:
            entry = self.tickets.find(ticket)
            return self.seed_of(self.tickets.memo(entry)) if self.seeded else None
        finally:
            self.release()

    def tell_played(self, ticket, double loss, positions, measured=None):
        """`positions`, unless None, replace the ask's own. `measured` is a list of floats."""
        if positions is not None:
            positions = read_vector(positions, self.codec.size, "positions").copy()
            self.rest(<double *>address(positions))
        self.close_played(loss, measured, positions, ticket)


def checked_number(value, name):
    return read_number(value, name)


def checked_loss(loss):
    return read_loss(loss)
