from libc.stdint cimport int64_t

cimport bcofast.core.errors


cdef class Stateful:
    # Owns a compiled object's memory. Whatever is *kept* is its state: two objects built from the
    # same arguments behave alike once one has the other's kept values. Scratch is not copied.
    cdef dict kept
    cdef dict parts
    cdef dict ranges
    cdef list owned

    cdef void *allocate(self, str name, Py_ssize_t n, object dtype) except NULL
    cdef double *keep_doubles(self, str name, Py_ssize_t n) except NULL
    cdef int64_t *keep_ints(self, str name, Py_ssize_t n) except NULL
    cdef int keep_double(self, str name, double *field) except -1
    cdef int keep_struct(self, str name, void *doubles, size_t size) except -1
    cdef int keep_int(self, str name, int64_t *field, int64_t least=*, int64_t most=*) except -1
    cdef int keep_part(self, str name, Stateful part) except -1
    cdef double *scratch(self, Py_ssize_t n) except NULL
    cdef double *constant(self, object vector) except NULL
    cdef double *hold(self, object values) except NULL
    cdef int64_t *hold_ints(self, object values) except NULL

    cdef dict snapshot(self)
    # The state may come from a file, so nothing in it is trusted. After an error, drop the object.
    cdef int restore(self, dict state) except -1
    # Whether the kept values agree with each other, as far as safe use of memory rests on that.
    cdef bint is_consistent(self) except -1


# True while constructors run for a `rebuild` with `most_bytes`, which overwrites all they keep.
cdef bint is_rebuilding() except -1
cdef bint fits(object saved, object dtype, tuple shape) except -1
