"""Reads and makes NumPy arrays for the other compiled modules."""

cimport numpy as cnp
from libc.math cimport isfinite
from libc.string cimport memcpy

from bcofast.core.kernels cimport vec

from bcofast.core.checks import real_array

cnp.import_array()


cdef void *address(object array) noexcept:
    return cnp.PyArray_DATA(<cnp.ndarray>array)


cdef object new_vector(Py_ssize_t n):
    return cnp.PyArray_EMPTY(1, <cnp.npy_intp *>&n, cnp.NPY_DOUBLE, 0)


cdef object copy_vector(const double *values, Py_ssize_t n):
    vector = new_vector(n)
    memcpy(address(vector), values, n * sizeof(double))
    return vector


cdef object view(void *data, Py_ssize_t n, object dtype):
    """An array over memory that it does not own."""
    return cnp.PyArray_SimpleNewFromData(1, <cnp.npy_intp *>&n, dtype.num, data)


cdef bint all_finite(const double *values, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    if isfinite(vec.sum(values, n)):
        return True
    for i in range(n):  # finite numbers can overflow the sum
        if not isfinite(values[i]):
            return False
    return True


cdef object read(object values, Py_ssize_t n, str name, int most_axes):
    if not (
        cnp.PyArray_CheckExact(values)
        and cnp.PyArray_TYPE(<cnp.ndarray>values) == cnp.NPY_DOUBLE
        and cnp.PyArray_ISCARRAY_RO(<cnp.ndarray>values)
    ):
        values = real_array(values, name)
    cdef cnp.ndarray array = <cnp.ndarray>values
    cdef int axes = cnp.PyArray_NDIM(array)
    if not 1 <= axes <= most_axes or cnp.PyArray_DIM(array, axes - 1) != n:
        if array.size == n and (axes == 0 or values.shape == (1, n)):  # a scalar, or one row
            return values.reshape(n)
        wanted = f"({n},)" if most_axes == 1 else f"({n},) or (points, {n})"
        raise ValueError(f"{name} must have shape {wanted}, not {values.shape}")
    return array


cdef object finite(object array, str name):
    if not all_finite(<double *>address(array), cnp.PyArray_SIZE(<cnp.ndarray>array)):
        raise ValueError(f"{name} holds NaN or infinity")
    return array


cdef object read_vector(object values, Py_ssize_t n, str name):
    return finite(read(values, n, name, 1), name)


cdef object read_points(object values, Py_ssize_t n, str name):
    """One point, or one point per row."""
    return finite(read(values, n, name, 2), name)


cdef object read_rows(object values, Py_ssize_t n, str name):
    return read(values, n, name, 2)


cdef Py_ssize_t count_points(object points) noexcept:
    if cnp.PyArray_NDIM(<cnp.ndarray>points) == 1:
        return 1
    return cnp.PyArray_DIM(<cnp.ndarray>points, 0)


cdef object new_points(object like, Py_ssize_t n):
    """Room for as many points as `like` has, each of length n."""
    if cnp.PyArray_NDIM(<cnp.ndarray>like) == 1:
        return new_vector(n)
    cdef cnp.npy_intp[2] shape = [count_points(like), n]
    return cnp.PyArray_EMPTY(2, shape, cnp.NPY_DOUBLE, 0)
