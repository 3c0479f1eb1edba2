/* Moves along a random direction u, fused so that a round passes over its data only twice.
 * Short vectors go in whole quads, so all but a probe's `out` need room for a multiple of four. */

#define PROBE(i) plus(load(w + (i)), times(spread(b), load_floats(u + (i))))

/* out = w + b u */
ELEMENTWISE(probe, (double *restrict out, const double *w, double b, const float *u, ptrdiff_t n),
            (out, w, b, u, n), w[i] + b * u[i]) {
    ptrdiff_t i = 0;
    for (; i + 4 <= n; i += 4) store(out + i, PROBE(i));
    if (n & 3) store_some(out + i, PROBE(i), n & 3);
}

KERNEL quad stretched_probe(float *restrict copy, const double *offset, const double *scale,
                            const double *w, double b, const float *u, ptrdiff_t i) {
    memcpy(copy + i, u + i, 4 * sizeof *u);
    return plus(load(offset + i), times(load(scale + i), PROBE(i)));
}

/* probe, then stretch; and copy = u */
ELEMENTWISE(probe_stretched,
            (double *restrict out, float *restrict copy, const double *offset, const double *scale,
             const double *w, double b, const float *u, ptrdiff_t n),
            (out, copy, offset, scale, w, b, u, n),
            offset[i] + scale[i] * (w[i] + b * (copy[i] = u[i]))) {
    ptrdiff_t i = 0;
    for (; i + 4 <= n; i += 4) store(out + i, stretched_probe(copy, offset, scale, w, b, u, i));
    if (n & 3) store_some(out + i, stretched_probe(copy, offset, scale, w, b, u, i), n & 3);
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
    STRIPS(i, n, l, w[i] = clamp(w[i] + a * x[i], lo[i], hi[i]))
    for (; i + 4 <= n; i += 4) {
        quad moved = plus(load(w + i), times(spread(a), load(x + i)));
        store(w + i, lesser(greater(moved, load(lo + i)), load(hi + i)));
    }
    for (int left = n & 3; left > 0; left--, i++) w[i] = clamp(w[i] + a * x[i], lo[i], hi[i]);
}

/* out = clip(out + b u) */
ELEMENTWISE(step_in_box,
            (double *restrict out, double b, const float *u, const double *lo, const double *hi,
             ptrdiff_t n),
            (out, b, u, lo, hi, n), clamp(out[i] + b * u[i], lo[i], hi[i])) {
    const double *w = out;
    for (ptrdiff_t i = 0; i < n; i += 4)
        store(out + i, lesser(greater(PROBE(i), load(lo + i)), load(hi + i)));
}

ELEMENTWISE(step_in_cube,
            (double *restrict out, double b, const float *u, double lo, double hi, ptrdiff_t n),
            (out, b, u, lo, hi, n), clamp(out[i] + b * u[i], lo, hi)) {
    const double *w = out;
    for (ptrdiff_t i = 0; i < n; i += 4)
        store(out + i, lesser(greater(PROBE(i), spread(lo)), spread(hi)));
}

KERNEL quad stepped_probe(float *copy, const bco_descent *d, quad step, double b, const float *u,
                          ptrdiff_t i) {
    quad w = plus(load(d->w + i), times(step, load_floats(d->last + i)));
    w = stored(d->w + i, lesser(greater(w, spread(d->lo)), spread(d->hi)));
    w = plus(w, times(spread(b), load_floats(u + i)));
    memcpy(copy + i, u + i, 4 * sizeof *u);
    return plus(load(d->offset + i), times(load(d->scale + i), w));
}

/* step_in_cube by rate * loss[0] along `last`, then probe_stretched. `copy` may be `last`. */
KERNEL void step_and_probe(double *restrict out, float *copy, const bco_descent *descent, double b,
                           const float *u) {
    const bco_descent d = *descent;
    const quad step = times(spread(d.rate), load_spread(d.loss));
    ptrdiff_t i = 0;
    STRIPS(i, d.n, l, {
        d.w[i] = clamp(d.w[i] + lane(step, 0) * d.last[i], d.lo, d.hi);
        out[i] = d.offset[i] + d.scale[i] * (d.w[i] + b * (copy[i] = u[i]));
    })
    for (; i + 4 <= d.n; i += 4) store(out + i, stepped_probe(copy, &d, step, b, u, i));
    if (d.n & 3) store_some(out + i, stepped_probe(copy, &d, step, b, u, i), d.n & 3);
}
