/* Moves along a random direction u, fused so that a round passes over its data only twice.
 *
 * On a few coordinates a compiler's loop spends more on its remainder than on arithmetic. So short
 * vectors go in whole quads, and every array but `out` must have room for a multiple of four. */

#define SHORT 32
#define PROBE(i) plus(load(w + (i)), times(spread(b), load_floats(u + (i))))

/* Writes n values of a term, given for four indices from i and for i alone. */
#define FILL(out, i, n, four_terms, one_term)                     \
    ptrdiff_t i = 0;                                              \
    if (n > SHORT) {                                              \
        LANES(i, n) out[i] = one_term;                            \
        return;                                                   \
    }                                                             \
    for (; i + 4 <= n; i += 4) store(out + i, four_terms);        \
    if (n & 3) store_some(out + i, four_terms, n & 3)

/* out = w + b u */
KERNEL void probe(double *restrict out, const double *w, double b, const float *u,
                  ptrdiff_t n) {
    FILL(out, i, n, PROBE(i), w[i] + b * u[i]);
}

KERNEL quad kept_floats(float *restrict copy, const float *u) {
    memcpy(copy, u, 4 * sizeof *u);
    return load_floats(u);
}

/* probe, then stretch; and copy = u */
KERNEL void probe_stretched(double *restrict out, float *restrict copy, const double *offset,
                            const double *scale, const double *w, double b, const float *u,
                            ptrdiff_t n) {
    FILL(out, i, n,
         plus(load(offset + i),
              times(load(scale + i),
                    plus(load(w + i), times(spread(b), kept_floats(copy + i, u + i))))),
         offset[i] + scale[i] * (w[i] + b * (copy[i] = u[i])));
}

KERNEL double clamp(double x, double lo, double hi) {
    x = x > lo ? x : lo;
    return x < hi ? x : hi;
}

/* w += b u, and returns its squared distance from `center` */
KERNEL double step_from(double *restrict w, double b, const float *u, const double *center,
                        ptrdiff_t n) {
    RETURN_SUM(i, n, squared(minus(stored(w + i, PROBE(i)), load(center + i))),
               square((w[i] += b * u[i]) - center[i]));
}

/* w = clip(w + a x). x needs no padding. */
KERNEL void advance_in_box(double *restrict w, double a, const double *x, const double *lo,
                           const double *hi, ptrdiff_t n) {
    ptrdiff_t i = 0;
    for (; i + 4 <= n; i += 4) {
        quad moved = plus(load(w + i), times(spread(a), load(x + i)));
        store(w + i, lesser(greater(moved, load(lo + i)), load(hi + i)));
    }
    for (int left = n & 3; left > 0; left--, i++) w[i] = clamp(w[i] + a * x[i], lo[i], hi[i]);
}

/* w = clip(w + b u) */
KERNEL void step_in_box(double *restrict w, double b, const float *u, const double *lo,
                        const double *hi, ptrdiff_t n) {
    for (ptrdiff_t i = 0; i < n; i += 4)
        store(w + i, lesser(greater(PROBE(i), load(lo + i)), load(hi + i)));
}

KERNEL void step_in_cube(double *restrict w, double b, const float *u, double lo, double hi,
                         ptrdiff_t n) {
    if (n > SHORT) {
        LANES(i, n) w[i] = clamp(w[i] + b * u[i], lo, hi);
        return;
    }
    for (ptrdiff_t i = 0; i < n; i += 4)
        store(w + i, lesser(greater(PROBE(i), spread(lo)), spread(hi)));
}
