/* Calls a bcofast learner from C or C++. There is nothing to link.
 *
 * In Python, `bcofast.Handle(learner).capsule` holds a `bcofast_learner`. The struct is valid for
 * as long as that capsule, or the handle, is alive.
 *
 * Any thread may call it, with or without the GIL. A call takes the GIL only to report an error,
 * to wait for another thread, to make room for more open asks, or to run a Python projection or
 * model. So do not hold the GIL while you wait for a thread that makes calls. */
#ifndef BCOFAST_H
#define BCOFAST_H

#include <stdint.h>

/* Later versions only add fields at the end of the struct. */
#define BCOFAST_VERSION 2
#define BCOFAST_CAPSULE_NAME "bcofast.learner"

/* A call that fails leaves the learner as it was. */
enum {
    BCOFAST_OK = 0,
    BCOFAST_INVALID = -1, /* a bad loss, gradient, measurement, context or ticket */
    BCOFAST_REFUSED = -2, /* the learner is busy in `run`, or too many asks are open */
    BCOFAST_FAILED = -3   /* anything else, such as an error in a projection */
};

typedef struct bcofast_learner {
    int64_t version;
    int64_t dim;           /* of a recommendation */
    int64_t action_size;   /* dim, or 1 for a pseudo-1d learner */
    int64_t context_size;  /* 0 if it takes no context */
    int64_t gradient_size; /* 0 if it needs no gradient */
    void *state;           /* the first argument of each function */

    /* Writes what to play. Returns a ticket, from 0 up, or a negative status.
     * For `Optimizer`, a NaN in the context is a missing value. */
    int64_t (*ask)(void *state, const double *context, double *action);
    /* `extra` is the gradient, or a measurement for each limit; no learner takes both. It may be
     * NULL if neither is needed, or if the loss is NaN, which is a failed measurement.
     * A loss of +inf needs no measurements either. */
    int (*tell)(void *state, int64_t ticket, double loss, const double *extra);
    int (*cancel)(void *state, int64_t ticket);
    int (*recommend)(void *state, double *point);
    /* The cause of this handle's latest failure, in UTF-8. Its next failure overwrites it. */
    const char *(*message)(void *state);

    /* Since version 2. The recommendation for a context; NULL stands for a typical one, as in
     * `recommend`. A learner whose recommendation depends on no context does not read it. */
    int (*recommend_for)(void *state, const double *context, double *point);
    int64_t measured_size; /* the number of limits */
    int64_t seeded;        /* 1 if each ask has a seed, and otherwise 0 */
    /* The seed to simulate an open ask with, from 0 up, or a negative status. */
    int64_t (*seed)(void *state, int64_t ticket);
} bcofast_learner;

#ifdef Py_PYTHON_H
/* Needs the GIL. Returns NULL, with a Python exception set, for any other object. */
static inline const bcofast_learner *bcofast_from_capsule(PyObject *capsule) {
    const bcofast_learner *learner;
    if (!PyCapsule_IsValid(capsule, BCOFAST_CAPSULE_NAME)) {
        PyErr_SetString(PyExc_TypeError, "expected bcofast.Handle(learner).capsule");
        return NULL;
    }
    learner = (const bcofast_learner *)PyCapsule_GetPointer(capsule, BCOFAST_CAPSULE_NAME);
    if (learner->version < BCOFAST_VERSION) {
        PyErr_SetString(PyExc_RuntimeError, "this module was built for a newer bcofast");
        return NULL;
    }
    return learner;
}
#endif

#endif
