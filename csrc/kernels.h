/* The vector kernels, as one table of functions per instruction set.
 *
 * Every table computes the same bits: sums use a fixed number of accumulators, and the build
 * forbids fused multiply-adds. No kernel allocates. Outputs must not overlap inputs.
 */
#ifndef BCO_KERNELS_H
#define BCO_KERNELS_H

#include <stddef.h>
#include <stdint.h>

#define BCO_PANEL 16
#define BCO_STREAMS 8
/* One step of all the streams gives this many normals. */
#define BCO_NORMALS_PER_STEP (2 * BCO_STREAMS)

/* Interleaved SFC64 generators (Chris Doty-Humphrey, PractRand). */
typedef struct {
    uint64_t a[BCO_STREAMS], b[BCO_STREAMS], c[BCO_STREAMS], counter[BCO_STREAMS];
} bco_rng;

/* An iterate w in a cube, its map, and a step that has yet to be taken. */
typedef struct {
    double *w;
    const double *offset, *scale, *loss;
    const float *last;
    double rate, lo, hi;
    ptrdiff_t n;
} bco_descent;

typedef struct {
    const char *level;

    /* vector.inc */
    double (*sum)(const double *x, ptrdiff_t n);
    double (*dot)(const double *x, const double *y, ptrdiff_t n);
    double (*squared_distance)(const double *x, const double *y, ptrdiff_t n);
    double (*dot_absolute)(const double *x, const double *y, ptrdiff_t n);
    void (*affine)(double *out, double a, double b, const double *x, ptrdiff_t n);
    void (*add_scaled)(double *y, double a, const double *x, ptrdiff_t n);
    double (*advance)(double *y, double a, const double *x, const double *center, ptrdiff_t n);
    void (*take_in)(double *copy, double *sums, const double *x, const double *y, ptrdiff_t n);
    void (*combine)(double *out, double a, const double *x, double b, const double *y, ptrdiff_t n);
    void (*clip)(double *out, const double *x, const double *lo, const double *hi, ptrdiff_t n);
    void (*stretch)(double *out, const double *offset, const double *scale, const double *x,
                    ptrdiff_t n);
    void (*extremes)(double *range, const double *x, const double *y, ptrdiff_t n);
    void (*above)(double *out, const double *x, double top, double shift, ptrdiff_t n);
    void (*sum_above)(double *out, const double *x, double top, double shift, ptrdiff_t n);

    /* probe.inc */
    void (*probe)(double *out, const double *w, double b, const float *u, ptrdiff_t n);
    void (*probe_stretched)(double *out, float *copy, const double *offset, const double *scale,
                            const double *w, double b, const float *u, ptrdiff_t n);
    double (*step_from)(double *w, double b, const float *u, const double *center, ptrdiff_t n);
    void (*advance_in_box)(double *w, double a, const double *x, const double *lo, const double *hi,
                           ptrdiff_t n);
    void (*step_in_box)(double *w, double b, const float *u, const double *lo, const double *hi,
                        ptrdiff_t n);
    void (*step_in_cube)(double *w, double b, const float *u, double lo, double hi, ptrdiff_t n);
    void (*step_and_probe)(double *out, float *copy, const bco_descent *descent, double b,
                           const float *u);

    /* matrix.inc */
    void (*multiply)(double *out, const double *matrix, ptrdiff_t stride, const int64_t *chosen,
                     ptrdiff_t rows, const double *x, ptrdiff_t n);
    void (*add_rows)(double *y, double a, const double *weights, const double *matrix,
                     ptrdiff_t stride, const int64_t *chosen, ptrdiff_t rows, ptrdiff_t n);
    void (*multiply_panels)(double *out, const double *offset, const double *panels,
                            const int64_t *starts, ptrdiff_t n, const double *x, ptrdiff_t k);
    void (*add_products)(double *out, double a, const double *x, const double *y, ptrdiff_t stride,
                         ptrdiff_t depth, ptrdiff_t columns);
    void (*solve_upper)(double *x, const double *matrix, ptrdiff_t stride, ptrdiff_t n);
    void (*rotate)(double *x, double *y, double c, double s, ptrdiff_t n);

    /* weights.inc */
    void (*reweight)(double *logs, double *masses, double rate, const double *x, double cap,
                     ptrdiff_t n);
    double (*kernel_values)(double *out, const double *scores, const double *masses, double mean,
                            double offset, double width, double near, ptrdiff_t n);

    /* random.inc */
    void (*bits)(bco_rng *rng, uint64_t *out, ptrdiff_t steps);
    void (*normals)(bco_rng *rng, float *out, ptrdiff_t steps);
    void (*inverse_norms)(double *out, float *rows, ptrdiff_t count, ptrdiff_t n);
} bco_kernels;

/* The tables that this processor can run, slowest first; NULL past the last. */
const bco_kernels *bco_supported_kernels(int index);

#if defined(__x86_64__) && defined(__GNUC__)
#define BCO_X86_LEVELS 1
#endif

#endif
