"""A compiled loss that knows its comparator."""


cdef class Oracle(Stateful):
    pass
