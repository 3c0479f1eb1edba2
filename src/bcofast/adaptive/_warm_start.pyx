"""How the default learner learns from measurements that it did not ask for."""

from libc.math cimport isfinite

from bcofast.adaptive.tables cimport LOSS, MEASURED
from bcofast.estimation.limit cimport Limit
from bcofast.estimation.matrices cimport clamp
from bcofast.estimation.model cimport LossModel
from bcofast.estimation.refitting cimport RefittedModel

cdef enum:
    FITS = 16  # each of which may move the centre by one radius
    GROUP = 12  # rows that are taken to share a seed, since they came without any


cdef class WarmStarter(Recommender):
    cdef list models(self):
        limits = [<Limit>self.limiting.limits[k] for k in range(self.limiting.count)]
        return [self.model] + [(<Limit>limit).model for limit in limits]

    cdef void derive_columns(self) noexcept nogil:
        """Write what the store derives from the rows that it has been given."""
        cdef Py_ssize_t i
        for i in range(self.store.count):
            self.place(self.store.action(i), self.store.point(i))
        for i in range(self.limiting.count):
            (<Limit>self.limiting.limits[i]).write_responses()
        if self.seeded:
            self.model.contrasts.dropped = -1
            self.model.contrasts.update()

    cdef int learn_from_past(self) except -1:
        """Fit the models to the past rows alone, and keep those fits as priors that fade.

        A learner that has outgrown its store, or has had to forget, knows better than they do.
        """
        cdef LossModel model
        self.has_news, models = False, self.models()
        if not all([(<LossModel>each).is_unarchived() for each in models]):
            return 0
        own, failures = self.store.snapshot(), self.failures.snapshot()
        first_allowed = self.first_allowed
        epochs = [(<LossModel>each).epoch_start for each in models]
        try:
            self.fit_past(self.store.count < self.past.count)
        finally:
            self.store.restore(own)
            self.failures.restore(failures)
            self.first_allowed = first_allowed
            self.derive_columns()
            for model, first in zip(models, epochs):
                model.epoch_start = (<RefittedModel>model).archived = first
                model.due, model.fresh = self.store.count + 1, self.store.count
        self.significance.prove()
        self.significance.epoch_start = self.model.epoch_start
        if self.seeded:  # only the centre and the curvature carry over to contrasts
            self.model.restart(self.model.epoch_start, True)
        self.plan_due = self.store.count + 1
        if self.store.count:
            self.refit(True)
        self.solver.prepare(False)

    cdef int fit_past(self, bint may_move) except -1:
        cdef LossModel model
        cdef Py_ssize_t i, row
        cdef double *point
        cdef double loss
        for model in self.models():
            model.restart(0, False)
        self.store.count, self.first_allowed, self.hold_until = 0, self.past.count, 0
        self.derive_columns()
        for row in range(self.past.count):
            loss = self.past.row(row)[<int>LOSS]
            point = self.store_row(self.past.record(row), loss, row // GROUP,
                                   self.past.row(row) + MEASURED)
            self.failures.note(not isfinite(loss))
            if self.context_size and isfinite(loss):
                for i in range(self.curved):
                    self.point[i] = clamp(point[i], self.region.lowest[i], self.region.highest[i])
                self.steering.note(self.point)
        self.failures.run, self.control.due = 0, self.control.due + self.past.count + 1
        for _ in range(FITS):
            self.refit(True)
            if may_move:
                self.plan_due = 0
                self.plan()
                if self.context_size and self.model.has_fit():
                    self.steering.plan_policy(self.solver, self.point, 1)
        self.refit(True)
        self.control.due -= self.past.count + 1
        for model in self.models():
            model.seal()
