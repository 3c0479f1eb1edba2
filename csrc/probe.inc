/* Moves along a random direction u, fused so that a round passes over its data only twice. */

/* out = w + b u */
KERNEL void probe(double *restrict out, const double *w, double b, const float *u,
                  ptrdiff_t n) {
    for (ptrdiff_t i = 0; i < n; i++) out[i] = w[i] + b * u[i];
}

/* probe, then stretch */
KERNEL void probe_stretched(double *restrict out, const double *offset, const double *scale,
                            const double *w, double b, const float *u, ptrdiff_t n) {
    for (ptrdiff_t i = 0; i < n; i++) out[i] = offset[i] + scale[i] * (w[i] + b * u[i]);
}

KERNEL double clamp(double x, double lo, double hi) {
    x = x > lo ? x : lo;
    return x < hi ? x : hi;
}

/* w = clip(w + b u) */
KERNEL void step_in_box(double *restrict w, double b, const float *u, const double *lo,
                        const double *hi, ptrdiff_t n) {
    for (ptrdiff_t i = 0; i < n; i++) w[i] = clamp(w[i] + b * u[i], lo[i], hi[i]);
}

KERNEL void step_in_cube(double *restrict w, double b, const float *u, double lo, double hi,
                         ptrdiff_t n) {
    for (ptrdiff_t i = 0; i < n; i++) w[i] = clamp(w[i] + b * u[i], lo, hi);
}
