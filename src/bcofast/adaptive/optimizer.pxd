from bcofast.adaptive._warm_start cimport WarmStarter


cdef class Optimizer(WarmStarter):
    cdef int close_played(self, double loss, object measured, object played,
                          object ticket) except -1
    cdef int rebuild(self, dict state) except -1
    cdef int check_record(self, const double *record) except -1


cdef list read_measured(object measured, Py_ssize_t count, double loss)
