/* A simulator as a C extension: simulate(handle.capsule, rounds) gives the total loss. */
#include <Python.h>

#include "bcofast.h"

static PyObject *simulate(PyObject *module, PyObject *arguments) {
    PyObject *capsule;
    long long rounds;
    if (!PyArg_ParseTuple(arguments, "OL", &capsule, &rounds)) return NULL;
    const bcofast_learner *learner = bcofast_from_capsule(capsule);
    if (!learner) return NULL;
    double *x = PyMem_Calloc(learner->action_size, sizeof *x), total = 0;
    if (!x) return PyErr_NoMemory();

    int64_t status = BCOFAST_OK;
    Py_BEGIN_ALLOW_THREADS
    for (long long t = 0; t < rounds && status >= 0; t++) {
        int64_t ticket = status = learner->ask(learner->state, NULL, x);
        if (ticket < 0) break;
        double loss = 0;
        for (int64_t i = 0; i < learner->action_size; i++) loss += (x[i] - 0.25) * (x[i] - 0.25);
        status = learner->tell(learner->state, ticket, loss, NULL);
        total += loss;
    }
    Py_END_ALLOW_THREADS

    PyMem_Free(x);
    if (status < 0) return PyErr_Format(PyExc_RuntimeError, "%s", learner->message(learner->state));
    return PyFloat_FromDouble(total);
}

static PyMethodDef methods[] = {{"simulate", simulate, METH_VARARGS, NULL}, {NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "in_c", NULL, 0, methods};

PyMODINIT_FUNC PyInit_in_c(void) { return PyModuleDef_Init(&definition); }
