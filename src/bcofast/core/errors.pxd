# On a thread that Python did not start, an exception raised without the GIL is lost as soon as the
# GIL is released. From Python 3.12, adding a traceback to no exception would then crash.
cdef extern from *:
    """
    #define PyTraceBack_Here(frame) (PyErr_Occurred() ? (PyTraceBack_Here)(frame) : 0)
    """
