/* Moves along a random direction u, fused so that a round passes over its data only twice.
 * The last numbers go as a whole quad, so all but a probe's `out` are padded to a multiple of 4. */

#define PROBE(i) plus(load(w + (i)), times(spread(b), load_floats(u + (i))))

/* FILL from padded inputs, into an `out` that is not padded. */
#define FILL_EXACT(out, n, four_terms, one_term) \
    FILL_FOURS(out, n, four_terms, one_term);    \
    if (n & 3) store_some(out + i, four_terms, n & 3)

/* The same into one that is. */
#define FILL_PADDED(out, n, four_terms, one_term) \
    ptrdiff_t i = 0;                              \
    STRIPS(i, n, l, out[i] = one_term)            \
    for (; i < n; i += 4) store(out + i, four_terms)

/* out = w + b u */
KERNEL void probe(double *restrict out, const double *w, double b, const float *u, ptrdiff_t n) {
    FILL_EXACT(out, n, PROBE(i), w[i] + b * u[i]);
}

KERNEL quad stretched_probe(float *restrict copy, const double *offset, const double *scale,
                            const double *w, double b, const float *u, ptrdiff_t i) {
    memcpy(copy + i, u + i, 4 * sizeof *u);
    return plus(load(offset + i), times(load(scale + i), PROBE(i)));
}

/* probe, then stretch; and copy = u */
KERNEL void probe_stretched(double *restrict out, float *restrict copy, const double *offset,
                            const double *scale, const double *w, double b, const float *u,
                            ptrdiff_t n) {
    FILL_EXACT(out, n, stretched_probe(copy, offset, scale, w, b, u, i),
               offset[i] + scale[i] * (w[i] + b * (copy[i] = u[i])));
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
    FILL(w, n, within(plus(load(w + i), times(spread(a), load(x + i))), load(lo + i), load(hi + i)),
         clamp(w[i] + a * x[i], lo[i], hi[i]));
}

/* w = clip(w + b u) */
KERNEL void step_in_box(double *restrict w, double b, const float *u, const double *lo,
                        const double *hi, ptrdiff_t n) {
    FILL_PADDED(w, n, within(PROBE(i), load(lo + i), load(hi + i)),
                clamp(w[i] + b * u[i], lo[i], hi[i]));
}

KERNEL void step_in_cube(double *restrict w, double b, const float *u, double lo, double hi,
                         ptrdiff_t n) {
    FILL_PADDED(w, n, within(PROBE(i), spread(lo), spread(hi)), clamp(w[i] + b * u[i], lo, hi));
}

KERNEL quad stepped_probes(float *copy, const bco_descent *d, quad step, double b, const float *u,
                           ptrdiff_t i) {
    quad w = plus(load(d->w + i), times(step, load_floats(d->last + i)));
    w = stored(d->w + i, within(w, spread(d->lo), spread(d->hi)));
    w = plus(w, times(spread(b), load_floats(u + i)));
    memcpy(copy + i, u + i, 4 * sizeof *u);
    return plus(load(d->offset + i), times(load(d->scale + i), w));
}

KERNEL double stepped_probe(float *copy, const bco_descent *d, double step, double b,
                            const float *u, ptrdiff_t i) {
    double w = d->w[i] = clamp(d->w[i] + step * d->last[i], d->lo, d->hi);
    return d->offset[i] + d->scale[i] * (w + b * (copy[i] = u[i]));
}

/* step_in_cube by rate * loss[0] along `last`, then probe_stretched. `copy` may be `last`. */
KERNEL void step_and_probe(double *restrict out, float *copy, const bco_descent *descent, double b,
                           const float *u) {
    const bco_descent d = *descent;
    const quad step = times(spread(d.rate), load_spread(d.loss));
    FILL_EXACT(out, d.n, stepped_probes(copy, &d, step, b, u, i),
               stepped_probe(copy, &d, lane(step, 0), b, u, i));
}
