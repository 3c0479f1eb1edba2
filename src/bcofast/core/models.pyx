"""The known function g(w; x) that turns weights and a context into the played number."""

from libc.math cimport NAN, exp, isfinite
from libc.stdint cimport int64_t, uintptr_t
from libc.string cimport memcpy

from bcofast.core.arrays cimport address, all_finite, copy_vector, read_vector
from bcofast.core.kernels cimport vec

from bcofast.core.checks import MAX_DIM, count, positive
from bcofast.core.native import native_addresses

ctypedef double (*native_link)(double score) noexcept nogil
ctypedef void (*native_model)(
    const double *w, int64_t dim, const double *x, int64_t size, double *out, void *data
) noexcept nogil

MODEL_SIGNATURE = "void (const double *, int64_t, const double *, int64_t, double *, void *)"


cdef class Model:
    """The base of all models."""

    def __cinit__(self):
        self.has_linear_score = True

    cdef int score(self, const double *w, Py_ssize_t dim, const double *context, Py_ssize_t size,
                   double *out) except -1 nogil:
        out[0] = vec.dot(w, context, dim)
        return 0

    cdef int slope(self, const double *w, Py_ssize_t dim, const double *context, Py_ssize_t size,
                   double *out) except -1 nogil:
        memcpy(out, context, dim * sizeof(double))
        return 0

    cdef int link(self, double score, double *out) except -1 nogil:
        out[0] = score
        return 0

    cdef Py_ssize_t context_length(self, Py_ssize_t dim) except -1:
        return dim

    cdef double steepness(self, double largest_score) except -1:
        return 1

    def _outline(self):
        """What a file can hold of the model: enough to tell that another one is different."""
        return {"class": type(self).__name__}

    def _to_tree(self):
        return {"outline": self._outline()}

    @classmethod
    def _from_tree(cls, tree, given):
        if cls in BY_NAME.values():
            return cls()
        saved = tree["outline"]
        model = given.take("model", saved["class"])
        found = model._outline() if isinstance(model, Model) else repr(model)
        if found != saved:
            raise ValueError(f"model= must be the model that was saved, {saved}, not {found}")
        return model

    def __reduce__(self):
        return type(self), ()

    def __repr__(self):
        return f"{type(self).__name__}()"


cdef class Linear(Model):
    """g(w; x) = w·x. This is the default."""


cdef class Logistic(Model):
    """g(w; x) = 1 / (1 + exp(-w·x)), for a number between 0 and 1."""

    cdef int link(self, double score, double *out) except -1 nogil:
        out[0] = 1 / (1 + exp(-score))
        return 0

    cdef double steepness(self, double largest_score) except -1:
        return 0.25


cdef class Exponential(Model):
    """g(w; x) = exp(w·x), for a positive number."""

    cdef int link(self, double score, double *out) except -1 nogil:
        out[0] = exp(score)
        if not isfinite(out[0]):
            raise ValueError("exp(w·x) overflows: scale the context or the set down")
        return 0

    cdef double steepness(self, double largest_score) except -1:
        if largest_score > 200:
            raise ValueError(
                f"w·x can reach {largest_score:g}, where exp is too steep for any schedule: "
                "scale the set or context_bound down"
            )
        return exp(largest_score)


cdef class Link(Model):
    """g(w; x) = function(w·x), for the user's own monotone function.

    Parameters
    ----------
    function : callable
        From one number to one number: in Python, or a native ``double (double)``.
    lipschitz : float
        A bound on its slope, over the scores that can occur.
    """

    cdef object function
    cdef native_link native
    cdef double lipschitz

    def __init__(self, function, lipschitz=1.0):
        addresses = native_addresses(function, "double (double)")
        if addresses is not None:
            self.native = <native_link><uintptr_t>addresses[0]
        elif not callable(function):
            raise TypeError(f"function must be callable, not {type(function).__name__}")
        self.function, self.lipschitz = function, positive(lipschitz, "lipschitz")

    cdef int link(self, double score, double *out) except -1 nogil:
        if self.native != NULL:
            out[0] = self.native(score)
        else:
            with gil:
                out[0] = self.function(score)
        if not isfinite(out[0]):
            raise ValueError("the link function gave NaN or infinity")
        return 0

    cdef double steepness(self, double largest_score) except -1:
        return self.lipschitz

    def _outline(self):
        return super()._outline() | {"lipschitz": self.lipschitz}

    def __reduce__(self):
        return Link, (self.function, self.lipschitz)

    def __repr__(self):
        return f"Link({self.function!r}, {self.lipschitz})"


cdef class Callback:
    """One of a custom model's functions, which gives `outputs` numbers."""

    cdef object function
    cdef str name
    cdef native_model native
    cdef void *data

    def __init__(self, function, str name, data):
        addresses = native_addresses(function, MODEL_SIGNATURE, data)
        if addresses is not None:
            self.native = <native_model><uintptr_t>addresses[0]
            self.data = <void *><uintptr_t>addresses[1]
        elif not callable(function):
            raise TypeError(f"{name} must be a function, not {type(function).__name__}")
        self.function, self.name = function, name

    cdef int call(self, const double *w, Py_ssize_t dim, const double *context, Py_ssize_t size,
                  double *out, bint is_vector) except -1 nogil:
        cdef Py_ssize_t i, outputs = dim if is_vector else 1
        if self.native != NULL:
            for i in range(outputs):
                out[i] = NAN
            self.native(w, dim, context, size, out, self.data)
        else:
            with gil:
                answer = self.function(copy_vector(w, dim), copy_vector(context, size))
                if is_vector:
                    answer = read_vector(answer, dim, "the model's gradient")
                    memcpy(out, address(answer), dim * sizeof(double))
                else:
                    out[0] = answer
        if not (all_finite(out, outputs) if is_vector else isfinite(out[0])):
            with gil:
                raise ValueError(f"the model's {self.name} is NaN or infinite")
        return 0


cdef class CustomModel(Model):
    """The user's own g(w; x), continuous in w. No theorem covers it.

    Parameters
    ----------
    value, gradient : callable
        In Python, ``value(w, x)`` gives g, and ``gradient(w, x)`` its gradient in w. Or both are
        native, and write those to `out`:
        ``void (const double *w, int64_t dim, const double *x, int64_t size, double *out,
        void *data)``.
    context_size : int, optional
        The length of x, if it is not that of w.
    data : ndarray or ctypes pointer, optional
        Passed to native functions.
    """

    cdef Callback value, gradient
    cdef object context_size, data

    def __init__(self, value, gradient, *, context_size=None, data=None):
        self.value = Callback(value, "value", data)
        self.gradient = Callback(gradient, "gradient", data)
        if context_size is not None:
            self.context_size = count(context_size, "context_size", most=MAX_DIM)
        self.data, self.has_linear_score = data, False

    cdef int score(self, const double *w, Py_ssize_t dim, const double *context, Py_ssize_t size,
                   double *out) except -1 nogil:
        return self.value.call(w, dim, context, size, out, False)

    cdef int slope(self, const double *w, Py_ssize_t dim, const double *context, Py_ssize_t size,
                   double *out) except -1 nogil:
        return self.gradient.call(w, dim, context, size, out, True)

    cdef Py_ssize_t context_length(self, Py_ssize_t dim) except -1:
        if self.value is None:
            raise RuntimeError("this CustomModel was never initialised")
        return self.context_size or dim

    def _outline(self):
        return super()._outline() | {"context_size": self.context_size}

    def __reduce__(self):
        return _custom, (self.value.function, self.gradient.function, self.context_size, self.data)

    def __repr__(self):
        return "<CustomModel>"


def _custom(value, gradient, context_size, data):
    return CustomModel(value, gradient, context_size=context_size, data=data)


BY_NAME = {"linear": Linear, "logistic": Logistic, "exponential": Exponential}


cdef Model read_model(object model):
    if model is None:
        return Linear()
    if isinstance(model, str):
        if model not in BY_NAME:
            raise ValueError(f"unknown model {model!r}: the built-in ones are {list(BY_NAME)}")
        return BY_NAME[model]()
    if not isinstance(model, Model):
        raise TypeError(f"model must be a name, or an object such as Logistic(), not {model!r}")
    return model
