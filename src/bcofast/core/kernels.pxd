from libc.stdint cimport int64_t, uint64_t


cdef extern from "kernels.h" nogil:
    enum:
        BCO_PANEL
        BCO_STREAMS
        BCO_NORMALS_PER_STEP

    ctypedef struct bco_rng:
        pass

    ctypedef struct bco_descent:
        double *w
        const double *offset
        const double *scale
        const double *loss
        const float *last
        double rate, lo, hi
        Py_ssize_t n

    # Each kernel is described where csrc/ defines it.
    ctypedef struct bco_kernels:
        const char *level
        double (*sum)(const double *x, Py_ssize_t n) noexcept nogil
        double (*dot)(const double *x, const double *y, Py_ssize_t n) noexcept nogil
        double (*squared_distance)(const double *x, const double *y, Py_ssize_t n) noexcept nogil
        double (*dot_absolute)(const double *x, const double *y, Py_ssize_t n) noexcept nogil
        void (*affine)(
            double *out, double a, double b, const double *x, Py_ssize_t n
        ) noexcept nogil
        void (*add_scaled)(double *y, double a, const double *x, Py_ssize_t n) noexcept nogil
        double (*advance)(
            double *y, double a, const double *x, const double *center, Py_ssize_t n
        ) noexcept nogil
        void (*take_in)(
            double *copy, double *sums, const double *x, const double *y, Py_ssize_t n
        ) noexcept nogil
        void (*combine)(
            double *out, double a, const double *x, double b, const double *y, Py_ssize_t n
        ) noexcept nogil
        void (*clip)(
            double *out, const double *x, const double *lo, const double *hi, Py_ssize_t n
        ) noexcept nogil
        void (*stretch)(
            double *out, const double *offset, const double *scale, const double *x, Py_ssize_t n
        ) noexcept nogil
        void (*extremes)(
            double *range, const double *x, const double *y, Py_ssize_t n
        ) noexcept nogil
        void (*above)(
            double *out, const double *x, double top, double shift, Py_ssize_t n
        ) noexcept nogil
        void (*sum_above)(
            double *out, const double *x, double top, double shift, Py_ssize_t n
        ) noexcept nogil

        void (*probe)(
            double *out, const double *w, double b, const float *u, Py_ssize_t n
        ) noexcept nogil
        void (*probe_stretched)(
            double *out, float *copy, const double *offset, const double *scale, const double *w,
            double b, const float *u, Py_ssize_t n
        ) noexcept nogil
        double (*step_from)(
            double *w, double b, const float *u, const double *center, Py_ssize_t n
        ) noexcept nogil
        void (*advance_in_box)(
            double *w, double a, const double *x, const double *lo, const double *hi, Py_ssize_t n
        ) noexcept nogil
        void (*step_in_box)(
            double *w, double b, const float *u, const double *lo, const double *hi, Py_ssize_t n
        ) noexcept nogil
        void (*step_in_cube)(
            double *w, double b, const float *u, double lo, double hi, Py_ssize_t n
        ) noexcept nogil
        void (*step_and_probe)(
            double *out, float *copy, const bco_descent *descent, double b, const float *u
        ) noexcept nogil

        void (*multiply)(
            double *out, const double *matrix, Py_ssize_t stride, const int64_t *chosen,
            Py_ssize_t rows, const double *x, Py_ssize_t n
        ) noexcept nogil
        void (*add_rows)(
            double *y, double a, const double *weights, const double *matrix, Py_ssize_t stride,
            const int64_t *chosen, Py_ssize_t rows, Py_ssize_t n
        ) noexcept nogil
        void (*multiply_panels)(
            double *out, const double *offset, const double *panels, const int64_t *starts,
            Py_ssize_t n, const double *x, Py_ssize_t k
        ) noexcept nogil
        void (*add_products)(
            double *out, double a, const double *x, const double *y, Py_ssize_t stride,
            Py_ssize_t depth, Py_ssize_t columns
        ) noexcept nogil
        void (*solve_upper)(
            double *x, const double *matrix, Py_ssize_t stride, Py_ssize_t n
        ) noexcept nogil
        void (*rotate)(double *x, double *y, double c, double s, Py_ssize_t n) noexcept nogil

        void (*reweight)(
            double *logs, double *masses, double rate, const double *x, double cap, Py_ssize_t n
        ) noexcept nogil
        double (*kernel_values)(
            double *out, const double *scores, const double *masses, double mean, double offset,
            double width, double near, Py_ssize_t n
        ) noexcept nogil

        void (*bits)(bco_rng *rng, uint64_t *out, Py_ssize_t steps) noexcept nogil
        void (*normals)(bco_rng *rng, float *out, Py_ssize_t steps) noexcept nogil
        void (*inverse_norms)(
            double *out, float *rows, Py_ssize_t count, Py_ssize_t n
        ) noexcept nogil

    const bco_kernels *bco_supported_kernels(int index)


# The table in use.
cdef bco_kernels vec
