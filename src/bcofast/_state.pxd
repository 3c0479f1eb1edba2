from libc.stdint cimport int64_t


cdef class Stateful:
    # Owns a compiled object's memory. Whatever is *kept* is its state: two objects built from the
    # same arguments behave alike once one has the other's kept values. Scratch is not copied.
    cdef dict kept
    cdef dict parts
    cdef list owned

    cdef void *allocate(self, str name, Py_ssize_t n, object dtype) except NULL
    cdef double *keep_doubles(self, str name, Py_ssize_t n) except NULL
    cdef int64_t *keep_ints(self, str name, Py_ssize_t n) except NULL
    cdef int keep_double(self, str name, double *field) except -1
    cdef int keep_int(self, str name, int64_t *field) except -1
    cdef int keep_part(self, str name, Stateful part) except -1
    cdef double *scratch(self, Py_ssize_t n) except NULL
    cdef double *constant(self, object vector) except NULL
    cdef double *hold(self, object values) except NULL
    cdef int64_t *hold_ints(self, object values) except NULL

    cdef dict snapshot(self)
    cdef int restore(self, dict state) except -1
